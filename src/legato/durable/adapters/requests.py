"""What is stored of a call of a durable agent. What cannot be stored is refused here, and the input guards run here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from legato._json import dumps
from legato._tasks import in_thread
from legato.agent import legacy
from legato.agent.runner import Runner
from legato.durable.adapters.files import FileReference, detach_files
from legato.durable.checkpoints.checkpointing import Checkpoint, stored_charges
from legato.errors import OptionError
from legato.loop.config.plan import Plan
from legato.loop.config.request import Admission, NewRun
from legato.loop.contracts.processor import id_of
from legato.messages import Message
from legato.models.prices import Charge
from legato.runs.adapters.agent_requests import Request, narrowed
from legato.runs.adapters.options import imports_from_main, load_options, store_options
from legato.runs.store.rows import RunRow, Texts

_NOT_STORED = ("context", "request_context", "run_id")  # `context` is stored as the guards leave it.


class DurableRequest(Request, frozen=True, omit_defaults=True):
    """A `Request` whose `options` are all of the call's, and whose `is_legacy` asks only for the legacy policy."""

    has_legacy_options: bool = False
    """Whether the options are those of `generate_legacy`."""
    needs_context: bool = False
    warnings: tuple[str, ...] = ()
    context: tuple[Message, ...] = ()
    admission: Checkpoint | None = None
    """What came of the input guards. None means that they have yet to run."""
    agent_path: tuple[str, ...] = ()
    files: tuple[FileReference, ...] = ()

    def admission_of(self, messages: Sequence[Message]) -> Admission | None:
        """The stored admission, with the input."""
        if self.admission is None:
            return None
        charges = [Charge(stored.model, stored.usage, stored.price) for stored in self.admission.charges]
        return Admission(
            self.context, messages, self.agent_path, self.admission.tripwire, charges, self.admission.warnings
        )


def check_guards(plan: Plan) -> None:
    """Refuse a guard that would see the text only after it has been checkpointed."""
    for guard in plan.pipeline.process_output_result:
        raise OptionError(
            f"{id_of(guard)} in output_processors has process_output_result, which comes after the steps are stored. "
            "For a durable run, use process_output_step and process_tool_result."
        )


def options_to_store(options: Mapping[str, Any]) -> dict[str, Any]:
    """A call's options as JSON data. Raises `OptionError` for one that a crash would lose."""
    return store_options({name: value for name, value in options.items() if name not in _NOT_STORED})


def check_for_workers(options: Mapping[str, Any]) -> None:
    """Refuse the options that only this process has."""
    for name, stored in options_to_store(options).items():
        if imports_from_main(stored):
            raise OptionError(f"{name} uses a name from __main__, which a worker cannot import. Put it in a module.")


def plan_of_call(runner: Runner, options: Mapping[str, Any], *, is_legacy: bool) -> Plan:
    """The plan for a call of `generate`, or of `generate_legacy`."""
    return legacy.plan_legacy_call(runner.plan, options) if is_legacy else runner.plan_call("generate", options)


def plan_of_run(runner: Runner, run: RunRow, request: DurableRequest, later_options: Mapping[str, Any]) -> Plan:
    """The plan of a stored run. Raises `ConfigError` if this process lacks something that the options name."""
    given = {name: value for name, value in later_options.items() if value is not None and name != "memory"}
    options = {**load_options(request.options), **given, "run_id": run.id}
    if run.thread and not request.options:  # The run was made of calls that waited in a thread.
        options["memory"] = {"thread": run.thread, "resource": run.resource}
    plan = plan_of_call(runner, options, is_legacy=request.has_legacy_options)
    plan = replace(plan, resource=run.resource, tenant=run.tenant)
    if request.is_narrowed or "active_tools" in given:
        plan = narrowed(plan)
    return legacy.with_legacy_policy(plan) if request.is_legacy else plan


async def admitted_texts(
    runner: Runner, plan: Plan, messages: Sequence[Message], request: DurableRequest, paths: Sequence[Path]
) -> Texts:
    """Check the thread, run the input guards, and give what to store. It lacks the bytes of the files at `paths`."""
    admission = await runner.prepare(NewRun(plan, messages)).admit()
    guarded = list(admission.messages)
    files: list[FileReference] = []
    if paths:
        guarded, files = await in_thread(detach_files, guarded, paths)
    outcome = Checkpoint(
        tripwire=admission.tripwire, charges=stored_charges(admission.charges), warnings=list(admission.warnings)
    )
    request = replace(
        request,
        context=tuple(admission.context),
        admission=outcome,
        agent_path=admission.agent_path,
        files=tuple(files),
    )
    message_ids = None if plan.keep_requests else [message.id for message in guarded if plan.uses_thread]
    return Texts(request=dumps(request), input=dumps(guarded) if guarded else None, message_ids=message_ids)
