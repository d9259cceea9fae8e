"""The promises, as checks on what a world saw."""

import asyncio
import json
import re
from collections import Counter

from legato.errors import AbortError, LegatoError, MessageError, ModelError, ThreadAccessError
from legato.models import ModelResponse, Usage
from tests.simulation.actors import MARKER, signature_of
from tests.support.wire import Refused, check_pairs


class Broken(AssertionError):
    def __init__(self, promise, how):
        super().__init__(f"promise {promise}: {how}")
        self.promise = promise


def own_exchanges(run):
    return [exchange for exchange in run.exchanges if exchange["model"] in ("first", "second")]


def no_silent_success(world):
    unfinished = set()
    for run in world.runs:
        error, result = run.error, run.result
        if (
            error
            and not (isinstance(error, LegatoError) and error.result)
            and not isinstance(error, asyncio.CancelledError)
        ):
            yield f"an error that is not ours, or has no result: {run.traceback}"
        if isinstance(error, AbortError | asyncio.CancelledError) and not run.stopped:
            yield "a run stopped by itself"
        # An answer may come twice at once, and prepare_step may have taken away the tool whose call it edits.
        may_be_refused = "resume" in run.method and (world.setup["memory"] or world.setup["steering"])
        if isinstance(error, MessageError) and not may_be_refused:
            yield f"good messages were refused: {error}"
        replies = [each["outcome"] for each in own_exchanges(run) if isinstance(each["outcome"], ModelResponse)]
        unfinished |= {
            p.args.get("number") for r in replies if r.finish_reason != "stop" for p in r.parts if p.type == "tool-call"
        }
        if not result or result.tripwire:
            if result and (result.text or result.object is not None):
                yield "a tripped run has an answer"
            continue
        if (
            replies
            and replies[-1].finish_reason != "stop"
            and (result.finish_reason != replies[-1].finish_reason or not result.warnings)
        ):
            yield f"a reply that ended with {replies[-1].finish_reason} shows as {result.finish_reason}"
        if result.finish_reason == "stop" and (not result.steps or result.steps[-1].tool_calls):
            yield "a run without an answer shows as stop"
        if (result.finish_reason == "tool-calls") != bool(result.pending_tool_calls):
            yield "a pause and its pending calls disagree"
        if run.finishes not in ([], [result]):
            yield "on_finish did not get the result, once"
        if world.setup["strategy"] and not result.pending_tool_calls:
            if result.object is None or result.used_fallback_value:
                if not any("Structured output failed" in warning for warning in result.warnings):
                    yield "an object is missing without a word"
            elif result.finish_reason != "stop" or json.loads(result.text) != result.object:
                yield "an object is not what the model said"
        shown = ""
        for event in run.events:
            shown = (
                ""
                if event.type in ("step-start", "step-reset")
                else shown + event.text
                if event.type == "text-delta"
                else shown
            )
        if run.events and shown != result.text:
            yield f"the stream showed {shown!r}, and the result has {result.text!r}"
    if unfinished & {*world.started}:
        yield "a call of an unfinished reply was run"
    if world.forbidden & {*world.started}:
        yield "a tool that was not offered was run"
    if world.setup["run log"]:
        yield from faults_of_the_run_log(world)


def model_spans(spans):
    for span in spans:
        if span.kind == "model":
            yield span
        yield from model_spans(span.spans)


def faults_of_the_run_log(world):
    for run in world.runs:
        records = [record for record in world.records if record.run_id == run.tag]
        result = run.result or getattr(run.error, "result", None)
        if len(records) > 1 or (not records and (result or run.exchanges)):
            yield f"a run has {len(records)} records"
        for record in records:
            parts = sum((span.usage for span in model_spans(record.spans)), Usage())
            if (parts.requests, parts.total_tokens) != (len(run.exchanges), record.usage.total_tokens):
                yield "a record's parts do not add up"
            if run.result and (record.finish_reason, record.usage) != (result.finish_reason, result.usage):
                yield "a record disagrees with its run's result"


def a_finished_tool_never_runs_again(world):
    yield from (f"call {number} ran {count} times" for number, count in Counter(world.started).items() if count > 1)


def unpaired(messages):
    try:
        check_pairs(
            [([c.tool_call_id for c in m.tool_calls], [r.tool_call_id for r in m.tool_results]) for m in messages]
        )
    except Refused as refusal:
        return refusal


def a_thread_can_always_be_continued(world):
    yield from (f"a provider would refuse a request: {refusal}" for refusal in world.refusals)
    for request in (exchange["request"] for run in world.runs for exchange in own_exchanges(run)):
        if next(message.role for message in request.messages if message.role != "system") != "user":
            yield "a prompt has lost the user's message that began its oldest turn"
    requests = [exchange["request"] for run in world.runs for exchange in run.exchanges]
    for request in requests + (world.follower.requests if world.setup["memory"] else []):
        if refusal := unpaired(request.messages):
            yield f"a provider would refuse a request: {refusal}"
        for part in (part for message in request.messages for part in message.parts if part.type == "reasoning"):
            if part.provider_data != signature_of(part.text):
                yield "a signature came back changed"
    if not world.setup["memory"]:
        return
    if getattr(world.continued, "text", None) != "still here":
        yield f"the next turn failed: {world.continued!r}"
    made = Counter(call.tool_call_id for message in world.stored for call in message.tool_calls)
    answered = Counter(result.tool_call_id for message in world.stored for result in message.tool_results)
    if max(made.values(), default=1) > 1 or answered - made:
        yield "a stored call shares its id, or has two results"
    asker = None
    for message in world.stored:
        asker = message.text.split()[0] if message.role == "user" else asker
        writers = {run.tag: run.method for run in world.runs}
        for tag in re.findall(r"run\d+", message.text):
            if "resume" not in writers[tag] and tag != asker:
                yield "two turns are interleaved"
    edited = [number for number, note in world.notes.items() if note == "edited"]
    for call in (call for message in world.stored for call in message.tool_calls):
        if call.args.get("number") in edited and call.args["note"] != "edited":
            yield "a call ran with edited arguments that are not stored"
    if world.store_failures:
        return
    if made - answered:
        yield "a stored call has no result"
    for run in world.runs:
        if any(call_id not in answered for _, call_id, run_id in run.finished_calls if run_id == run.tag):
            yield "the thread does not know of a tool that ran"
        if run.result and {m.id for m in run.result.messages if m.parts} - {m.id for m in world.stored}:
            yield "an acknowledged message is not stored"


def a_thread_belongs_to_one_resource(world):
    if world.setup["memory"] and (
        world.intruder.requests or {type(each) for each in world.intrusions} != {ThreadAccessError}
    ):
        yield "another resource reached the thread"


def what_a_guard_removes_leaves_by_no_exit(world):
    guard = world.setup["guard"]
    exits = {"the store": getattr(world, "stored", []), "the log": world.logs}
    exits["the run log"] = [record.to_dict() for record in world.records]
    for run in world.runs:
        result = run.result or getattr(run.error, "result", None)
        # A state is for trusted code, and has a sub-agent's own messages.
        exits[f"{run.tag}'s result"] = result and result.to_dict() | {"state": None, "errors": result.tool_results}
        events = [event for event in run.events if event.type != "finish"]
        exits[f"{run.tag}'s stream, callbacks or error"] = events, run.callbacks, getattr(run, "traceback", "")
        prompts = [exchange["request"].messages for exchange in own_exchanges(run)]
        if any(MARKER in message.text for prompt in prompts for message in prompt if message.role == "user"):
            yield "the model read what the input guard removed"
        exits[f"{run.tag}'s prompts"] = (
            prompts[:1] if guard == "at the end" and "resume" not in run.method else prompts * (guard != "at the end")
        )
    yield from (
        f"the marker is in {name}" for name, shown in exits.items() if guard != "none" and MARKER in repr(shown)
    )


def one_retry_budget(world):
    for run in world.runs:
        failures = Counter()
        for exchange in own_exchanges(run):
            if failures[exchange["model"]] > world.setup["max_retries"]:
                yield "a request was made past the budget, or after an error that cannot pass"
            if isinstance(outcome := exchange["outcome"], ModelError):
                failures[exchange["model"]] += 1 if outcome.retryable else 99
            else:
                failures.clear()


def stop_means_stop(world):
    if world.tasks_left or any(run.open_at_the_end for run in world.runs):
        yield "a task or a model call outlived its run"
    yield from world.loop_errors


def nothing_leaves_the_machine_unasked(world):
    yield from world.sockets


def every_request_is_counted_and_a_cap_holds(world):
    cap = world.setup["max_tokens"]
    for run in world.runs:
        if cap and any(exchange["tokens_before"] >= cap for exchange in run.exchanges):
            yield "a request started past the cap"
        result = run.result or getattr(run.error, "result", None)
        if not result:
            continue
        if result.usage.requests != len(run.exchanges):
            yield f"the models saw {len(run.exchanges)} requests, and {result.usage.requests} were counted"
        paid_for = [charge for charge in result.charges if charge.usage.total_tokens]
        if len(paid_for) < sum(exchange["has_written"] for exchange in run.exchanges):
            yield "a request for which a model wrote counts as free"
        replies = [each["outcome"] for each in run.exchanges if isinstance(each["outcome"], ModelResponse)]
        if result.usage.estimated_requests < sum(not reply.usage.total_tokens for reply in replies):
            yield "an estimate is not marked"


PROMISES = {
    1: no_silent_success,
    2: a_finished_tool_never_runs_again,
    3: a_thread_can_always_be_continued,
    4: a_thread_belongs_to_one_resource,
    5: what_a_guard_removes_leaves_by_no_exit,
    6: one_retry_budget,
    7: stop_means_stop,
    8: nothing_leaves_the_machine_unasked,
    10: every_request_is_counted_and_a_cap_holds,
}


def check(world):
    if world.stuck:
        raise Broken(7, world.stuck)
    for number, promise in PROMISES.items():
        for how in promise(world):
            raise Broken(number, how)
