"""A scorer's four stages."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Required, TypedDict

from legato._checks import check_type, parse_keys
from legato._json import dumps, jsonable
from legato._tasks import call_off_loop, maybe_await
from legato.context import RequestContext
from legato.errors import ConfigError, ScorerError
from legato.messages import MessagesLike, ToolCall, parse_messages
from legato.models import Usage
from legato.models.resolve import ModelLike
from legato.run.contracts.result import Result
from legato.schemas import schema_of
from legato.scorers.judge import Judge, JudgeOption

_NUMBER = {"type": "object", "properties": {"score": {"type": "number"}}, "required": ["score"]}


@dataclass
class ScoringRun:
    """What a stage is given: the run to grade, and what the stages before it gave."""

    input: MessagesLike
    output: Any
    ground_truth: Any = None
    request_context: Any = None
    preprocess_result: Any = None
    analyze_result: Any = None
    score: float | None = None

    @property
    def input_text(self) -> str:
        """The last user message."""
        return next((m.text for m in reversed(parse_messages(self.input)) if m.role == "user"), "")

    @property
    def output_text(self) -> str:
        """The answer."""
        answer = self.output.text if isinstance(self.output, Result) else self.output
        return answer if isinstance(answer, str) else dumps(jsonable(answer))

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The run's calls, if `output` is a `Result`."""
        return self.output.tool_calls if isinstance(self.output, Result) else []


@dataclass(frozen=True)
class Score:
    """A scorer's verdict. `prompts` has what the judge was asked, by stage, and `usage` what that cost."""

    scorer_id: str
    score: float
    reason: str | None = None
    run_id: str | None = None
    preprocess_result: Any = field(default=None, repr=False)
    analyze_result: Any = field(default=None, repr=False)
    prompts: dict[str, str] = field(default_factory=dict, repr=False)
    usage: Usage = field(default_factory=Usage, repr=False)


class PromptStage(TypedDict, total=False):
    """A stage that a judge answers."""

    create_prompt: Required[Callable[[ScoringRun], Any]]
    """Gives the prompt."""
    output_schema: Any
    """The type of the answer. Without one it is text, or for the score a number."""
    judge: JudgeOption | ModelLike
    """In place of the scorer's judge."""
    description: str
    """For readers."""


Stage = Callable[[ScoringRun], Any] | PromptStage


class _Stage(NamedTuple):
    function: Callable[[ScoringRun], Any]
    judge: Judge | None = None
    schema: Any = None


class Scorer:
    """Grades a run in up to four stages, of which only the score is needed. Each method gives a new scorer."""

    def __init__(self, id: str, description: str = "", judge: JudgeOption | ModelLike | None = None) -> None:
        check_type("A scorer's id", id, str, "a string")
        self.id, self.description = id, description
        self._judge = None if judge is None else Judge(judge)
        self._stages: dict[str, _Stage] = {}

    def __repr__(self) -> str:
        return f"Scorer({self.id!r})"

    def preprocess(self, stage: Stage) -> Scorer:
        """Add the stage that gives `preprocess_result`."""
        return self._with("preprocess", stage)

    def analyze(self, stage: Stage) -> Scorer:
        """Add the stage that gives `analyze_result`."""
        return self._with("analyze", stage)

    def generate_score(self, stage: Stage) -> Scorer:
        """Add the stage that gives the score."""
        return self._with("score", stage)

    def generate_reason(self, stage: Stage) -> Scorer:
        """Add the stage that explains the score."""
        return self._with("reason", stage)

    def _with(self, name: str, given: Stage) -> Scorer:
        if isinstance(given, Mapping):
            option = parse_keys(f"The {name} stage", given, PromptStage.__annotations__)
            judge = Judge(option["judge"]) if "judge" in option else self._judge
            if judge is None:
                raise ConfigError(f"The {name} stage of {self.id!r} is a prompt, so it needs a judge.")
            schema = option.get("output_schema", _NUMBER if name == "score" else None)
            stage = _Stage(option.get("create_prompt"), judge, schema and schema_of(schema))  # type: ignore[arg-type]
        else:
            stage = _Stage(given)
        check_type(f"The {name} stage", stage.function, Callable, "a function, or a dict with a create_prompt")  # type: ignore[arg-type]
        twin = copy.copy(self)
        twin._stages = {**self._stages, name: stage}
        return twin

    async def run(
        self, *, input: MessagesLike, output: Any, ground_truth: Any = None, request_context: Any = None
    ) -> Score:
        """Grade `output`, a `Result` or a text. Raises `ScorerError` if a stage fails."""
        if "score" not in self._stages:
            raise ConfigError(f"The scorer {self.id!r} has no score stage. Add one with generate_score().")
        run = ScoringRun(input, output, ground_truth, RequestContext() if request_context is None else request_context)
        prompts, spent = {}, []

        async def result_of(name: str, read: Callable[[Any], Any] = lambda value: value) -> Any:
            if (stage := self._stages.get(name)) is None:
                return None
            try:
                if stage.judge is None:
                    return read(await call_off_loop(stage.function, run))
                prompts[name] = await maybe_await(stage.function(run))
                answer = await stage.judge.ask(prompts[name], stage.schema, run.request_context)
                spent.append(answer.usage)
                if answer.finish_reason != "stop":
                    raise ValueError(f"the judge's answer ended with {answer.finish_reason}")
                return read(answer.object if stage.schema else answer.text)
            except Exception as error:
                raise ScorerError(f"The {name} stage of {self.id!r} failed: {type(error).__name__}: {error}") from error

        run.preprocess_result = await result_of("preprocess")
        run.analyze_result = await result_of("analyze")
        run.score = score = await result_of("score", _as_number)
        reason, run_id = await result_of("reason", str), getattr(output, "run_id", None)
        return Score(
            self.id, score, reason, run_id, run.preprocess_result, run.analyze_result, prompts, sum(spent, Usage())
        )


def create_scorer(id: str, *, description: str = "", judge: JudgeOption | ModelLike | None = None) -> Scorer:
    """A scorer without stages. Add them with its methods, which chain."""
    return Scorer(id, description, judge)


def _as_number(value: Any) -> float:
    number = float(value["score"] if isinstance(value, Mapping) else getattr(value, "score", value))
    if not math.isfinite(number):
        raise ValueError(f"{number} is not a score")
    return number
