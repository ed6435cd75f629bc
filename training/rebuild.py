"""Rebuilds the weights that toolsift ships, in place: python training/rebuild.py DATA_FOLDER"""

import random
from pathlib import Path

import click
from adapter import train_adapter
from corpus import load_examples
from head import labelled_rows, train_head
from vietnamese import count_vietnamese

from toolsift.encoders.loading import load_encoder
from toolsift.encoders.tuning import ADAPTER
from toolsift.messages.smalltalk import HEAD
from toolsift.text.diacritics import COUNTS


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--steps", default=400, show_default=True, help="Of the first round; 0 keeps the adapter.")
@click.option("--seed", default=0, show_default=True)
def main(data: Path, steps: int, seed: int) -> None:
    sources = load_examples(data)
    count_vietnamese(sources, COUNTS)
    chats = labelled_rows(data, sources, random.Random(seed))
    if steps:
        train_adapter(sources, ADAPTER, steps=steps, seed=seed)
        train_adapter(sources, ADAPTER, steps=steps * 3 // 4, seed=seed + 1, chats=chats)
    train_head(chats, load_encoder(), HEAD, seed=seed)


if __name__ == "__main__":
    main()
