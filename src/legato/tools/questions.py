"""How a tool pauses its run to ask a person, and goes on with the answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Protocol

from msgspec import Struct


class Question(Struct, frozen=True):
    """What to show the person, and the JSON Schema that the answer has to fit."""

    id: str
    payload: dict[str, Any]
    answer_schema: dict[str, Any]


class Answers(Struct, frozen=True):
    """What a tool gets when it is called again after its questions."""

    state: str
    """What the tool gave to `ask`."""
    values: Mapping[str, Any]
    """The answers so far, by the id of the question. A question that was denied has the answer False."""


class Asker(Protocol):
    """A call in an agent's run, as a tool with questions sees it."""

    @property
    def answers(self) -> Answers | None:
        """The answers, if this call goes on from a pause for questions."""

    async def ask(self, questions: Sequence[Question], state: str) -> NoReturn:
        """Pause the run. The tool is called again, perhaps in another process, once a question is answered."""
