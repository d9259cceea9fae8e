import json

import pytest
from provider import MODELS, calling, failing
from support import streamed, text_of, weather

from legato import Agent
from legato.errors import ConfigError
from legato.testing import record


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


@pytest.mark.parametrize("content", ["", "[]", '{"format": "legato-recording", "version": 99, "exchanges": []}'])
def test_a_file_that_is_no_recording_is_left_alone(content, provider, tmp_path):
    (path := tmp_path / "run.json").write_text(content)
    with pytest.raises(ConfigError, match=r"run\.json"):
        record(path, provider.model())
    assert path.read_text() == content
