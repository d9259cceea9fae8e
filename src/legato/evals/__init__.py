"""Evaluation: run an agent on cases, score the answers, and find out whether a change made them better."""

from legato.evals.cases import Case, read_cases, write_cases
from legato.evals.comparison import Comparison, compare
from legato.evals.report import write_report
from legato.evals.results import CaseResult, Evaluation, Trial
from legato.evals.running import evaluate, evaluate_sync

__all__ = [
    "Case",
    "CaseResult",
    "Comparison",
    "Evaluation",
    "Trial",
    "compare",
    "evaluate",
    "evaluate_sync",
    "read_cases",
    "write_cases",
    "write_report",
]
