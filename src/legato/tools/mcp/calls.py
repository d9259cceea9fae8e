"""A tool call, up to its result or its next questions. Everything here runs on the connections' event loop."""

from __future__ import annotations

import asyncio
import secrets
from dataclasses import dataclass
from typing import Any

import mcp
from mcp import types

from legato._tasks import wait_until_done
from legato.errors import ToolError
from legato.tools.mcp.connection import InputRequired
from legato.tools.mcp.connections import Connections
from legato.tools.mcp.failures import failed_call, has_lost_session, outcome_unknown
from legato.tools.mcp.interview import Interview
from legato.tools.mcp.requests import Request
from legato.tools.mcp.transports import Server

Outcome = types.CallToolResult | Interview

_HOLD_SECONDS = 3600
_NO_TIMEOUT = 365 * 24 * 3600  # The SDK's timeout would also count the time that a person takes to answer.
_held: dict[str, tuple[_SentCall, asyncio.TimerHandle]] = {}


@dataclass(frozen=True, repr=False)
class Call:
    """What to call, and for whom. `run_id` is None if nobody can answer questions."""

    connections: Connections
    server: Server
    tool_name: str
    arguments: dict[str, Any]
    run_id: str | None
    resource: str | None
    timeout: float

    async def advance(self, interview: Interview | None) -> Outcome:
        """Make the call, or go on with it from a finished interview. Raises `ToolError` if it fails."""
        if interview is None:
            return await _SentCall(self, None).next_outcome(None)
        if interview.then == "reply":
            sent = _take_held(interview.token)
            if sent is None:
                raise outcome_unknown("The MCP server no longer waits for this answer")
            for key, response in interview.responses().items():
                sent.request.answer(key, response)
            return await sent.next_outcome(interview)
        if interview.then == "retry" and any(each.action != "accept" for each in interview.responses().values()):
            raise ToolError("Not run: the MCP server needs the user to open a link first, and the user declined.")
        return await _SentCall(self, interview).next_outcome(interview)


async def abandon(interview: Interview) -> None:
    """Cancel the call that waits for this interview's answers, if this process holds one."""
    if interview.then == "reply":
        _cancel_held(interview.token)


class _SentCall:
    """A call that the server has, or is about to have."""

    def __init__(self, call: Call, interview: Interview | None) -> None:
        self._call = call
        self._interview = interview
        self.request = Request(tool_name=call.tool_name, run_id=call.run_id, resource=call.resource)
        self.task = asyncio.create_task(self._send())
        self.task.add_done_callback(self._on_end)

    async def next_outcome(self, earlier: Interview | None) -> Outcome:
        """Wait for the result, or for questions. A call with open questions is held."""
        request = self.request
        try:
            async with asyncio.timeout(self._call.timeout):
                while not self.task.done() and not request.questions:
                    request.news.clear()
                    await request.news.wait()
        except BaseException as error:
            self.task.cancel()
            await wait_until_done(self.task)
            if isinstance(error, TimeoutError):
                raise outcome_unknown(f"The MCP server gave no answer in {self._call.timeout:g} s") from None
            raise
        if self.task.done():
            return self.task.result()
        token = secrets.token_urlsafe()
        _held[token] = (self, asyncio.get_running_loop().call_later(_HOLD_SECONDS, _cancel_held, token))
        return Interview.begin("reply", token, {key: params for key, (params, _) in request.questions.items()}, earlier)

    async def _send(self, *, may_resend: bool = True) -> Outcome:
        call, request = self._call, self.request
        try:
            return await call.connections.get(call.server).send(request, self._call_tool)
        except InputRequired as required:
            return self._interview_for(required.result)
        except (mcp.MCPError, ValueError, RuntimeError) as error:
            if may_resend and has_lost_session(request, error):
                request.http_status = None
                return await self._send(may_resend=False)
            if call.run_id and (links := _links_to_open(error)):
                return Interview.begin("retry", None, links, self._interview)
            raise failed_call(request, error) from None

    async def _call_tool(self, client: mcp.Client) -> types.CallToolResult:
        interview = self._interview
        answers: dict[str, Any] = {}
        if interview and interview.then == "resend":
            answers = {"input_responses": interview.responses(), "request_state": interview.token}
        return await client.call_tool(self._call.tool_name, self._call.arguments, _NO_TIMEOUT, **answers)

    def _interview_for(self, result: types.InputRequiredResult) -> Interview:
        questions = {}
        for key, wanted in (result.input_requests or {}).items():
            if not isinstance(wanted, types.ElicitRequest):
                raise ToolError(f"The MCP tool needs {wanted.method} from its client, which Legato does not offer.")
            questions[key] = wanted.params
        return Interview.begin("resend", result.request_state, questions, self._interview)

    def _on_end(self, task: asyncio.Task[Outcome]) -> None:
        if not task.cancelled():
            task.exception()  # Marks it as seen, in case the run never comes back.
        for key in list(self.request.questions):
            self.request.answer(key, types.ElicitResult(action="cancel"))
        self.request.news.set()


def _links_to_open(error: Exception) -> dict[str, types.ElicitRequestURLParams]:
    """In protocol version 2025-11-25, a server may refuse a call until the person has opened some links."""
    if not isinstance(error, mcp.MCPError) or error.code != types.URL_ELICITATION_REQUIRED:
        return {}
    try:
        links = types.ElicitationRequiredErrorData.model_validate(error.data).elicitations
    except ValueError:
        return {}
    return {str(number): link for number, link in enumerate(links)}


def _take_held(token: str | None) -> _SentCall | None:
    if token not in _held:
        return None
    sent, expiry = _held.pop(token)
    expiry.cancel()
    return sent


def _cancel_held(token: str | None) -> None:
    if sent := _take_held(token):
        sent.task.cancel()
