"""What an agent asks of a scorer, and running its scorers off the caller's path."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Required, TypedDict

from legato._checks import check_number, check_type, parse_choice, parse_keys
from legato._tasks import in_background, log, maybe_await
from legato.errors import OptionError
from legato.run.contracts.result import Result
from legato.run.state import Run


class RunScorer(Protocol):
    """Anything that can score a run. `legato.scorers.Scorer` is one."""

    def run(self, *, input: Any, output: Any, request_context: Any = None) -> Awaitable[Any]:
        """Score the new messages, `input`, and their `Result`, `output`."""


class ScorerOption(TypedDict, total=False):
    """One of an agent's scorers, with its settings."""

    scorer: Required[RunScorer]
    """The scorer."""
    sampling: Mapping[str, Any]
    """`{"type": "ratio", "rate": 0.1}` scores that share of runs, chosen by run id. By default all are scored."""
    on_score: Callable[[Any], Any]
    """Gets each `Score`. By default it is logged, at the INFO level."""


Scorers = Sequence[RunScorer | ScorerOption] | Mapping[str, RunScorer | ScorerOption]


class Sampled(NamedTuple):
    """A `ScorerOption`, checked."""

    scorer: RunScorer
    rate: float
    on_score: Callable[[Any], Any]


def parse_scorers(given: Scorers) -> list[Sampled]:
    """Check `Agent(scorers=)`."""
    check_type("scorers", given, (list, tuple, Mapping), "a list of scorers")
    read = []
    for item in given.values() if isinstance(given, Mapping) else given:
        known = ScorerOption.__annotations__
        option: dict[str, Any]
        option = parse_keys("A scorer's entry", item, known) if isinstance(item, Mapping) else {"scorer": item}
        if not callable(getattr(option.get("scorer"), "run", None)):
            raise OptionError(f"scorers holds {type(option.get('scorer')).__name__}, not a legato.scorers.Scorer.")
        sampling = parse_keys("sampling", option.get("sampling", {}), ("type", "rate"))
        parse_choice("sampling's type", sampling.get("type", "ratio"), ("ratio", "none"))
        check_number("sampling's rate", rate := sampling.get("rate", 1), 0, 1)
        read.append(Sampled(option["scorer"], rate, option.get("on_score", partial(log.info, "%s"))))
    return read


def score_later(scorers: Sequence[Sampled], run: Run, result: Result[Any]) -> None:
    """Start the scorers that this run is sampled for. A run that paused or tripped has no answer to score."""
    import hashlib

    if result.finish_reason in ("tool-calls", "tripwire"):
        return
    draw = int.from_bytes(hashlib.sha256(result.run_id.encode(errors="replace")).digest()[:6]) / 2**48
    asked = run.input or [message for message in run.conversation if message.role == "user"][-1:]

    async def score(entry: Sampled) -> None:
        scored = await entry.scorer.run(input=asked, output=result, request_context=run.plan.request_context)
        await maybe_await(entry.on_score(scored))

    for entry in scorers:
        if draw < entry.rate:
            in_background(partial(score, entry), "A scorer")
