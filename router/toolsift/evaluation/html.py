"""A report as one HTML page, with no script and nothing to fetch."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from langchain_core.messages import HumanMessage

from toolsift.evaluation import tables
from toolsift.evaluation.replay import tables as run_tables
from toolsift.evaluation.replay.advice import advise
from toolsift.evaluation.replay.outcomes import RunOutcome
from toolsift.evaluation.replay.report import RunsReport
from toolsift.evaluation.replay.trials import SetTrials
from toolsift.evaluation.report import Report
from toolsift.evaluation.turns import Turn

MESSAGES_SHOWN = 3


def render_html(report: Report | RunsReport) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    if isinstance(report, RunsReport):
        page = environment.get_template("runs.html")
        return page.render(report=report, tables=run_tables, advise=advise, worst_first=_worst_first)
    return environment.get_template("report.html").render(report=report, tables=tables, last_said=_last_said)


def _worst_first(each: SetTrials) -> list[tuple[RunOutcome, ...]]:
    """Each run's outcome by `select`, by a list and inline."""
    return sorted(zip(*each.given.outcomes.values(), strict=True), key=lambda ways: -len(ways[0].missed))


def _last_said(turn: Turn) -> list[tuple[str, str]]:
    said = [
        (message["role"], str(HumanMessage(message.get("content") or "").text))
        for message in turn.messages
        if message.get("role") in ("user", "assistant")
    ]
    return [(role, text) for role, text in said if text][-MESSAGES_SHOWN:]
