"""A report as one HTML page, with no script and nothing to fetch."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from langchain_core.messages import HumanMessage

from toolsift.evaluation import tables
from toolsift.evaluation.report import Report
from toolsift.evaluation.turns import Turn

MESSAGES_SHOWN = 3


def render_html(report: Report) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(report=report, tables=tables, last_said=_last_said)


def _last_said(turn: Turn) -> list[tuple[str, str]]:
    said = [
        (message["role"], str(HumanMessage(message.get("content") or "").text))
        for message in turn.messages
        if message.get("role") in ("user", "assistant")
    ]
    return [(role, text) for role, text in said if text][-MESSAGES_SHOWN:]
