"""The agent that is answering, and the settings of one step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from legato._checks import suggest
from legato.errors import ConfigError
from legato.loop.config.plan import AnyTool, Plan, ToolChoice
from legato.loop.parts.transcript import Transcript
from legato.messages import Message, Text
from legato.models import Model
from legato.tools import ProviderTool, Tool
from legato.tools.searchable import search_among


class StepPlan(Struct, frozen=True):
    """What one step is taken with. It is the active agent's, unless `prepare_step` changes it."""

    models: Sequence[Model]
    instructions: Sequence[Message]
    tools: Mapping[str, Tool]
    """The tools that are offered. A call of any other tool does not run."""
    provider_tools: Sequence[ProviderTool]
    settings: Mapping[str, Any]
    headers: Mapping[str, str]
    provider_options: Mapping[str, Mapping[str, Any]]
    findable: Mapping[str, Tool]
    """The tools that are offered once a search has found them."""

    def with_found(self, transcript: Transcript) -> StepPlan:
        """This step, offering also what the conversation's searches have found."""
        if not self.findable:
            return self
        found = {name: self.findable[name] for name in transcript.found_tools() if name in self.findable}
        return replace(self, tools={**self.tools, **found})

    def system_messages(self, others: Sequence[Message]) -> list[Message]:
        """The instructions, then the tools' own instructions, then `others`. No text is sent twice."""
        messages = list(self.instructions)
        for tool in self.tools.values():
            if tool.instructions:
                messages.append(Message("system", (Text(tool.instructions),)))
        messages += others
        if len(messages) < 2:
            return messages
        return list({message.text: message for message in messages}.values())

    def check_choice(self, choice: ToolChoice) -> None:
        """Refuse a forced choice that these tools cannot meet."""
        if choice.mode == "required" and not self.tools and not self.provider_tools:
            raise ConfigError("tool_choice demands a tool call, but there are no tools.")
        if choice.tool_name and choice.tool_name not in self.tools:
            advice = suggest(choice.tool_name, self.tools)
            raise ConfigError(f"tool_choice names {choice.tool_name!r}, which is not a tool here. {advice}")


class ActiveAgent(Struct, frozen=True):
    """An agent whose functions of the request context have been called. A handoff replaces it as a whole."""

    plan: Plan
    path: tuple[str, ...]
    """The handoffs that lead from the agent that was called to this agent. It is empty for the first."""
    step: StepPlan
    all_tools: Sequence[AnyTool]
    """The agent's tools before `active_tools` narrows them."""
    handoffs: Mapping[str, Plan]
    """The agents that it may hand over to, by the name of the tool that does so."""


def index_tools(tools: Iterable[AnyTool]) -> dict[str, Tool]:
    """The tools that Legato runs, by name."""
    by_name: dict[str, Tool] = {}
    for tool in tools:
        if isinstance(tool, Tool) and by_name.setdefault(tool.name, tool) is not tool:
            raise ConfigError(f"Two tools are named {tool.name!r}. Rename one, as with @tool(name=...).")
    return by_name


def select_tools(tools: Sequence[AnyTool], active: Sequence[str] | None) -> tuple[dict[str, Tool], list[ProviderTool]]:
    """The tools to offer: Legato's by name, and the provider's. `active` names them, and None means all."""
    by_name = index_tools(tools)
    provider_tools = [tool for tool in tools if isinstance(tool, ProviderTool)]
    if active is None:
        return by_name, provider_tools
    if search := search_among(tools):
        by_name[search.name] = search.among(tuple(active))
    return (
        {name: tool for name, tool in by_name.items() if name in active},
        [tool for tool in provider_tools if _name_of_provider_tool(tool) in active],
    )


def findable_tools(tools: Sequence[AnyTool], active: Sequence[str] | None) -> Mapping[str, Tool]:
    """The tools that the search among `tools` can find, as far as `active` names them."""
    search = search_among(tools)
    if search is None:
        return {}
    own = index_tools(tools)
    index_tools([*own.values(), *(search.catalog[name] for name in own if name in search.catalog)])
    return search.catalog if active is None else search.among(tuple(active)).catalog


def check_active_tools(tools: Sequence[AnyTool], active: Sequence[str] | None) -> None:
    """Refuse a name in `active_tools` that no tool has, since a misspelled name would hide a tool unnoticed."""
    if not active:
        return
    known = {tool.name if isinstance(tool, Tool) else _name_of_provider_tool(tool) for tool in tools}
    known.update(findable_tools(tools, None))
    for name in active:
        if name not in known:
            raise ConfigError(f"active_tools names {name!r}, which is not a tool here. {suggest(name, known)}")


def _name_of_provider_tool(tool: ProviderTool) -> str:
    """Providers name their tools by `name`, by `type`, or by the spec's only key."""
    spec = tool.spec
    return str(spec.get("name") or spec.get("type") or next(iter(spec), ""))
