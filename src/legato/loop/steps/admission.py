"""The checks at the start of a run: its thread, its agent, and the input guards. Nothing is changed before them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from legato.errors import MessageError
from legato.loop.config.merge import conflicts_in
from legato.loop.config.pipeline import only_judges
from legato.loop.config.request import Admission, ResumedRun
from legato.loop.contracts.operations import InputOperation
from legato.loop.contracts.pause import latest_carryover
from legato.loop.contracts.processor import Trip
from legato.loop.guards.stages import NOTHING_LEFT, guard_input
from legato.loop.parts.agent import ActiveAgent
from legato.loop.parts.thread import OpenThread
from legato.loop.state import Run
from legato.loop.steps.agents import resolve_path
from legato.messages import Message


async def admit(run: Run) -> Admission:
    """Check that the run may go ahead. Gives `context` and the new messages, as the input guards leave them."""
    request = run.request
    for warning in (*run.plan.warnings, *conflicts_in(run.plan)):
        run.warn(warning, logged=False)
    if request.messages and all(message.role == "system" for message in request.messages):
        raise MessageError("The messages hold only system messages. Add a user message.")

    await _open_thread(run)
    agent = await _find_agent(run)
    if not run.plan.prepare_step and not agent.path:  # Otherwise the choice may be meant for other tools.
        agent.step.check_choice(run.plan.tool_choice)

    if request.admission:
        return _replay(run, request.admission)
    context, messages = run.plan.context, request.messages
    if run.pipeline.process_input and (context or messages):
        context, messages = await run.perform(
            InputOperation(), partial(_guard, run, run.pipeline.process_input, context, messages)
        )
    return Admission(context, messages, agent.path)


async def admit_again(run: Run, admission: Admission) -> Admission:
    """Other runs have had the thread since `admit`. If they handed it over, the new agent checks the input too."""
    if run.thread is None:
        return admission
    passed = run.pipeline.process_input
    await run.thread.turn.close()
    await _open_thread(run)
    agent = await _find_agent(run)
    guards = [guard for guard in run.pipeline.process_input if guard not in passed]
    if not guards:
        return admission
    guard = partial(_guard, run, guards, admission.context, admission.messages)
    context, messages = await run.perform(InputOperation(), guard)
    return Admission(context, messages, agent.path)


async def _find_agent(run: Run) -> ActiveAgent:
    agent = await resolve_path(run, _stored_agent_path(run))
    run.activate(agent)
    if run.thread:
        run.thread.turn.agent_path = agent.path
    return agent


async def _open_thread(run: Run) -> None:
    plan = run.plan
    if plan.thread and plan.memory is not None:
        wanted = replace(
            plan.thread,
            tenant=run.tenant,
            agent=plan.agent_name,
            abort_signal=plan.abort_signal,
            is_durable=run.runtime.is_durable,
            takes_summary=plan.pipeline.writes_summary,
            final_input=_final_input(run),
        )
        run.thread = OpenThread(await plan.memory.open_turn(wanted, run.key))
        run.tenant = run.thread.turn.tenant


def _final_input(run: Run) -> Sequence[Message] | None:
    """See `ThreadRequest.final_input`. Guards that only judge leave the input as it is, so memory need not wait."""
    plan, request = run.plan, run.request
    has_functions = callable(plan.model) or callable(plan.instructions) or plan.tool_functions or plan.handoffs
    may_change_input = not all(map(only_judges, run.pipeline.process_input))
    if has_functions or may_change_input or request.admission or isinstance(request, ResumedRun):
        return None
    if any(message.role != "user" for message in request.messages):
        return None
    return request.messages


def _stored_agent_path(run: Run) -> tuple[str, ...]:
    """The handoffs that earlier runs of this conversation made."""
    request = run.request
    if request.admission:
        return request.admission.agent_path
    if run.thread:
        return run.thread.turn.agent_path
    if isinstance(request, ResumedRun) and request.state:
        return latest_carryover(request.state.pauses).agent_path
    return ()


def _replay(run: Run, admission: Admission) -> Admission:
    run.take_over(admission)
    if admission.tripwire:
        raise Trip(admission.tripwire)
    return admission


async def _guard(
    run: Run, guards: Sequence[object], context: Sequence[Message], given: Sequence[Message]
) -> tuple[list[Message], list[Message]]:
    """The guards see `context` and the new messages as one list, which is then split again by id."""
    guarded = await guard_input(run, guards, [*context, *given])
    context_ids = {message.id for message in context} - {message.id for message in given}
    guarded_context = [message for message in guarded if message.id in context_ids]
    guarded_input = [message for message in guarded if message.id not in context_ids]
    if given and all(message.role == "system" or not message.parts for message in guarded_input):
        raise Trip(NOTHING_LEFT)
    return guarded_context, guarded_input
