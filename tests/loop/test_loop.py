import email.utils
import json
import time

import pytest

from legato import AbortSignal, Agent, get_model
from legato.errors import ConfigError, MessageError, ModelError, OptionError
from legato.processors import StreamErrorRetryProcessor
from legato.testing import ScriptedModel, call, override
from tests.support import streamed, weather
from tests.support.provider import calling, failing

WEATHER = ("weather", {"city": "Oslo"})


async def test_a_streams_events_come_in_order():
    model = ScriptedModel([{"reasoning": "Hm.", "tool_calls": [call("weather", city="Oslo")]}, "It is mild."])
    events, result = await streamed(Agent(model=model, tools=[weather]))
    assert [event.type for event in events] == [
        *("start", "step-start", "reasoning-delta", "tool-call", "tool-result", "step-finish"),
        *("step-start", "text-delta", "text-delta", "text-delta", "step-finish", "finish"),
    ]
    assert events[-1].result is result
    assert json.loads(json.dumps(result.to_dict()))["tool_calls"][0]["args"] == {"city": "Oslo"}


async def test_a_forced_choice_holds_until_it_is_met(provider):
    provider.otherwise = lambda body: calling(WEATHER) if body["tool_choice"] == "required" else "Mild."
    result = await Agent(model=provider.model(), tools=[weather]).generate("hi", tool_choice=" Required")
    assert (result.text, len(result.tool_results)) == ("Mild.", 1)


async def test_the_step_limit_is_not_silent(provider, caplog):
    provider.otherwise = lambda body: calling(WEATHER) if "tools" in body else "Enough."
    agent = Agent(model=provider.model(), tools=[weather])
    result = await agent.generate("research", max_steps=3)
    assert (result.finish_reason, len(result.tool_results)) == ("max-steps", 3)
    assert "max_steps=3" in caplog.text
    assert (await agent.generate(["research", *result.messages], max_steps=3, answer_at_limit=True)).text == "Enough."


async def test_generate_legacy_warns_at_the_callers_line():
    with pytest.warns(DeprecationWarning, match="generate") as caught:
        await Agent(model=ScriptedModel(["ok"])).generate_legacy("hi")
    assert caught[0].filename == __file__


async def test_on_step_finish_gets_json_in_the_legacy_call_and_a_step_in_the_current():
    seen = []
    agent = Agent(model=ScriptedModel([call("weather", city="Oslo"), "a", "b", "1"]), tools=[weather])
    await agent.generate_legacy("hi", on_step_finish=seen.append)
    await agent.generate("hi", on_step_finish=seen.append)
    unseen = await agent.generate_legacy("hi", on_step_finish=seen.append, output=int)
    assert json.loads(seen[0])["toolResults"][0]["result"] == {"celsius": 21}
    assert (json.loads(seen[1])["text"], seen[2].text, len(seen)) == ("a", "b", 3)
    assert "on_step_finish" in unseen.warnings[0]


async def test_call_options_merge_over_the_defaults(provider):
    provider.otherwise = "ok"
    agent = Agent(model=provider.model(), default_options={"modelSettings": {"temperature": 1, "topP": 0.5}})
    await agent.generate("hi", model_settings={"temperature": 0})
    await agent.generate_legacy("hi", top_p=0.1, headers={"Authorization": "Bearer mine", "x-none": None})
    assert [(body["temperature"], body["top_p"]) for body in provider.requests] == [(0, 0.5), (1, 0.1)]
    assert provider.headers[1].getall("authorization") == ["Bearer mine"]
    assert "x-none" not in provider.headers[1]


@pytest.mark.parametrize(
    ("method", "options", "error", "advice"),
    [
        ("generate", {"maxSteps": 2}, TypeError, "max_steps"),
        ("generate", {"temperature": 1}, TypeError, "model_settings"),
        ("generate", {"model_settings": {"temprature": 1}}, OptionError, "temperature"),
        ("generate", {"max_steps": 0}, ConfigError, "at least 1"),
        ("generate", {"max_steps": True}, OptionError, "whole number"),
        ("generate", {"tool_choice": "always"}, ConfigError, "tool_choice"),
        ("generate", {"tool_choice": {"type": "tool", "toolName": "wether"}}, ConfigError, "weather"),
        ("generate", {"abort_signal": object()}, OptionError, "AbortSignal"),
        ("generate_legacy", {"model_settings": {}}, TypeError, "directly"),
        ("generate_legacy", {"temperature": 2.1}, ConfigError, "from 0 to 2"),
        ("generate_legacy", {"temperature": float("nan")}, ConfigError, "from 0 to 2"),
        ("generate_legacy", {"presence_penalty": -3}, ConfigError, "from -2 to 2"),
        ("generate_legacy", {"max_retries": -1}, ConfigError, "max_retries"),
        ("generate_legacy", {"headers": {"x-a": "b\r\nx-c: d"}}, ConfigError, "line break"),
        ("generate_legacy", {"output": int, "experimental_output": int}, ConfigError, "only one"),
    ],
)
async def test_a_bad_option_is_refused_before_any_request(method, options, error, advice):
    with pytest.raises(error, match=advice):
        await getattr(Agent(model=ScriptedModel([]), tools=[weather]), method)("hi", **options)


@pytest.mark.parametrize(
    "messages", ["", "  ", [], None, [{"role": "system", "content": "x"}], {"role": "usr", "content": "x"}]
)
async def test_bad_messages_are_refused(messages):
    with pytest.raises(MessageError):
        await Agent(model=ScriptedModel([])).generate(messages)


@pytest.mark.parametrize(
    ("model", "advice"),
    [("opnai/gpt", "'openai'"), ("gpt-5", "provider/name"), ("local/smol", "smollm2"), ([], "empty"), (3, "adapter")],
)
def test_a_bad_model_is_refused(model, advice):
    with pytest.raises(ConfigError, match=advice):
        Agent(model=model)


async def test_a_missing_key_names_its_variable(provider):
    with pytest.raises(ConfigError, match="ANTHROPIC_API_KEY"):
        await Agent(model=get_model("anthropic/claude", base_url=provider.url)).generate("hi")


@pytest.mark.parametrize("method", ["generate", "generate_legacy"])
@pytest.mark.parametrize("retries", [0, 2, 5])
async def test_n_retries_are_n_plus_one_requests(method, retries, provider, waits):
    provider.otherwise = failing(503)
    with pytest.raises(ModelError) as caught:
        await getattr(Agent(model=provider.model()), method)("hi", max_retries=retries)
    assert len(provider.requests) == caught.value.result.usage.requests == retries + 1


class Always:
    def process_api_error(self, error, context):
        return {"retry": True}


@pytest.mark.parametrize(
    ("method", "options", "requests"),
    [
        ("generate", {"error_processors": []}, 1),
        ("generate", {"error_processors": [Always()]}, 4),
        ("generate", {"error_processors": [Always(), Always()], "max_processor_retries": 1}, 2),
        ("generate", {"error_processors": [StreamErrorRetryProcessor(max_retries=4)]}, 5),
        ("generate", {"max_processor_retries": 0}, 1),
        ("generate_legacy", {"error_processors": [Always()], "max_processor_retries": 9}, 3),
    ],
)
async def test_error_processors_share_one_budget(method, options, requests, provider, waits):
    provider.otherwise = failing(503)
    with pytest.raises(ModelError) as caught:
        await getattr(Agent(model=provider.model()), method)("hi", **options)
    assert len(provider.requests) == requests
    assert bool(caught.value.result.warnings) == (method == "generate_legacy")


async def test_each_step_and_model_has_its_own_budget(provider, waits):
    provider.script(failing(503), calling(WEATHER), failing(503), failing(503), failing(503), "ok")
    result = await Agent(model=[provider.model(), provider.model()], tools=[weather]).generate("hi", max_retries=1)
    assert ([step.attempts for step in result.steps], len(result.tool_results)) == ([2, 4], 1)


@pytest.mark.parametrize(
    ("headers", "low", "high"),
    [
        ({"retry-after": "7"}, 7, 8.75),
        ({"retry-after-ms": "2500", "retry-after": "3"}, 2.5, 3.125),
        ("a date", 15, 37.5),
        ({"retry-after": "soon"}, 0.3, 0.5),
        ({"retry-after": "-5"}, 0.3, 0.5),
    ],
)
async def test_retry_after_is_honoured(headers, low, high, provider, waits):
    if headers == "a date":
        headers = {"retry-after": email.utils.formatdate(time.time() + 30, usegmt=True)}
    provider.script(failing(429, headers), "ok")
    await Agent(model=provider.model()).generate_legacy("hi")
    assert low <= waits[0] <= high


@pytest.mark.parametrize(("wait", "seconds_left"), [(3600, None), (50, 30)])
async def test_a_wait_past_the_deadline_fails_now(wait, seconds_left, provider, waits):
    provider.script(failing(429, {"retry-after": str(wait)}))
    with pytest.raises(ModelError) as caught:
        await Agent(model=provider.model()).generate(
            "hi", abort_signal=seconds_left and AbortSignal.timeout(seconds_left)
        )
    assert (caught.value.retry_after, waits) == (wait, [])


async def test_an_overrun_script_fails_the_test():
    with pytest.raises(AssertionError, match="no reply for request 2"):
        await Agent(model=ScriptedModel([call("weather", city="a")]), tools=[weather]).generate("hi")


def test_override_swaps_every_model_inside_it(provider):
    child = Agent(name="child", model=provider.model())
    agent = Agent(model=lambda _: provider.model(), tools=[child.as_tool()])
    with override(ScriptedModel([call("child", prompt="go"), "inner", "outer"])):
        assert agent.generate_sync("hi").text == "outer"
    provider.script("real")
    assert agent.generate_sync("hi").text == "real"


async def test_a_providers_name_is_read_alike_whether_or_not_options_merge():
    model = ScriptedModel(["ok"])
    agent = Agent(model=model, default_options={"provider_options": {"OpenAI": {"store": True}}})
    await agent.generate("hi", provider_options={"google": {}})
    assert model.requests[0].provider_options == {"openai": {"store": True}, "google": {}}


async def test_a_forced_choice_that_the_step_limit_overrides_is_not_silent():
    agent = Agent(model=ScriptedModel(["ok"]), tools=[weather])
    assert (await agent.generate("hi", tool_choice="required", max_steps=1, answer_at_limit=True)).warnings


async def test_a_tool_outside_a_list_is_explained():
    with pytest.raises(OptionError, match="a single tool goes in a list"):
        await Agent(model=ScriptedModel([]), tools=weather).generate("hi")


async def test_a_steps_attempts_count_its_repairs():
    output = {"schema": int, "repair_attempts": 1}
    assert (await Agent(model=ScriptedModel(["x", "1"])).generate("hi", structured_output=output)).steps[
        0
    ].attempts == 2


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda agent: Agent(model=ScriptedModel([]), maxSteps=3), "default_options={'max_steps'"),
        (lambda agent: agent.generate("hi", structured_output=dict), "{'schema': dict}"),
        (lambda agent: agent.stream("hi"), "async with"),
        (lambda agent: agent.as_tool(request_context={}), "shares"),
    ],
)
async def test_a_common_slip_is_told_the_right_form(slip, advice):
    with pytest.raises(TypeError, match=advice):
        await slip(Agent(model=ScriptedModel([])))
