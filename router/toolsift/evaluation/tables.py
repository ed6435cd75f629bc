"""A report as tables of text, which the terminal and the HTML page both show."""

from dataclasses import dataclass

from toolsift.evaluation.metrics import Estimate, Scores
from toolsift.evaluation.report import FACETS, Behaviour, Report, SetReport


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    ends_with_mean: bool = False


def recall_table(report: Report) -> Table:
    rows = [[each.name, *_score_cells(each.scores, report.max_tools)] for each in report.sets]
    rows.append(["mean", *_score_cells(report.scores, report.max_tools)])
    return _summary("Recall, %", ["set", *_score_header(report)], rows)


def behaviour_table(report: Report) -> Table:
    header = ["set", "tools", "bound", "tokens saved", "small talk empty", "tasks empty", "list changes"]
    rows = [[each.name, f"{len(each.specs):,}", *_behaviour_cells(each.behaviour)] for each in report.sets]
    rows.append(["mean", "", *_behaviour_cells(report.behaviour)])
    return _summary(f"Per turn, at max_tools={report.max_tools}", [*header, "p50 ms", "p95 ms", "index s"], rows)


def facet_tables(report: Report, each: SetReport) -> list[Table]:
    return [
        Table(
            f"{each.name} by {facet}",
            [facet, *_score_header(report)],
            [[value, *_score_cells(scores, report.max_tools)] for value, scores in groups.items()],
        )
        for facet in FACETS
        if len(groups := each.by(facet)) > 1
    ]


def verdict(report: Report) -> str:
    best = report.scores.recall[report.sufficient_cap]
    low, high = best.interval
    if report.sufficient_cap < max(report.scores.recall):
        advice = "the larger caps tried add at most a point"
    elif best.value < 0.99:
        advice = "recall is still rising, so a larger cap may find more"
    else:
        advice = "the smaller caps tried lose more than a point"
    found = f"{percent(best)}% of the needed tools (95% interval {100 * low:.1f} to {100 * high:.1f})"
    return f"max_tools={report.sufficient_cap} binds {found}; {advice}."


def percent(estimate: Estimate) -> str:
    return f"{100 * estimate.value:.1f}"


def _summary(title: str, header: list[str], rows: list[list[str]]) -> Table:
    several_sets = len(rows) > 2
    return Table(title, header, rows if several_sets else rows[:1], ends_with_mean=several_sets)


def _score_header(report: Report) -> list[str]:
    caps = [f"@{k}" for k in report.scores.recall]
    return ["turns", *caps, f"CI @{report.max_tools}", "all found", "nDCG", "MRR"]


def _score_cells(scores: Scores, max_tools: int) -> list[str]:
    low, high = scores.recall[max_tools].interval
    return [
        str(scores.turns),
        *map(percent, scores.recall.values()),
        f"{100 * low:.0f}–{100 * high:.0f}",
        *map(percent, (scores.complete, scores.ndcg, scores.mrr)),
    ]


def _behaviour_cells(behaviour: Behaviour) -> list[str]:
    cells = (
        (behaviour.tools_bound, ".1f"),
        (behaviour.tokens_saved_share, ".0%"),
        (behaviour.small_talk_skipped, ".0%"),
        (behaviour.tasks_left_empty, ".1%"),
        (behaviour.list_changes, ".0%"),
        (behaviour.p50_ms, ".1f"),
        (behaviour.p95_ms, ".1f"),
        (behaviour.index_seconds, ".1f"),
    )
    return ["-" if value is None else format(value, style) for value, style in cells]
