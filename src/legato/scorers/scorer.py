"""A scorer's four stages."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Required, SupportsFloat, TypedDict, TypeVar

from legato._checks import check_type, parse_keys
from legato._json import dumps, jsonable
from legato._tasks import call_off_loop, maybe_await
from legato.context import RequestContext
from legato.errors import ConfigError, LegatoError, MessageError, OptionError, ScorerError
from legato.loop.contracts.result import Result
from legato.messages import ToolCall, ToolResult, parse_messages
from legato.models import Usage
from legato.models.prices import Charge
from legato.models.resolve import ModelLike
from legato.schemas import Schema, schema_of
from legato.scorers.judge import Judge, JudgeOption
from legato.scorers.trajectory import Trajectory, trajectory_of
from legato.workflows.records.result import WorkflowResult

T = TypeVar("T")

_SCORE_SCHEMA = {"type": "object", "properties": {"score": {"type": "number"}}, "required": ["score"]}


@dataclass
class ScoringRun:
    """What a stage is given: the run to grade, and the results of the earlier stages."""

    input: Any
    output: Any
    ground_truth: Any = None
    request_context: Any = None
    preprocess_result: Any = None
    analyze_result: Any = None
    score: float | None = None
    trajectory: Trajectory = field(default_factory=Trajectory)
    """What the run did on the way."""

    @property
    def input_text(self) -> str:
        """The last user message, or a workflow's input as JSON."""
        try:
            messages = parse_messages(self.input)
        except MessageError:
            return dumps(jsonable(self.input))
        return next((message.text for message in reversed(messages) if message.role == "user"), "")

    @property
    def output_text(self) -> str:
        """The answer."""
        return answer_text(self.output)

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The run's calls, also those that wait."""
        return list(self.trajectory.tool_calls)

    @property
    def tool_results(self) -> list[ToolResult]:
        """The results of the run's calls."""
        return list(self.trajectory.tool_results)

    def __post_init__(self) -> None:
        if self.trajectory == Trajectory():
            self.trajectory = trajectory_of(self.output)


def answer_text(output: object) -> str:
    """An agent's text, or else the result of a workflow or a function. What is no text is given as JSON."""
    if isinstance(output, Result):
        return output.text
    if isinstance(output, WorkflowResult):
        output = output.result if output.status == "success" else [wait.payload for wait in output.suspended]
    return output if isinstance(output, str) else dumps(jsonable(output))


@dataclass(frozen=True)
class Score:
    """A scorer's verdict.

    `prompts` has what the judge was asked, by stage. `usage` has the judge's tokens, and `charges` its requests.
    """

    scorer_id: str
    score: float
    reason: str | None = None
    run_id: str | None = None
    preprocess_result: Any = field(default=None, repr=False)
    analyze_result: Any = field(default=None, repr=False)
    prompts: dict[str, str] = field(default_factory=dict, repr=False)
    usage: Usage = field(default_factory=Usage, repr=False)
    charges: tuple[Charge, ...] = field(default=(), repr=False)


class StageError(ScorerError):
    """A `ScorerError` that knows the requests which the judge had made by then."""

    charges: tuple[Charge, ...] = ()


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
    """A checked stage. With a judge, `function` gives the prompt; without one, it gives the stage's result."""

    function: Callable[[ScoringRun], Any]
    judge: Judge | None = None
    schema: Schema | None = None


class Scorer:
    """Grades a run in up to four stages, of which only the score is needed. Each method gives a new scorer."""

    def __init__(self, id: str, description: str = "", judge: JudgeOption | ModelLike | None = None) -> None:
        check_type("A scorer's id", id, str, "a string")
        self.id = id
        self.description = description
        self._judge = None if judge is None else Judge(judge)
        self._stages: dict[str, _Stage] = {}

    def __repr__(self) -> str:
        return f"Scorer({self.id!r})"

    def preprocess(self, stage: Stage) -> Scorer:
        """Add the stage that gives `preprocess_result`."""
        return self._with_stage("preprocess", stage)

    def analyze(self, stage: Stage) -> Scorer:
        """Add the stage that gives `analyze_result`."""
        return self._with_stage("analyze", stage)

    def generate_score(self, stage: Stage) -> Scorer:
        """Add the stage that gives the score."""
        return self._with_stage("score", stage)

    def generate_reason(self, stage: Stage) -> Scorer:
        """Add the stage that explains the score."""
        return self._with_stage("reason", stage)

    async def run(
        self,
        *,
        input: Any,
        output: Any,
        ground_truth: Any = None,
        request_context: Any = None,
        trajectory: Trajectory | None = None,
    ) -> Score:
        """Grade `output`, such as a `Result` or a text. Raises `ScorerError` if a stage fails."""
        if "score" not in self._stages:
            raise ConfigError(f"The scorer {self.id!r} has no score stage. Add one with generate_score().")
        if request_context is None:
            request_context = RequestContext()
        run = ScoringRun(
            input=input,
            output=output,
            ground_truth=ground_truth,
            request_context=request_context,
            trajectory=trajectory or Trajectory(),
        )
        return await _Grading(self.id, self._stages, run).grade()

    def _with_stage(self, name: str, given: Stage) -> Scorer:
        scorer: Scorer = copy.copy(self)
        scorer._stages = {**self._stages, name: self._parse_stage(name, given)}
        return scorer

    def _parse_stage(self, name: str, given: Stage) -> _Stage:
        if not isinstance(given, Mapping):
            return _Stage(_require_function(name, given))
        option = parse_keys(f"The {name} stage", given, PromptStage.__annotations__)
        judge = Judge(option["judge"]) if "judge" in option else self._judge
        if judge is None:
            raise ConfigError(f"The {name} stage of {self.id!r} is a prompt, so it needs a judge.")
        default_type = _SCORE_SCHEMA if name == "score" else None
        output_type = option.get("output_schema", default_type)
        return _Stage(
            function=_require_function(name, option.get("create_prompt")),
            judge=judge,
            schema=schema_of(output_type) if output_type else None,
        )


def create_scorer(id: str, *, description: str = "", judge: JudgeOption | ModelLike | None = None) -> Scorer:
    """A scorer without stages. Add them with its methods, which chain."""
    return Scorer(id, description, judge)


def parse_score(verdict: Any) -> float:
    """The number in a verdict, which is a number itself or has one as its `score`."""
    value: SupportsFloat = verdict["score"] if isinstance(verdict, Mapping) else getattr(verdict, "score", verdict)
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{number} is not a score")
    return number


class _Grading:
    """One pass through a scorer's stages, with the prompts that were sent and what the judge spent on them."""

    def __init__(self, scorer_id: str, stages: Mapping[str, _Stage], run: ScoringRun) -> None:
        self._scorer_id = scorer_id
        self._stages = stages
        self._run = run
        self._prompts: dict[str, str] = {}
        self._usage = Usage()
        self._charges: list[Charge] = []

    async def grade(self) -> Score:
        run = self._run
        run.preprocess_result = await self._run_stage("preprocess", _unchanged)
        run.analyze_result = await self._run_stage("analyze", _unchanged)
        score = await self._run_stage("score", parse_score)
        run.score = score
        reason = await self._run_stage("reason", _parse_reason)
        return Score(
            scorer_id=self._scorer_id,
            score=score,
            reason=reason,
            run_id=getattr(run.output, "run_id", None),
            preprocess_result=run.preprocess_result,
            analyze_result=run.analyze_result,
            prompts=self._prompts,
            usage=self._usage,
            charges=tuple(self._charges),
        )

    async def _run_stage(self, name: str, parse: Callable[[Any], T]) -> T:
        stage = self._stages.get(name)
        if stage is None:
            return parse(None)
        try:
            if stage.judge is None:
                return parse(await call_off_loop(stage.function, self._run))
            self._prompts[name] = await maybe_await(stage.function(self._run))
            return parse(await self._ask(stage.judge, self._prompts[name], stage.schema))
        except Exception as error:
            failure = StageError(f"The {name} stage of {self._scorer_id!r} failed: {type(error).__name__}: {error}")
            failure.charges = tuple(self._charges)
            raise failure from error

    async def _ask(self, judge: Judge, prompt: str, schema: Schema | None) -> object:
        try:
            answer = await judge.ask(prompt, schema, self._run.request_context)
        except LegatoError as error:
            if error.result is not None:
                self._count(error.result)
            raise
        self._count(answer)
        if answer.finish_reason != "stop":
            raise ValueError(f"the judge's answer ended with {answer.finish_reason}")
        return answer.text if schema is None else answer.object

    def _count(self, answer: Result[Any]) -> None:
        self._usage += answer.usage
        self._charges += answer.charges


def _require_function(stage_name: str, given: Callable[[ScoringRun], Any] | None) -> Callable[[ScoringRun], Any]:
    if not callable(given):
        raise OptionError(
            f"The {stage_name} stage must be a function, or a dict with a create_prompt, not {type(given).__name__}."
        )
    return given


def _unchanged(value: object) -> object:
    return value


def _parse_reason(value: object) -> str | None:
    return None if value is None else str(value)
