"""Measure how well a router, or any other retriever, finds the tools that labelled turns need."""

from toolsift.evaluation.html import render_html
from toolsift.evaluation.metrics import Estimate, Outcome, Scores
from toolsift.evaluation.report import Report, SetReport
from toolsift.evaluation.retriever import Retriever, ToolsiftRetriever
from toolsift.evaluation.rows import LabelError
from toolsift.evaluation.run import evaluate
from toolsift.evaluation.sets import EvalSet, load_sets
from toolsift.evaluation.turns import Turn

__all__ = [
    "Estimate",
    "EvalSet",
    "LabelError",
    "Outcome",
    "Report",
    "Retriever",
    "Scores",
    "SetReport",
    "ToolsiftRetriever",
    "Turn",
    "evaluate",
    "load_sets",
    "render_html",
]
