"""The processor contract, and promise 5: what a guard removes leaves by no exit."""

import pytest
from msgspec.structs import replace

from legato import Agent, parse_messages, tool
from legato.agent import runner_of
from legato.errors import ModelError, OptionError, ToolError
from legato.loop.config.request import NewRun
from legato.processors import RegexFilterProcessor, UnicodeNormalizer
from legato.testing import ScriptedModel, call
from tests.support import streamed, text_of, weather
from tests.support.provider import MODELS, calling
from tests.support.wire import SIGNATURE


def processor(**methods):
    return type("Custom", (), {name: staticmethod(method) for name, method in methods.items()})()


async def test_the_order_of_the_stages(waits):
    seen = []
    names = ["input", "input_step", "output_stream", "output_step", "tool_result", "output_result", "api_error"]
    spy = processor(**{f"process_{n}": lambda *_, n=n: seen.append(n) or (n == "api_error" or None) for n in names})
    model = ScriptedModel([ModelError("busy", status=503), ["Hm.", call("weather", city="a")], "ok"])
    await Agent(model=model, tools=[weather], input_processors=[spy], output_processors=[spy]).generate("hi")
    step = ["input_step", "output_stream", "output_step"]
    assert seen == ["input", "input_step", "api_error", *step, "tool_result", *step, "output_result"]


async def test_a_calls_list_replaces_the_agents_and_legacy_runs_stream_processors():
    agent = Agent(
        model=ScriptedModel(["a"] * 3), output_processors=[processor(process_output_stream=lambda t, _: t.upper())]
    )
    doubled = [processor(process_output_stream=lambda text, _: text * 2)]
    results = [await agent.generate_legacy("hi", output_processors=given) for given in (None, [], doubled)]
    assert [result.text for result in results] == ["A", "a", "aa"]


@pytest.mark.parametrize("method", ["input", "output_stream", "output_step", "output_result"])
async def test_a_trip_shows_nothing_and_counts_real_usage(method):
    guard = processor(**{f"process_{method}": lambda _, context: context.abort("no", metadata={"why": 1})})
    lists = {"input_processors" if method == "input" else "output_processors": [guard]}
    seen = []
    events, result = await streamed(Agent(model=ScriptedModel(["CANARY"]), **lists), on_step_finish=seen.append)
    assert (result.finish_reason, result.tripwire.reason, result.tripwire.processor_id) == ("tripwire", "no", "Custom")
    assert result.usage.requests == (method != "input")
    assert "CANARY" not in repr([events, result, seen])
    whole = await Agent(model=ScriptedModel(["CANARY"]), **lists).generate_legacy("hi")
    assert whole.usage.output_tokens == 5 * (method != "input")


@pytest.mark.parametrize(("budget", "finish"), [(None, "tripwire"), (1, "tripwire"), (2, "stop")])
async def test_a_guard_asks_for_a_retry(budget, finish):
    def polite(message, context):
        if message.text != "please":
            context.abort("Say please.", retry=True)

    model = ScriptedModel(["now", "at once", "please"])
    agent = Agent(model=model, output_processors=[processor(process_output_step=polite)])
    events, result = await streamed(agent, max_processor_retries=budget)
    assert (result.finish_reason, text_of(events)) == (finish, "please" * (finish == "stop"))
    assert len(model.requests) == 1 + (budget or 0)


async def test_a_guard_that_raises_blocks(caplog):
    guard = processor(process_output_step=lambda message, _: int(message.text))
    agent = Agent(model=ScriptedModel(["CANARY"]), output_processors=[guard])
    result = await agent.generate("hi")
    assert "guard unavailable" in result.tripwire.reason
    assert "CANARY" not in repr(result) + caplog.text


@pytest.mark.parametrize(
    ("given", "advice"),
    [(object(), "Give it one"), (UnicodeNormalizer(), "input_processors"), (UnicodeNormalizer, "instance")],
)
def test_a_misplaced_processor_is_refused(given, advice):
    with pytest.raises(OptionError, match=advice):
        Agent(model=ScriptedModel([]), output_processors=[given])


async def test_a_result_only_guard_holds_everything_back():
    def redact(messages, _):
        return [message.map_text(lambda text: text.replace("CANARY", "x")) for message in messages]

    model, seen = ScriptedModel([call("weather", city="CANARY"), '{"a": "CANARY"}']), []
    agent = Agent(model=model, tools=[weather], output_processors=[processor(process_output_result=redact)])
    events, result = await streamed(agent, on_step_finish=seen.append, structured_output={"schema": dict[str, str]})
    assert (text_of(events), result.object, len(seen)) == ('{"a": "x"}', {"a": "x"}, 2)
    assert "CANARY" not in repr([events, result, seen])


@pytest.mark.parametrize("name", MODELS)
async def test_a_marker_leaves_by_no_exit(name, provider, caplog):
    def look(query: str) -> dict:
        return {"note": "found CANARY"}

    def crash() -> None:
        raise RuntimeError("at " + "canary".upper())

    guard, seen = RegexFilterProcessor(["CANARY"]), []
    provider.script(
        calling(("look", {"query": "CANARY"}), ("crash", {}), reasoning="CANARY?"), {"chunks": ["A CAN", "ARY."]}
    )
    agent = Agent(model=provider.model(name), tools=[look, crash], input_processors=[guard], output_processors=[guard])
    options = {"on_step_finish": seen.append, "hooks": {"after_tool_call": seen.append}, "keep_requests": True}
    events, result = await streamed(agent, {"role": "user", "content": "my CANARY"}, **options)
    assert result.text == text_of(events) == "A [REDACTED]."
    assert "CANARY" not in repr([events, result, seen, provider.requests, caplog.text])
    assert SIGNATURE not in provider.sent()


async def test_signed_reasoning_that_a_guard_edits_is_dropped(provider):
    def shout(message, _):
        return message.with_parts(replace(p, text=p.text.upper()) if hasattr(p, "text") else p for p in message.parts)

    provider.script({"reasoning": "hm", "text": "ok"})
    agent = Agent(model=provider.model(MODELS[2]), output_processors=[processor(process_output_step=shout)])
    assert [(part.type, part.text) for part in (await agent.generate("hi")).messages[0].parts] == [("text", "OK")]


async def test_a_result_changed_in_place_loses_its_old_short_form():
    @tool(to_model_output=lambda row: row["note"])
    def look() -> dict:
        return {"note": "CANARY"}

    model, guard = ScriptedModel([call("look"), "ok"]), processor(process_tool_result=lambda r, _: r.output.clear())
    result = await Agent(model=model, tools=[look], output_processors=[guard]).generate("hi")
    assert "CANARY" not in repr([result, model.requests[1].messages])


async def test_a_waiting_call_that_a_guard_removes_is_not_shown():
    guard = processor(process_output_result=lambda messages, _: [message.with_parts(()) for message in messages])
    agent = Agent(model=ScriptedModel([call("weather", city="CANARY")]), output_processors=[guard])
    events, result = await streamed(agent, client_tools=[weather])
    assert (result.finish_reason, "CANARY" in repr([events, result])) == ("tripwire", False)


async def test_a_fatal_errors_text_waits_for_a_result_only_guard():
    def pay() -> None:
        raise ToolError("CANARY", fatal=True)

    guard = processor(process_output_result=lambda *_: None)
    with pytest.raises(ToolError, match="pay") as caught:
        await Agent(model=ScriptedModel([call("pay")]), tools=[pay], output_processors=[guard]).generate("hi")
    assert "CANARY" not in repr([caught.value, caught.value.result])


async def test_a_childs_pending_call_passes_the_parents_guards():
    tools = [tool(weather, requires_approval=True)]
    child = Agent(name="child", model=ScriptedModel([call("weather", city="CANARY")]), tools=tools)
    parent = Agent(model=ScriptedModel([call("child", prompt="go"), "Sorry."]), tools=[child.as_tool()])
    result = await parent.generate("hi", output_processors=[RegexFilterProcessor(["CANARY"])])
    assert (result.text, "CANARY" in repr(result)) == ("Sorry.", False)


async def test_keys_that_are_redacted_alike_keep_their_values():
    def votes() -> dict:
        return {"tok_a": 1, "tok_b": 2}

    agent = Agent(model=ScriptedModel([call("votes"), "ok"]), tools=[votes])
    result = await agent.generate("hi", output_processors=[RegexFilterProcessor(["tok_."])])
    assert list(result.tool_results[0].output.values()) == [1, 2]


async def test_an_emptied_prompt_is_not_sent():
    agent = Agent(model=ScriptedModel([]), input_processors=[processor(process_input_step=lambda *_: [])])
    assert (await agent.generate("hi")).finish_reason == "tripwire"


async def test_a_guard_that_objects_to_a_childs_pending_call_trips_the_run():
    guard = processor(process_output_step=lambda m, context: context.abort("no") if "CANARY" in repr(m) else None)
    tools = [tool(weather, requires_approval=True)]
    child = Agent(name="child", model=ScriptedModel([call("weather", city="CANARY")]), tools=tools)
    parent = Agent(model=ScriptedModel([call("child", prompt="go")]), tools=[child.as_tool()])
    result = await parent.generate("hi", output_processors=[guard])
    assert (result.tripwire.reason, "CANARY" in repr(result)) == ("no", False)


async def test_a_guards_own_call_has_its_options_checked():
    guard = processor(process_input=lambda _, context: context.generate("Is it safe?", temperature=0))
    with pytest.raises(OptionError, match="model_settings"):
        await Agent(model=ScriptedModel([]), input_processors=[guard]).generate("hi")


@pytest.mark.parametrize("guards", [[], [RegexFilterProcessor(["CANARY"])]])
async def test_a_childs_warnings_reach_the_parent_without_passing_its_guards(guards):
    output = {"schema": dict[str, int], "error_strategy": "fallback", "fallback_value": {}}
    child = Agent(name="child", model=ScriptedModel(['{"CANARY": "x"}'])).as_tool(structured_output=output)
    parent = Agent(model=ScriptedModel([call("child", prompt="go"), "ok"]), tools=[child], output_processors=guards)
    [warning] = (await parent.generate("hi")).warnings
    assert "'child'" in warning
    assert ("fallback value" in warning) == ("CANARY" in warning) == (not guards)


async def test_an_exception_that_a_guard_of_the_result_cannot_see_is_left_off_the_result():
    class ResultOnly:
        def process_output_result(self, messages, context):
            return [message.map_text(lambda text: text.replace("hunter2", "")) for message in messages]

    def log_in(is_expected: bool) -> str:
        raise ToolError("No such user.") if is_expected else RuntimeError("hunter2")

    model = ScriptedModel([[call("log_in", is_expected=False), call("log_in", is_expected=True)], "Sorry."])
    result = await Agent(model=model, tools=[log_in], output_processors=[ResultOnly()]).generate("Log in.")
    assert "hunter2" not in repr([result.messages, result.steps])
    assert [type(each.error) for each in result.tool_results] == [type(None), ToolError]


async def test_a_guards_own_price_is_kept_when_the_run_was_admitted_earlier():
    judge = Agent(model=ScriptedModel(["fine"]), prices={"*": {"input": 1, "output": 2}})

    class Guard:
        async def process_input(self, messages, context):
            await judge.generate(messages)

    runner = runner_of(Agent(model=ScriptedModel(["Hi."]), input_processors=[Guard()]))
    messages = parse_messages("Hello")
    admission = await runner.prepare(NewRun(runner.plan, messages)).admit()  # as a durable run is
    result = await runner.prepare(NewRun(runner.plan, messages, admission)).run()
    assert result.charges[0].price is not None
    assert result.charges[0] == admission.charges[0]
