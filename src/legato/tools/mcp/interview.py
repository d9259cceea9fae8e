"""A call's questions and the answers so far: what is stored while the run waits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from mcp import types
from msgspec import Struct

from legato._json import decode_as, dumps
from legato.errors import ToolError
from legato.tools.mcp.listing import parse_input_schema
from legato.tools.questions import Answers, Question

_YES_OR_NO = {"type": "boolean"}


class Interview(Struct, omit_defaults=True):
    """`then` says how the server gets the answers.

    - `reply`: as replies to its questions, in the call that this process holds open under `token`.
    - `resend`: with the same call again, together with `token`, which is the server's own state.
    - `retry`: not at all. The server refused the call until the person has opened a link, so the call is made again.
    """

    version: Literal[1]
    then: Literal["reply", "resend", "retry"]
    token: str | None
    asked: int
    """How many questions the call has had, so that no id is used twice."""
    unanswered: dict[str, Question]
    """By the server's key for each question."""
    results: dict[str, dict[str, Any]] = {}
    """By the same keys, each as the JSON of an `ElicitResult`."""

    @classmethod
    def begin(
        cls,
        then: Literal["reply", "resend", "retry"],
        token: str | None,
        questions: Mapping[str, types.ElicitRequestParams],
        earlier: Interview | None,
    ) -> Interview:
        """The interview for a round of questions."""
        asked = earlier.asked if earlier else 0
        numbered = enumerate(questions.items(), start=asked + 1)
        unanswered = {key: _question(f"question-{number}", params) for number, (key, params) in numbered}
        return cls(1, then, token, asked + len(unanswered), unanswered)

    @classmethod
    def resume(cls, answers: Answers) -> Interview:
        """The stored interview, with the new answers."""
        try:
            interview = decode_as(cls, answers.state)
        except ValueError:
            raise ToolError("The call cannot go on: another tool, or a later Legato, asked its question.") from None
        for key, question in list(interview.unanswered.items()):
            if question.id in answers.values:
                interview.results[key] = _result(question, answers.values[question.id])
                del interview.unanswered[key]
        try:
            interview.responses()
        except ValueError:  # A server's form may allow more than the protocol does.
            message = "The call cannot go on: an MCP answer holds only text, numbers, booleans and lists of text."
            raise ToolError(message, outcome_unknown=True) from None
        return interview

    def dump(self) -> str:
        """The interview as JSON."""
        return dumps(self)

    def responses(self) -> dict[str, types.ElicitResult]:
        """The answers, as the SDK sends them."""
        return {key: types.ElicitResult.model_validate(result) for key, result in self.results.items()}


def _question(question_id: str, params: types.ElicitRequestParams) -> Question:
    if isinstance(params, types.ElicitRequestURLParams):
        return Question(question_id, {"message": params.message, "url": params.url}, _YES_OR_NO)
    schema, _ = parse_input_schema(types.Tool(name=question_id, input_schema=dict(params.requested_schema)))
    has_fields = bool(schema.json.get("properties"))
    answer_schema = {**schema.json, "additionalProperties": False} if has_fields else _YES_OR_NO
    return Question(question_id, {"message": params.message}, answer_schema)


def _result(question: Question, value: Any) -> dict[str, Any]:
    if value is False:
        return {"action": "decline"}
    if "url" in question.payload:
        return {"action": "accept"}
    return {"action": "accept", "content": {} if value is True else value}
