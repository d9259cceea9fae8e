"""`Agent`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, Unpack

from typing_extensions import TypeVar, deprecated

from legato._checks import check_type, snake_case
from legato._tasks import run_sync
from legato.agent import legacy
from legato.agent.as_tool import agent_tool
from legato.agent.scoring import Scorers, parse_scorers, score_later
from legato.errors import ConfigError, OptionError
from legato.messages import Message, MessagesLike, parse_messages
from legato.models.resolve import ModelLike
from legato.run.config.options import Instructions, Options
from legato.run.config.plan import Plan, check_names, check_options, index_tools, merge
from legato.run.contracts.memory import ThreadMemory
from legato.run.contracts.pause import Decisions, parse_decisions, parse_state
from legato.run.contracts.result import Result
from legato.run.contracts.runtime import Runtime, current_runtime
from legato.run.loop import execute
from legato.run.state import Run
from legato.run.stream import Stream
from legato.telemetry import with_telemetry
from legato.tools import Tool, ToolsLike
from legato.tools.hooks import Hooks
from legato.tools.tool import parse_tools

T = TypeVar("T", default=Any)
_OF_A_CALL = {name: f"Pass it to a call, or in default_options={{{name!r}: ...}}." for name in Options.__annotations__}


class Agent:
    """A model with instructions, tools, guards and memory.

    It holds no run state, so one instance serves any number of runs, threads and event loops. `model`,
    `instructions` and `tools` may be functions, sync or async, of the request context. `default_options` are
    `generate`'s options, and apply to every method.
    """

    def __init__(
        self,
        *,
        model: ModelLike,
        name: str = "agent",
        instructions: Instructions | None = None,
        tools: ToolsLike | Callable[[Any], ToolsLike | Awaitable[ToolsLike]] | None = None,
        memory: ThreadMemory | None = None,
        input_processors: Sequence[object] | None = None,
        output_processors: Sequence[object] | None = None,
        error_processors: Sequence[object] | None = None,
        hooks: Hooks | None = None,
        scorers: Scorers | None = None,
        default_options: Options[Any] | None = None,
        **unknown: Any,
    ) -> None:
        check_names("Agent", unknown, Agent.__init__.__kwdefaults__.keys() | {"model"}, _OF_A_CALL)  # type: ignore[union-attr]
        check_type("name", name, str, "a string")
        check_type("default_options", default_options or {}, Mapping, "a dict of generate()'s options")
        if memory is not None and not hasattr(memory, "open_turn"):
            raise OptionError(
                "memory must be a Memory, such as Memory('sqlite:///chat.db'). A thread goes in the call."
            )
        if tools is not None and (isinstance(tools, Tool) or not callable(tools)):
            tools = tuple(parse_tools("tools", tools))
            index_tools(tools)
        self.name, self.memory = name, memory
        self._scorers = parse_scorers(scorers or ())
        defaults = {snake_case(key): value for key, value in (default_options or {}).items()}
        check_options("Agent(default_options=...) takes generate()'s options, and generate", defaults)
        own: dict[str, Any] = {"name": name, "instructions": instructions, "tools": tools, "store": memory}
        own |= {"hooks": hooks, "input_processors": input_processors, "output_processors": output_processors}
        self._options = merge(merge({"model": model}, own | {"error_processors": error_processors}), defaults)
        checked = Plan(self._options)
        self._options |= {"model": checked.model, "instructions": checked.instructions}

    def __repr__(self) -> str:
        return f"Agent(name={self.name!r})"

    async def generate(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Result[T]:
        """Answer the messages, calling tools as the model asks, and give the whole result."""
        return await self._execute(self._new_run(parse_messages(messages), self._merged("generate", options)))

    def generate_sync(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Result[T]:
        """`generate` for sync code. It works inside a running event loop too, which it blocks."""
        return run_sync(self._execute(self._new_run(parse_messages(messages), self._merged("generate", options))))

    def stream(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Stream[T]:
        """`generate`, with its events as they happen: `async with agent.stream(...) as run`."""
        return Stream(self._new_run(parse_messages(messages), self._merged("stream", options)), self._execute)

    @deprecated(legacy.DEPRECATED)
    def generate_legacy(
        self, messages: MessagesLike, **options: Unpack[legacy.LegacyOptions[T]]
    ) -> Coroutine[Any, Any, Result[T]]:
        """Mastra's `generateLegacy()`: sampling options at the top level, and a failing tool raises. Await it."""
        return self._generate_legacy(messages, options)

    @deprecated(legacy.DEPRECATED)
    def generate_legacy_sync(self, messages: MessagesLike, **options: Unpack[legacy.LegacyOptions[T]]) -> Result[T]:
        """`generate_legacy` for sync code."""
        return run_sync(
            self._execute(self._new_run(parse_messages(messages), legacy.translate(self._options, options)))
        )

    async def resume(
        self,
        decisions: Decisions,
        *,
        state: str | None = None,
        messages: MessagesLike | None = None,
        **options: Unpack[Options[T]],
    ) -> Result[T]:
        """Go on with a paused run, found by `memory=` or given as `state=`.

        `decisions` has an `Approve()` or a `Deny(reason)` by call id. `messages` may add client tools' results.
        """
        return await self._execute(self._resumed_run(decisions, state, messages, self._merged("resume", options)))

    def resume_stream(
        self,
        decisions: Decisions,
        *,
        state: str | None = None,
        messages: MessagesLike | None = None,
        **options: Unpack[Options[T]],
    ) -> Stream[T]:
        """`resume`, as a stream."""
        return Stream(self._resumed_run(decisions, state, messages, self._merged("resume", options)), self._execute)

    def as_tool(self, *, name: str | None = None, description: str | None = None, **options: Unpack[Options]) -> Tool:
        """This agent as another's tool. It shares that run's request context, abort signal and usage."""
        if options.get("request_context") is not None:
            raise OptionError("as_tool() takes no request_context: it shares that of the run that calls it.")
        merged = self._merged("as_tool", options)
        Plan(merged)
        return agent_tool(self, name or self.name, description or f"Ask the {self.name} agent.", merged)

    async def _generate_legacy(self, messages: MessagesLike, options: Mapping[str, Any]) -> Result[Any]:
        return await self._execute(self._new_run(parse_messages(messages), legacy.translate(self._options, options)))

    def _merged(self, method: str, options: Mapping[str, Any]) -> dict[str, Any]:
        check_options(method, options)
        return merge(self._options, options)

    def _new_run(
        self,
        messages: Sequence[Message],
        options: Mapping[str, Any],
        parent: Run | None = None,
        runtime: Runtime | None = None,
    ) -> Run:
        runtime = runtime or (parent.runtime.for_child() if parent else current_runtime())
        if "telemetry" in options:
            runtime = with_telemetry(runtime, options["telemetry"])
        return Run(Plan(options), runtime, messages, parent)

    def _resumed_run(
        self,
        decisions: Decisions,
        state: str | None,
        messages: MessagesLike | None,
        options: Mapping[str, Any],
        parent: Run | None = None,
        runtime: Runtime | None = None,
    ) -> Run:
        run = self._new_run(parse_messages(messages) if messages else [], options, parent, runtime)
        run.is_resumed, run.decisions = True, parse_decisions(decisions)
        if (state is None) == (run.plan.thread is None or self.memory is None):
            raise ConfigError(
                "resume() needs one of two: for a run that had a thread, memory={'thread': ..., 'resource': ...}; "
                "for any other, state=result.state."
            )
        if any(message.role != "tool" for message in run.given) or not (run.given or run.decisions):
            raise ConfigError(
                "resume() takes decisions and tool messages, at least one. Send other messages to generate()."
            )
        run.paused_state = None if state is None else parse_state(state)
        return run

    async def _execute(self, run: Run) -> Result[Any]:
        result = await execute(run)
        if self._scorers:
            score_later(self._scorers, run, result)
        return result
