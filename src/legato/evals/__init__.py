"""Evaluation: run an agent, a workflow or a function on cases, score the answers, and compare with a baseline."""

from legato.evals.cases import Case, read_cases, write_cases
from legato.evals.comparison import Comparison, compare
from legato.evals.exporting import cases_from_log
from legato.evals.replay import RecordedCall
from legato.evals.report import write_report
from legato.evals.results import CaseResult, Evaluation, Trial
from legato.evals.running import evaluate, evaluate_sync

__all__ = [
    "Case",
    "CaseResult",
    "Comparison",
    "Evaluation",
    "RecordedCall",
    "Trial",
    "cases_from_log",
    "compare",
    "evaluate",
    "evaluate_sync",
    "read_cases",
    "write_cases",
    "write_report",
]
