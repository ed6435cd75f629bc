"""Rebuilds the weights that toolsift ships, in place: python training/rebuild.py DATA_FOLDER [STAGE...]

The stages are encoder, messages and ranking, in that order. Each needs those before it to be current.
"""

import random
from pathlib import Path

import click
import numpy as np
from corpus import load_examples
from encoder import train_encoder
from finder import train_finder
from head import train_head
from runs import LICENSED, single_requests, suite_requests, training_runs
from step_model import Readers, fit_match, fit_step_network, gather_choices, save_weights
from usage_model import fit_usage_network, gather_usage_choices
from vietnamese import count_vietnamese

from toolsift.encoders.loading import load_encoder
from toolsift.messages.request import FINDER
from toolsift.messages.smalltalk import HEAD
from toolsift.ranking import weights
from toolsift.text.diacritics import COUNTS

FOLDS = Path(__file__).parent.parent / "build" / "folds"


def train_messages(data: Path, seed: int) -> None:
    sources = load_examples(data)
    count_vietnamese(sources, COUNTS)
    train_finder(data, sources, FINDER, seed=seed)
    train_head(data, sources, load_encoder(), HEAD, seed=seed)


def train_ranking(data: Path, seed: int) -> None:
    """Also writes a fit without each licensed set of the agent suite, to score that set by."""
    rng, readers = random.Random(seed), Readers(load_encoder())

    def ship(arrays: dict[str, np.ndarray]) -> None:
        save_weights(arrays, weights.WEIGHTS)
        weights.use()

    match = {"match": fit_match(suite_requests(data, rng), readers)}
    ship(match)
    runs = training_runs(data, rng)
    requests = single_requests(data, load_examples(data, sampled=True), rng)
    choices = gather_choices(runs | {"requests": requests}, readers, seed)
    fits = {
        name: match | fit_step_network(choices, readers.table(), seed=seed, leave_out=[name])
        for name in (*LICENSED, "")
    }
    usage_choices = {}
    for name in runs:  # as on a user's runs, the step model must not have seen those that it is corrected on
        ship(fits.get(name, fits[""]))
        usage_choices |= gather_usage_choices({name: runs[name]}, readers, seed)
    FOLDS.mkdir(parents=True, exist_ok=True)
    for name in LICENSED:
        save_weights(fits[name] | fit_usage_network(usage_choices, seed=seed, leave_out=[name]), FOLDS / f"{name}.npz")
    ship(fits[""] | fit_usage_network(usage_choices, seed=seed))


STAGES = {"encoder": train_encoder, "messages": train_messages, "ranking": train_ranking}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("stages", nargs=-1, type=click.Choice(list(STAGES)))
@click.option("--seed", default=0, show_default=True)
def main(data: Path, stages: tuple[str, ...], seed: int) -> None:
    for name, train in STAGES.items():
        if name in stages or not stages:
            train(data, seed)


if __name__ == "__main__":
    main()
