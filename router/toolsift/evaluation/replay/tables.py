"""A report on runs as tables and notes, which the terminal and the HTML page both show."""

from collections import Counter

from toolsift.evaluation.replay.outcomes import RunScores, runs_missing
from toolsift.evaluation.replay.report import RunsReport
from toolsift.evaluation.replay.scoring import Prices
from toolsift.evaluation.replay.trials import SetTrials, Way
from toolsift.evaluation.tables import Table, percent

WAY_NAMES: dict[Way, str] = {"select": "select", "list": "wrapper, list", "inline": "wrapper, inline"}
_NAMES_SHOWN = 10


def set_tables(each: SetTrials, prices: Prices) -> list[Table]:
    runs = len(each.given.outcomes["select"])
    title = f"{each.run_set.name}: {_counted(runs, 'run')}, {_counted(each.tools, 'tool')}, {each.given.label}"
    return _tables(title, {trial.label: trial.scores for trial in each.trials}, prices)


def mean_tables(report: RunsReport) -> list[Table]:
    title = f"Mean of {len(report.sets)} sets, max_tools={report.max_tools}"
    return _tables(title, report.means, report.prices) if len(report.sets) > 1 else []


def notes(each: SetTrials) -> list[str]:
    run_set, outcomes = each.run_set, each.given.outcomes["select"]
    found = []
    if run_set.runs_in_log > len(outcomes):
        found.append(f"These are {len(outcomes):,} of the log's {run_set.runs_in_log:,} runs. --limit takes more.")
    if run_set.skipped_lines:
        found.append(skipped_note(run_set.skipped_lines, run_set.first_skipped))
    if run_set.unknown_calls:
        found.append(unknown_note(run_set.unknown_calls))
    if missed := runs_missing(outcomes):
        found.append(f"Missed by select, in this many runs: {_listed(missed)}.")
    return found + [f"The pins tried: {', '.join(trial.pins)}." for trial in each.trials if trial.pins]


def skipped_note(lines: int, first: str) -> str:
    return f"Skipped {_counted(lines, 'line')} that cannot be read as a conversation, first {first}."


def unknown_note(calls: Counter[str]) -> str:
    return f"Left out {_counted(calls.total(), 'call')} to {_counted(len(calls), 'unknown tool')}: {_listed(calls)}."


def _tables(title: str, trials: dict[str, dict[Way, RunScores]], prices: Prices) -> list[Table]:
    given = next(iter(trials.values()))
    header = ["bound by", "first-use recall %", "CI", "all calls %", "runs with no miss %", "searches a run"]
    rows = [[WAY_NAMES[way], *_recall_cells(scores), *_cost_cells(scores)] for way, scores in given.items()]
    header.append("cost against all")
    if prices.per_million is not None:
        header += ["price a run", "with all tools"]
        for row, scores in zip(rows, given.values(), strict=True):
            tokens = (scores.tokens_a_run, scores.tokens_a_run_with_all)
            row += ["-" if each is None else f"{each * prices.per_million / 1e6:.4f}" for each in tokens]
    return [Table(title, header, rows), *([_comparison(trials)] if len(trials) > 1 else [])]


def _comparison(trials: dict[str, dict[Way, RunScores]]) -> Table:
    wrapped: tuple[Way, ...] = ("list", "inline")
    header = [f"{way} {figure}" for way in wrapped for figure in ("first-use %", "searches", "cost")]
    rows = [
        [
            label,
            percent(scores["select"].first_use_recall),
            *(cell for way in wrapped for cell in (percent(scores[way].first_use_recall), *_cost_cells(scores[way]))),
        ]
        for label, scores in trials.items()
    ]
    return Table("Other settings", ["settings", "select first-use %", *header], rows)


def _recall_cells(scores: RunScores) -> list[str]:
    low, high = scores.first_use_recall.interval
    first = [percent(scores.first_use_recall), f"{100 * low:.0f}–{100 * high:.0f}"]
    return [*first, percent(scores.call_recall), percent(scores.runs_with_no_miss)]


def _cost_cells(scores: RunScores) -> list[str]:
    cost = scores.cost_against_all
    return ["-", "-"] if cost is None else [f"{scores.searches_a_run:.1f}", f"{cost:.2f}"]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(counts: Counter[str]) -> str:
    shown = ", ".join(f"{name[:80]} ({count:,})" for name, count in counts.most_common(_NAMES_SHOWN))
    return shown + (f" and {len(counts) - _NAMES_SHOWN:,} more" if len(counts) > _NAMES_SHOWN else "")
