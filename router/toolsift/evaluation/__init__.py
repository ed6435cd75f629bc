"""Measure how well a router, or any other retriever, finds the tools that labelled turns need or logged runs call."""

from toolsift.evaluation.html import render_html
from toolsift.evaluation.logs.run import LogError, Run
from toolsift.evaluation.logs.sets import RunSet, load_runs
from toolsift.evaluation.metrics import Estimate, Outcome, Scores
from toolsift.evaluation.replay.outcomes import RunOutcome, RunScores
from toolsift.evaluation.replay.report import RunsReport, evaluate_runs
from toolsift.evaluation.replay.scoring import Prices, score_runs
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
    "LogError",
    "Outcome",
    "Prices",
    "Report",
    "Retriever",
    "Run",
    "RunOutcome",
    "RunScores",
    "RunSet",
    "RunsReport",
    "Scores",
    "SetReport",
    "ToolsiftRetriever",
    "Turn",
    "evaluate",
    "evaluate_runs",
    "load_runs",
    "load_sets",
    "render_html",
    "score_runs",
]
