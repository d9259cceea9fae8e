"""`Agent`."""

from __future__ import annotations

import copy
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, Unpack, overload

from msgspec.structs import replace
from typing_extensions import TypeVar, deprecated

from legato._checks import check_keywords, check_type
from legato._tasks import run_sync
from legato.agent import legacy, parsing
from legato.agent.delegation import agent_tool
from legato.agent.handoff_filter import HandoffFilter, HistoryFilter
from legato.agent.runner import Runner
from legato.agent.scoring import Scorers, parse_scorers
from legato.agent.tool_search import ToolSearch
from legato.errors import OptionError
from legato.loop.config.merge import merge
from legato.loop.config.options import Instructions, Options, OptionsWithoutSchema
from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun, resumed_run
from legato.loop.contracts.memory import ThreadMemory
from legato.loop.contracts.pause import Decisions
from legato.loop.contracts.result import Result
from legato.loop.execution import Execution
from legato.loop.parts.agent import index_tools
from legato.loop.stream import Stream
from legato.messages import MessagesLike, parse_messages
from legato.models.prices import Amount, Prices
from legato.models.resolve import ModelLike
from legato.tools import Tool, ToolsLike
from legato.tools.hooks import Hooks
from legato.tools.tool import ToolOptions, name_for_delegate

if TYPE_CHECKING:
    from legato.runlog import RunLog

T = TypeVar("T", default=Any)
OutputT = TypeVar("OutputT", default=Any)
ItemT = TypeVar("ItemT")
AgentT = TypeVar("AgentT", bound="Agent[Any]")

ListOrFunction = Sequence[ItemT] | Callable[[Any], Sequence[ItemT] | Awaitable[Sequence[ItemT]]]
Folder = str | os.PathLike[str]
Folders = Folder | Sequence[Folder]

_CALL_OPTION_ADVICE = {
    name: f"Pass it to a call, or in default_options={{{name!r}: ...}}." for name in Options.__annotations__
}


class AsToolOptions(ToolOptions, Options, total=False):
    """What `Agent.as_tool` takes: the options of `@tool`, and those of `generate` for the agent's own run."""


class HasTools(Protocol):
    """Something that gives an agent tools, as a `legato.workspace.Workspace` does."""

    @property
    def tools(self) -> Sequence[Tool]:
        """The tools."""


class CanBeTool(Protocol):
    """Something that can be an agent's tool, as a `legato.workflows.Workflow` can."""

    def as_tool(self) -> Tool:
        """The tool."""


class Agent(Generic[OutputT]):
    """A model with instructions, tools, guards and memory.

    An agent holds no run state, so one instance serves any number of runs, threads and event loops. `model`,
    `instructions`, `tools`, `agents`, `handoffs`, `workspace` and `skills` may be functions, sync or async, of the
    request context. `default_options` are `generate`'s options, and apply to every method.
    """

    def __init__(
        self,
        *,
        model: ModelLike,
        name: str = "agent",
        description: str | None = None,
        instructions: Instructions | None = None,
        tools: ToolsLike | Callable[[Any], ToolsLike | Awaitable[ToolsLike]] | None = None,
        tool_search: ToolSearch | None = None,
        agents: ListOrFunction[Agent[Any]] | None = None,
        handoffs: ListOrFunction[Agent[Any]] | None = None,
        workflows: Sequence[CanBeTool] | None = None,
        workspace: HasTools | Callable[[Any], HasTools | Awaitable[HasTools | None] | None] | None = None,
        skills: Folders | Callable[[Any], Folders | Awaitable[Folders | None] | None] | None = None,
        memory: ThreadMemory | None = None,
        input_processors: Sequence[object] | None = None,
        output_processors: Sequence[object] | None = None,
        error_processors: Sequence[object] | None = None,
        hooks: Hooks | None = None,
        scorers: Scorers | None = None,
        prices: Mapping[str, Mapping[str, Amount]] | None = None,
        run_log: RunLog | None = None,
        default_options: Options[OutputT] | None = None,
        **unknown: Any,
    ) -> None:
        given = {keyword: value for keyword, value in locals().items() if keyword in _AGENT_KEYWORDS}
        self._arguments = {key: copy.copy(each) if type(each) in (list, dict) else each for key, each in given.items()}
        check_keywords("Agent", unknown, _AGENT_KEYWORDS, _CALL_OPTION_ADVICE)
        check_type("name", name, str, "a string")
        check_type("description", description or "", str, "a string")
        if model is None:
            raise OptionError("An agent needs a model, such as model='openai/gpt-5-mini'.")

        own_tools, tool_functions = parsing.parse_own_tools(tools, agents, _delegation_tools)
        own_tools += _workflow_tools(workflows)
        for part, tools_of in ((workspace, parsing.workspace_tools), (skills, parsing.skill_tools)):
            if callable(part) and not hasattr(part, "tools"):
                tool_functions.append(parsing.tools_from_context(part, tools_of))
            elif part is not None:
                own_tools += tools_of(part)
        if tool_search is not None:
            check_type("tool_search", tool_search, ToolSearch, "a ToolSearch, such as ToolSearch(tools)")
            tool_functions.append(tool_search.tools_for)
        index_tools(own_tools)
        plan = Plan(
            agent_name=name,
            description=description,
            tools=tuple(own_tools),
            tool_functions=tuple(tool_functions),
            handoffs=parsing.parse_handoffs(name, handoffs, _handoff_plans),
            memory=parsing.check_memory(memory),
            prices=None if prices is None else Prices(prices),
        )
        own_options = {
            "model": model,
            "instructions": instructions,
            "hooks": hooks,
            "input_processors": input_processors,
            "output_processors": output_processors,
            "error_processors": error_processors,
        }
        plan = merge(merge(plan, own_options), parsing.parse_default_options(default_options))
        self._runner = Runner(plan, parse_scorers(scorers or ()), parsing.check_run_log(run_log))

    def __repr__(self) -> str:
        return f"Agent(name={self.name!r})"

    @property
    def name(self) -> str:
        """The agent's name, by which servers, workers, handoffs and logs know it."""
        return self._runner.plan.agent_name

    @name.setter
    def name(self, name: str) -> None:
        check_type("name", name, str, "a string")
        self._change_plan(agent_name=name)

    @property
    def description(self) -> str | None:
        """What the agent is for. Another agent's model reads this when it may ask this agent, or hand over to it."""
        return self._runner.plan.description

    @description.setter
    def description(self, description: str | None) -> None:
        check_type("description", description or "", str, "a string")
        self._change_plan(description=description)

    @property
    def memory(self) -> Any:
        """The agent's `Memory`, or None. Setting it changes the memory of every later run."""
        return self._runner.plan.memory

    @memory.setter
    def memory(self, memory: ThreadMemory | None) -> None:
        self._change_plan(memory=parsing.check_memory(memory))

    @property
    def run_log(self) -> RunLog | None:
        """The log that records the agent's runs, or None. Setting it changes the log of every later run."""
        return self._runner.run_log

    @run_log.setter
    def run_log(self, run_log: RunLog | None) -> None:
        self._runner = replace(self._runner, run_log=parsing.check_run_log(run_log))

    @overload
    async def generate(self, messages: MessagesLike, **options: Unpack[OptionsWithoutSchema]) -> Result[OutputT]: ...
    @overload
    async def generate(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Result[T]: ...
    async def generate(self, messages: MessagesLike, **options: Any) -> Result[Any]:
        """Answer the messages, calling tools as the model asks, and give the whole result."""
        return await self._prepare("generate", messages, options).run()

    @overload
    def generate_sync(self, messages: MessagesLike, **options: Unpack[OptionsWithoutSchema]) -> Result[OutputT]: ...
    @overload
    def generate_sync(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Result[T]: ...
    def generate_sync(self, messages: MessagesLike, **options: Any) -> Result[Any]:
        """`generate` for sync code. It works inside a running event loop too, which it blocks."""
        return run_sync(self._prepare("generate", messages, options).run())

    @overload
    def stream(self, messages: MessagesLike, **options: Unpack[OptionsWithoutSchema]) -> Stream[OutputT]: ...
    @overload
    def stream(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Stream[T]: ...
    def stream(self, messages: MessagesLike, **options: Any) -> Stream[Any]:
        """`generate`, with its events as they happen: `async with agent.stream(...) as run`."""
        return Stream(self._prepare("stream", messages, options))

    @deprecated(legacy.DEPRECATED)
    def generate_legacy(
        self, messages: MessagesLike, **options: Unpack[legacy.LegacyOptions[T]]
    ) -> Coroutine[Any, Any, Result[T]]:
        """Mastra's `generateLegacy()`: sampling options at the top level, and a failing tool raises. Await it."""
        return legacy.generate(self._runner, messages, options)

    @deprecated(legacy.DEPRECATED)
    def generate_legacy_sync(self, messages: MessagesLike, **options: Unpack[legacy.LegacyOptions[T]]) -> Result[T]:
        """`generate_legacy` for sync code."""
        return run_sync(legacy.generate(self._runner, messages, options))

    @overload
    async def resume(
        self,
        decisions: Decisions,
        *,
        state: str | None = None,
        messages: MessagesLike | None = None,
        **options: Unpack[OptionsWithoutSchema],
    ) -> Result[OutputT]: ...
    @overload
    async def resume(
        self,
        decisions: Decisions,
        *,
        state: str | None = None,
        messages: MessagesLike | None = None,
        **options: Unpack[Options[T]],
    ) -> Result[T]: ...
    async def resume(
        self, decisions: Decisions, *, state: str | None = None, messages: MessagesLike | None = None, **options: Any
    ) -> Result[Any]:
        """Go on with a paused run, found by `memory=` or given as `state=`.

        `decisions` has an `Approve()` or a `Deny(reason)` by call id. `messages` may add client tools' results.
        """
        return await self._prepare_resume(decisions, state, messages, options).run()

    @overload
    def resume_stream(
        self,
        decisions: Decisions,
        *,
        state: str | None = None,
        messages: MessagesLike | None = None,
        **options: Unpack[OptionsWithoutSchema],
    ) -> Stream[OutputT]: ...
    @overload
    def resume_stream(
        self,
        decisions: Decisions,
        *,
        state: str | None = None,
        messages: MessagesLike | None = None,
        **options: Unpack[Options[T]],
    ) -> Stream[T]: ...
    def resume_stream(
        self, decisions: Decisions, *, state: str | None = None, messages: MessagesLike | None = None, **options: Any
    ) -> Stream[Any]:
        """`resume`, as a stream."""
        return Stream(self._prepare_resume(decisions, state, messages, options))

    def as_tool(
        self, *, input: Any = None, history: bool = False, background: bool = False, **options: Unpack[AsToolOptions]
    ) -> Tool:
        """This agent as another agent's tool. It shares that run's request context, abort signal and usage.

        `input` is a type for the tool's arguments, which this agent gets as JSON; by default the tool takes a `prompt`.
        With `history`, this agent also sees the conversation, but not the other agent's instructions. With
        `background`, the other agent goes on while this agent works.
        """
        check_type("history", history, bool, "True or False")
        check_type("background", background, bool, "True or False")
        if options.get("request_context") is not None:
            raise OptionError("as_tool() takes no request_context: it shares that of the run that calls it.")
        of_tool: Any = {key: value for key, value in options.items() if key in ToolOptions.__annotations__}
        of_run = {key: value for key, value in options.items() if key not in of_tool}
        self._runner.plan_call("as_tool", of_run)  # Refuses bad options now, and not at the first call.
        of_tool["name"] = of_tool.get("name") or self.name
        of_tool["description"] = of_tool.get("description") or self.description or f"Ask the {self.name} agent."
        return agent_tool(
            lambda: self._runner, of_tool, of_run, input=input, shows_history=history, background=background
        )

    def as_handoff(self, *, history: HistoryFilter) -> Self:
        """This agent for another agent's `handoffs`. It sees only what `history` gives of the earlier messages."""
        plan = self._runner.plan
        plan = merge(plan, {"input_processors": [HandoffFilter(self.name, history), *plan.input_processors]})
        return with_runner(self, replace(self._runner, plan=plan))

    def clone(self, **changes: Any) -> Self:
        """A copy of this agent. Each keyword is one of `Agent(...)`, and replaces what this agent was given."""
        check_keywords("clone", changes, _AGENT_KEYWORDS, _CALL_OPTION_ADVICE)
        settable = {"name": self.name, "description": self.description, "memory": self.memory, "run_log": self.run_log}
        cloned = copy.copy(self)
        Agent.__init__(cloned, **{**self._arguments, **settable, **changes})
        return cloned

    def _prepare(self, method: str, messages: MessagesLike, options: Mapping[str, Any]) -> Execution:
        parsed = parse_messages(messages)
        return self._runner.prepare(NewRun(self._runner.plan_call(method, options), parsed))

    def _prepare_resume(
        self, decisions: Decisions, state: str | None, messages: MessagesLike | None, options: Mapping[str, Any]
    ) -> Execution:
        plan = self._runner.plan_call("resume", options)
        return self._runner.prepare(resumed_run(plan, decisions, messages, state))

    def _change_plan(self, **fields: Any) -> None:
        self._runner = replace(self._runner, plan=replace(self._runner.plan, **fields))


_AGENT_KEYWORDS = {"model", *(Agent.__init__.__kwdefaults__ or ())}


def runner_of(agent: Agent[Any]) -> Runner:
    """The agent's runner. This is how Legato's other packages run an agent; it is not part of the public API."""
    return agent._runner  # noqa: SLF001 (a function, so that no subclass's own attribute can collide with it)


def with_runner(agent: AgentT, runner: Runner) -> AgentT:
    """A copy of the agent that uses another runner, such as one with another model or without scorers."""
    changed = copy.copy(agent)
    changed._runner = runner  # noqa: SLF001
    return changed


def _delegation_tools(agents: object) -> list[Tool]:
    return [agent.as_tool(name=name_for_delegate("agent-", agent.name)) for agent in _check_agents("agents", agents)]


def _handoff_plans(agents: object) -> list[Plan]:
    return [runner_of(agent).plan for agent in _check_agents("handoffs", agents)]


def _workflow_tools(workflows: Sequence[CanBeTool] | None) -> list[Tool]:
    tools: list[Tool] = []
    check_type("workflows", workflows or (), (list, tuple), "a list of workflows")
    for workflow in workflows or ():
        if isinstance(workflow, Agent) or not hasattr(workflow, "as_tool"):
            raise OptionError(
                f"workflows holds {type(workflow).__name__}, which is not a Workflow. "
                "To make a workflow in an agent durable, give the plain workflow, and wrap the agent in DurableAgent."
            )
        tools.append(workflow.as_tool())
    return tools


def _check_agents(option: str, given: Any) -> list[Agent[Any]]:
    check_type(option, given, (list, tuple), "a list of agents, or a function that gives one")
    for agent in given:
        check_type(f"An entry of {option}", agent, Agent, "an Agent")
    return list(given)
