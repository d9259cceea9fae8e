"""The start of a run: its callables, its thread, the input processors, the calls that it resumes, and the prompt."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from legato._checks import suggest
from legato._tasks import maybe_await
from legato.errors import ConfigError, MessageError
from legato.messages import Message, Text
from legato.messages.pairing import pair_calls
from legato.models.resolve import is_dynamic, parse_models
from legato.run.calls import answer_calls
from legato.run.config.plan import index_tools, parse_instructions
from legato.run.contracts.memory import LoadedContext
from legato.run.contracts.pause import check_answers
from legato.run.contracts.processor import Trip
from legato.run.contracts.result import Tripwire
from legato.run.contracts.runtime import Operation
from legato.run.pipeline import as_messages
from legato.run.saving import save
from legato.run.state import Run
from legato.tools import ProviderTool
from legato.tools.tool import parse_tools


async def admit(run: Run) -> tuple[Sequence[Message], list[Message], Sequence[Message]]:
    """Check the thread, call the callables and guard the input. Gives the instructions, `context` and the input."""
    plan = run.plan
    if run.given and all(message.role == "system" for message in run.given):
        raise MessageError("The messages hold only system messages. Add a user message.")
    if plan.thread and plan.memory:
        run.turn = await plan.memory.open_turn(plan.thread, run.key)
    instructions = await _resolve_callables(run)
    if "process_input" in plan.pipeline and (run.given or plan.context):
        return instructions, *await run.perform(_GUARD_INPUT, partial(_guard_input, run))
    return instructions, plan.context, run.given


async def open_prompt(run: Run) -> None:
    """Do all that comes before the first model call.

    The order of the prompt: instructions, other system messages, memory's, history, `context`, the new messages.
    """
    plan = run.plan
    instructions, context, given = await admit(run)
    if system := [message for message in (*context, *given) if message.role == "system"]:
        context, given = ([message for message in each if message.role != "system"] for each in (context, given))
    known = await _recollect(run, list(given))
    run.input, run.turn_number = known.new, known.turn
    for warning in known.warnings:
        run.warn(warning)
    if plan.output and plan.output.instructions and not plan.output.model:
        system.append(Message("system", (Text(plan.output.instructions),)))
    run.system = [*instructions, *system, *known.system]
    if len(run.system) > 1:
        run.system = list({message.text: message for message in run.system}.values())
    if run.paused_state:  # it holds the system messages and the `context` of the run that paused
        system += known.system
        context = [new for new in context if all((new.role, new.parts) != (m.role, m.parts) for m in known.history)]
    # A run that brings at most tool results continues the last user's turn, so `context` goes before that.
    continues = context and all(message.role == "tool" for message in known.new)
    users = [index for index, message in enumerate(known.history) if message.role == "user"] if continues else []
    cut = users[-1] if users else len(known.history)
    conversation = [*known.history[:cut], *context, *known.history[cut:], *known.new]
    if known.pauses and not run.turn:
        pair_calls(conversation, set(), strict=True)  # a stray result is refused before an approved tool runs
    run.before = [*system, *conversation]
    if known.pauses:
        await _resume(run, known)
    run.conversation = pair_calls([*conversation, *run.messages], run.call_ids, strict=not run.turn)
    if not run.conversation and not run.pauses:
        raise MessageError("Nothing is left to send: the messages hold only tool calls without results.")


_GUARD_INPUT = Operation("input", "guards", tuple[list[Message], list[Message]])
_TOOLS_GIVEN = "tools is a function of the request context (a single tool goes in a list), and its result"


async def _guard_input(run: Run) -> tuple[list[Message], list[Message]]:
    """`context` and the new messages, after `process_input`."""
    plan = run.plan
    guarded = await plan.pipeline.apply(run, "process_input", [*plan.context, *run.given], as_messages)
    context_ids = {message.id for message in plan.context} - {message.id for message in run.given}
    given = [message for message in guarded if message.id not in context_ids]
    if run.given and all(message.role == "system" or not message.parts for message in given):
        raise Trip(Tripwire("the input processors left no message to answer", "input_processors"))
    return [message for message in guarded if message.id in context_ids], given


async def _resolve_callables(run: Run) -> Sequence[Message]:
    """Set the run's models and tools, and give its instructions."""
    plan, context = run.plan, run.plan.request_context
    models = parse_models(await maybe_await(plan.model(context))) if is_dynamic(plan.model) else plan.model
    run.models = run.runtime.choose_models(models)
    own = (
        parse_tools(_TOOLS_GIVEN, await maybe_await(plan.tools(context)) or ()) if callable(plan.tools) else plan.tools
    )
    if tools := [*own, *(run.turn.tools if run.turn else ()), *plan.call_tools]:
        run.tools = index_tools(tools)
        run.provider_tools = [tool for tool in tools if isinstance(tool, ProviderTool)]
    if plan.tool_choice == "required" and not tools:
        raise ConfigError("tool_choice demands a tool call, but there are no tools.")
    if plan.required_tool and plan.required_tool not in run.tools:
        advice = suggest(plan.required_tool, run.tools)
        raise ConfigError(f"tool_choice names {plan.required_tool!r}, which is not a tool here. {advice}")
    given = plan.instructions
    return parse_instructions(await maybe_await(given(context))) if callable(given) else given  # type: ignore[no-any-return]


async def _recollect(run: Run, said: list[Message]) -> LoadedContext:
    if run.turn:
        return await run.perform(
            Operation("memory", "load", LoadedContext), partial(run.turn.load, said, run.decisions)
        )
    if not (state := run.paused_state):
        return LoadedContext([], [], said)
    answered = {result.tool_call_id for message in said for result in message.tool_results}
    check_answers(state.pauses, run.decisions, answered)
    system = [message for message in state.messages if message.role == "system"]
    history = [message for message in state.messages if message.role != "system"]
    return LoadedContext(system, history, said, [p for p in state.pauses if p.call.tool_call_id not in answered])


async def _resume(run: Run, known: LoadedContext) -> None:
    """Run or deny the calls that were decided. The others stay paused."""
    decided = {pause.call.tool_call_id: pause for pause in known.pauses if pause.is_decided(run.decisions)}
    await answer_calls(run, [pause.call for pause in decided.values()], [], resumed=decided)
    run.pauses += [pause for pause in known.pauses if pause.call.tool_call_id not in decided]
    if run.turn and run.checked:  # the calls are claimed, so a crash must not take their results with it
        await save(run)
