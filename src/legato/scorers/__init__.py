"""Scorers: functions and judges that grade a run."""

from legato.scorers import checks
from legato.scorers.judged import answer_relevancy, faithfulness, rubric
from legato.scorers.scorer import Score, Scorer, ScoringRun, create_scorer
from legato.scorers.tool_calls import tool_call_accuracy
from legato.scorers.trajectory import Trajectory

__all__ = [
    "Score",
    "Scorer",
    "ScoringRun",
    "Trajectory",
    "answer_relevancy",
    "checks",
    "create_scorer",
    "faithfulness",
    "rubric",
    "tool_call_accuracy",
]
