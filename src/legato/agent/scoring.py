"""What an agent asks of a scorer, and running its scorers off the caller's path."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Required, TypedDict

from msgspec import Struct

from legato._checks import check_number, check_type, parse_choice, parse_keys
from legato._tasks import in_background, log, maybe_await
from legato.errors import OptionError
from legato.loop.contracts.result import Result
from legato.messages import Message

if TYPE_CHECKING:
    from legato.observing.observer import Observer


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


class SampledScorer(Struct, frozen=True):
    """A `ScorerOption`, checked."""

    scorer: RunScorer
    rate: float
    on_score: Callable[[Any], Any]


def parse_scorers(given: Scorers) -> list[SampledScorer]:
    """Check `Agent(scorers=)`."""
    check_type("scorers", given, (list, tuple, Mapping), "a list of scorers")
    entries = given.values() if isinstance(given, Mapping) else given
    return [_parse_entry(entry) for entry in entries]


def _parse_entry(entry: object) -> SampledScorer:
    if isinstance(entry, Mapping):
        option = parse_keys("A scorer's entry", entry, ScorerOption.__annotations__)
    else:
        option = {"scorer": entry}
    if not callable(getattr(option.get("scorer"), "run", None)):
        raise OptionError(f"scorers holds {type(option.get('scorer')).__name__}, not a legato.scorers.Scorer.")
    sampling = parse_keys("sampling", option.get("sampling", {}), ("type", "rate"))
    parse_choice("sampling's type", sampling.get("type", "ratio"), ("ratio", "none"))
    rate = sampling.get("rate", 1)
    check_number("sampling's rate", rate, 0, 1)
    return SampledScorer(option["scorer"], rate, option.get("on_score", partial(log.info, "%s")))


def score_later(
    scorers: Sequence[SampledScorer],
    question: Sequence[Message],
    result: Result[Any],
    request_context: Any,
    observer: Observer | None,
) -> None:
    """Start the scorers that this run is sampled for. A run that paused or tripped has no answer to score."""
    if result.finish_reason in ("tool-calls", "tripwire"):
        return

    async def score(position: int, entry: SampledScorer) -> None:
        with observer.scoring(position) if observer else nullcontext() as log_score:
            scored = await entry.scorer.run(input=list(question), output=result, request_context=request_context)
            if log_score:
                log_score(scored)
        await maybe_await(entry.on_score(scored))

    draw = _draw(result.run_id)
    for position, entry in enumerate(scorers):
        if draw < entry.rate:
            in_background(partial(score, position, entry), "A scorer")


def _draw(run_id: str) -> float:
    """A number from 0 to 1 that is always the same for one run id."""
    import hashlib

    digest = hashlib.sha256(run_id.encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48
