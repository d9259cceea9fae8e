import socket
import traceback

import pytest

from legato import Agent, get_model
from legato.errors import ModelError
from tests.support import python, streamed
from tests.support.provider import Provider, failing


async def test_an_echoed_key_is_in_no_error(provider, caplog):
    provider.script(failing(401, body={"error": {"message": "Bad key sk-test-secret-key"}}))
    with pytest.raises(ModelError, match="Check the API key") as caught:
        await Agent(model=provider.model()).generate("hi")
    shown = [*traceback.format_exception(caught.value), repr(caught.value.result), caplog.text]
    assert "sk-test-secret-key" not in "".join(shown)


async def test_a_redirect_is_not_followed(provider):
    elsewhere = Provider()
    provider.script(failing(307, {"location": f"{elsewhere.url}/v1/chat/completions"}))
    with pytest.raises(ModelError, match="redirect"):
        await Agent(model=provider.model()).generate("hi")
    assert not elsewhere.requests


async def test_an_html_error_page_is_read_as_text(provider):
    provider.script(failing(502, body="<html><body><h1>Bad Gateway</h1></body></html>"))
    with pytest.raises(ModelError, match="HTTP 502: Bad Gateway"):
        await Agent(model=provider.model()).generate("hi", max_retries=0)


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


async def test_a_refused_connection_is_retried(closed_port, waits):
    with pytest.raises(ModelError, match="3 attempts"):
        await Agent(model=get_model("vllm/x", base_url=f"http://127.0.0.1:{closed_port}")).generate("hi")


async def test_a_silent_provider_times_out_with_the_text_so_far(provider):
    provider.script({"text": "Do not", "cut": 1, "stall": True})
    with pytest.raises(ModelError, match="in time") as caught:
        await streamed(Agent(model=provider.model(timeout=0.5)))
    assert caught.value.result.text == "Do "


async def test_proxy_variables_are_honoured(provider, closed_port, monkeypatch):
    provider.otherwise = "ok"
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", provider.url)
    await Agent(model=get_model("vllm/x", base_url=f"http://127.0.0.1:{closed_port}/v1")).generate("hi")
    assert provider.headers[0]["host"] == f"127.0.0.1:{closed_port}"
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert (await Agent(model=provider.model()).generate("hi")).text == "ok"


@pytest.mark.parametrize(
    "program",
    [
        "asyncio.run(agent.generate('a')); asyncio.run(agent.generate('b'))",
        "agent.generate_sync('a'); agent.generate_sync('b')",
        # Python itself reports the sockets of a loop that is closed without being shut down.
        "import warnings; warnings.filterwarnings('ignore', 'unclosed (transport|<socket.socket)')\n"
        "loop = asyncio.new_event_loop(); loop.run_until_complete(agent.generate('a')); loop.close()",
    ],
)
def test_a_program_exits_without_a_warning(program, provider):
    provider.otherwise = "ok"
    start = (
        "import asyncio, sys, legato\nagent = legato.Agent(model=legato.get_model('vllm/x', base_url=sys.argv[1]))\n"
    )
    done = python(start + program, provider.url)
    assert (done.returncode, done.stderr) == (0, "")


def test_importing_loads_nothing_heavy():
    loaded = set(python("import sys, legato; print(*sys.modules)").stdout.split())
    assert "legato" in loaded
    assert not loaded & {"aiohttp", "pydantic", "jsonschema_rs", "opentelemetry", "numpy", "sqlite3", "click", "rich"}


async def test_a_server_that_stops_reading_a_large_request_times_out():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        model = get_model("vllm/x", base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}", timeout=0.3)
        with pytest.raises(ModelError, match="in time"):
            await Agent(model=model).generate("a" * 30_000_000, max_retries=0)


async def test_a_large_request_arrives_whole(provider):
    provider.script("ok")
    assert (await Agent(model=provider.model()).generate("a" * 3_000_000)).text == "ok"
    assert len(provider.requests[0]["messages"][0]["content"]) == 3_000_000


async def test_a_web_page_in_place_of_a_stream_points_at_the_base_url(provider):
    provider.script({"body": "<!doctype html><title>Chat</title>"})
    with pytest.raises(ModelError, match="check the base URL"):
        await streamed(Agent(model=provider.model()))
