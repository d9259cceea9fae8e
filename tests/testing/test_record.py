import json
import re
import shutil

import pytest

from legato import Agent, ProviderTool
from legato.errors import ConfigError, ModelError
from legato.testing import ScriptedModel, call, record
from tests.support import ROOT, streamed, text_of, weather
from tests.support.provider import MODELS, calling, failing
from tests.testing import gardener


async def test_a_run_is_recorded_once_and_replayed(provider, tmp_path, waits):
    path = tmp_path / "run.json"
    provider.script(failing(503), calling(("weather", {"city": "Oslo"}), reasoning="Hm."), "Mild.")

    def agent():
        return Agent(model=record(path, provider.model(MODELS[2])), tools=[weather])

    recorded = await agent().generate("hi", model_settings={"headers": {"x-token": "private"}})
    events, replayed = await streamed(agent())
    assert (text_of(events), replayed.usage, len(provider.requests)) == ("Mild.", recorded.usage, 3)
    assert json.loads(path.read_text())["version"] == 1
    assert "secret" not in path.read_text()
    assert "private" not in path.read_text()
    with pytest.raises(AssertionError, match=r'(?s)-.*"hi".*\+.*"bye"'):
        await agent().generate("bye")


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"format": "legato-recording", "version": 99, "exchanges": []}',
        '{"format": "legato-recording", "version": 1, "exchanges": [{"request": [1], "error": {}}]}',
    ],
)
def test_a_file_that_is_no_recording_is_left_alone(content, provider, tmp_path):
    (path := tmp_path / "run.json").write_text(content)
    with pytest.raises(ConfigError, match=r"run\.json"):
        record(path, provider.model())
    assert path.read_text() == content


async def test_credentials_in_options_are_not_recorded(provider, tmp_path):
    provider.script("ok")
    remote = ProviderTool("openai", {"type": "mcp", "authorization": "CANARY", "headers": {"x-key": "CANARY"}})
    options = {"anthropic": {"extraBody": {"mcp_servers": [{"authorization_token": "CANARY"}]}}}
    for _ in range(2):
        agent = Agent(model=record(tmp_path / "run.json", provider.model(MODELS[1])), tools=[remote])
        assert (await agent.generate("hi", provider_options=options)).text == "ok"
    assert "CANARY" not in (tmp_path / "run.json").read_text()


async def test_a_replayed_error_says_that_it_is_one(provider, tmp_path):
    provider.script(failing(401))
    for _ in range(2):
        with pytest.raises(ModelError) as caught:
            await Agent(model=record(tmp_path / "run.json", provider.model())).generate("hi")
    assert "replayed from" in caught.value.__notes__[0]


def test_a_list_of_models_is_refused(provider, tmp_path):
    with pytest.raises(ConfigError, match="one model"):
        record(tmp_path / "run.json", [provider.model(), provider.model()])


@pytest.fixture
def first_release(tmp_path):
    return shutil.copy(ROOT / "tests/released/recording-v1-recall.json", tmp_path)


async def test_the_first_releases_recording_with_tools_and_recall_replays_with_a_warning(first_release, tmp_path):
    results = await gardener.converse(first_release, ScriptedModel([]), tmp_path)
    assert [result.text for result in results] == ["Noted.", "Watered.", "Welcome.", "In the north bed."]
    assert all("recorded by an earlier Legato" in result.warnings[0] for result in results)


async def test_an_old_recording_fails_a_program_that_asks_more(first_release, tmp_path):
    with pytest.raises(AssertionError, match="does not hold this request"):
        await gardener.converse(first_release, ScriptedModel([]), tmp_path, turns=["Hello."] * 5)


async def test_a_new_recording_with_recall_replays_exactly(tmp_path):
    path = tmp_path / "run.json"
    script = ["Noted.", call("water", bed="north"), "Watered.", "Welcome.", "North."]
    for name, model in [("first", ScriptedModel(script)), ("second", ScriptedModel([]))]:
        (tmp_path / name).mkdir()
        results = await gardener.converse(path, model, tmp_path / name)
        assert (results[-1].text, results[-1].warnings) == ("North.", [])
    assert "<recalled>" in path.read_text()
    assert not re.search(r"\d{4}-\d\d-\d\d \d\d:", path.read_text())
