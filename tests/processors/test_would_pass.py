"""A guard is spared a call only where the call could have changed nothing."""

import functools

import pytest
from msgspec.structs import replace

from legato import Agent
from legato.processors import PIIDetector
from legato.testing import ScriptedModel, call

ADDRESS = "ada@example.com"


async def run(inputs, outputs, found=ADDRESS):
    def look() -> dict[str, str]:
        return {"text": found}

    model = ScriptedModel([call("look"), "Done."])
    return await Agent(model=model, tools=[look], input_processors=inputs, output_processors=outputs).generate("hi")


class LetsResultsThrough(PIIDetector):
    def process_tool_result(self, result, context):
        return result


class AddsAnAddress:
    def process_tool_result(self, result, context):
        result.output["text"] = ADDRESS


@pytest.mark.parametrize(
    "earlier",
    [
        [PIIDetector(detection_types=["phone"])],
        [PIIDetector(strategy="warn")],
        [LetsResultsThrough()],
    ],
)
async def test_a_detector_checks_what_a_different_detector_passed(earlier):
    result = await run(earlier, [PIIDetector()])
    assert ADDRESS not in result.tool_results[0].text


async def test_a_detector_checks_what_was_edited_in_place_after_its_twin():
    result = await run([PIIDetector(), AddsAnAddress()], [PIIDetector()], found="nothing")
    assert result.tool_results[0].output == {"text": "***@*******.***"}


class Shouting:
    def process_output_step(self, message, context):
        return message.map_text(str.upper)

    def process_tool_result(self, result, context):
        return replace(result, output=result.text.upper())


class ShoutingDetector(Shouting, PIIDetector):
    pass


class ShoutingWrapper(Shouting):
    def __init__(self):
        self.wrapped = PIIDetector()

    def __getattr__(self, name):
        return getattr(self.wrapped, name)


def decorated_detector():
    detector = PIIDetector()
    for name in ("process_output_step", "process_tool_result"):
        look_like_original = functools.wraps(getattr(detector, name))
        setattr(detector, name, look_like_original(functools.partial(getattr(Shouting, name), detector)))
    return detector


@pytest.mark.parametrize("kind", [ShoutingDetector, ShoutingWrapper, decorated_detector])
async def test_the_methods_of_a_subclass_or_a_wrapper_are_always_called(kind):
    result = await run([PIIDetector()], [kind()], found="nothing")
    assert result.text == "DONE."
    assert "NOTHING" in result.tool_results[0].text


async def test_a_processor_of_the_users_can_be_spared():
    class Spared(Shouting):
        def would_pass(self, value, passed_by):
            return True

    result = await run([], [Spared()], found="nothing")
    assert (result.text, result.tool_results[0].output) == ("Done.", {"text": "nothing"})


async def test_a_failure_to_answer_trips_the_run(caplog):
    class Broken(Shouting):
        def would_pass(self, value, passed_by):
            raise ValueError(ADDRESS)

    result = await run([], [Broken()])
    assert result.tripwire.reason == "guard unavailable: would_pass raised ValueError"
    assert ADDRESS not in caplog.text
