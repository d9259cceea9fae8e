"""The requests that are under way on a connection, and which of them a server's question belongs to.

Before protocol version 2026-07-28, a server asks a question in the middle of a request, and waits for the answer.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections.abc import Iterator
from contextvars import ContextVar

from mcp import types

_HEAD_START_SECONDS = 1

current_request: ContextVar[Request | None] = ContextVar("legato_mcp_request", default=None)
"""Over Streamable HTTP, the SDK carries this to the request's HTTP exchange, and to a question that arrives in it."""


class Request:
    """One request. `run_id` is the run that can answer its questions, if there is such a run."""

    def __init__(self, *, tool_name: str | None = None, run_id: str | None = None, resource: str | None = None) -> None:
        self.tool_name = tool_name
        self.run_id = run_id
        self.resource = resource
        self.started_at = time.monotonic()
        self.http_status: int | None = None
        self.has_session = False
        self.has_asked = False
        self.questions: dict[str, tuple[types.ElicitRequestParams, asyncio.Future[types.ElicitResult]]] = {}
        """The questions that wait for an answer."""
        self.news = asyncio.Event()
        """Is set when a question arrives."""
        self._numbers = itertools.count()

    async def ask(self, question: types.ElicitRequestParams) -> types.ElicitResult:
        """Wait for the answer. The server may withdraw the question, which cancels this."""
        self.has_asked = True
        if self.run_id is None:
            return types.ElicitResult(action="cancel")
        key = str(next(self._numbers))
        answer: asyncio.Future[types.ElicitResult] = asyncio.get_running_loop().create_future()
        self.questions[key] = (question, answer)
        self.news.set()
        try:
            return await answer
        finally:
            self.questions.pop(key, None)

    def answer(self, key: str, result: types.ElicitResult) -> None:
        """Answer a question, unless the server has withdrawn it."""
        if key in self.questions:
            _, answer = self.questions.pop(key)
            if not answer.done():
                answer.set_result(result)


class Requests:
    """The requests that are under way.

    Over stdio and SSE, a question does not name its request. But a request cannot end while its question is open, so
    the request is found by waiting for the others to end. A question is never shown to a run on a guess.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._under_way: list[Request] = []
        self._cancelled_until: dict[str | None, float] = {}  # By resource: until when its cancelled call might ask.
        self._unplaced: list[object] = []  # The questions whose request is not known yet, oldest first.
        self._has_asked: dict[str | None, bool] = {}  # By tool, from the calls so far.
        self._change = asyncio.Event()

    @contextlib.contextmanager
    def track(self, request: Request) -> Iterator[None]:
        """Count `request` as under way, and make it the current request."""
        request.started_at = time.monotonic()
        self._under_way.append(request)
        token = current_request.set(request)
        try:
            yield
        except asyncio.CancelledError:
            if not request.has_asked and self._may_ask(request):  # A server may ignore the cancellation, and ask.
                self._note_cancelled(request)
            raise
        else:
            self._has_asked.setdefault(request.tool_name, False)
        finally:
            current_request.reset(token)
            self._under_way.remove(request)
            self._announce_change()

    @property
    def is_idle(self) -> bool:
        """Whether no request is under way."""
        return not self._under_way

    async def wait_until_idle(self) -> None:
        """Wait until no request is under way."""
        while self._under_way:
            await self._change.wait()

    async def give_way(self, request: Request) -> None:
        """Give another run's call a moment to ask first, because two questions at once cannot be told apart."""
        while self._may_ask(request):
            rivals = [other for other in self._under_way if other.run_id != request.run_id and self._may_ask(other)]
            seconds = max([0, *[other.started_at + _HEAD_START_SECONDS - time.monotonic() for other in rivals]])
            if not seconds:
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._change.wait()

    async def route(self, question: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        """Hand a question to its request, and give the answer."""
        named = current_request.get()
        request = named or await self._find_asking_request()
        if request is None or (not named and self._may_be_anothers(request)):
            message = "The client cannot tell which request this question belongs to."
            return types.ErrorData(code=types.INVALID_REQUEST, message=message)
        self._has_asked[request.tool_name] = True
        return await request.ask(question)

    def _note_cancelled(self, request: Request) -> None:
        now = time.monotonic()
        self._cancelled_until = {resource: until for resource, until in self._cancelled_until.items() if until > now}
        self._cancelled_until[request.resource] = request.started_at + self._timeout

    def _may_be_anothers(self, request: Request) -> bool:
        """Whether a question might come from the cancelled call of another resource than that of `request`."""
        now = time.monotonic()
        return any(resource != request.resource and until > now for resource, until in self._cancelled_until.items())

    def _may_ask(self, request: Request) -> bool:
        return bool(request.tool_name) and not request.questions and self._has_asked.get(request.tool_name, True)

    async def _find_asking_request(self) -> Request | None:
        candidates = list(self._under_way)
        if len(candidates) == 1:
            self._announce_change()
            return candidates[0]
        question = object()
        self._unplaced.append(question)
        try:
            while True:
                candidates = [each for each in candidates if each in self._under_way and not each.questions]
                if len(candidates) <= 1:
                    return candidates[0] if candidates else None
                if len(self._unplaced) >= len(candidates):  # Each of them has asked, so none will end.
                    is_one_run = len({each.run_id for each in candidates}) == 1
                    place = min(self._unplaced.index(question), len(candidates) - 1)
                    return candidates[place] if is_one_run else None
                await self._change.wait()
        finally:
            self._unplaced.remove(question)
            self._announce_change()

    def _announce_change(self) -> None:
        self._change.set()
        self._change = asyncio.Event()
