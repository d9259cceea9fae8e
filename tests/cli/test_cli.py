import json
import os
import signal
import subprocess

import pytest

from tests.support import legato, start_legato
from tests.support.provider import calling, eventually, failing

APP = """
import sys
from legato import Agent, get_model, tool

def weather(city: str) -> str:
    return "mild"

@tool(requires_approval=True)
def refund(amount: int) -> str:
    return "refunded"

agent = Agent(model=get_model("vllm/x", base_url="{url}"), tools=[weather, refund])
"""


@pytest.fixture
def app(provider, tmp_path):
    (tmp_path / "app.py").write_text(APP.format(url=provider.url))
    (tmp_path / "broken.py").write_text("import legato\nagent = legato.Agent(model='vlm/x')")
    return tmp_path


def test_run_puts_only_the_answer_on_stdout(provider, app):
    provider.script(calling(("weather", {"city": "Oslo"}), text="Checking."), "Mild.\x1b[2J")
    done = legato("run", "app:agent", "Weather?", cwd=app)
    assert (done.returncode, done.stdout) == (0, "Mild.\\x1b[2J\n")
    assert done.stderr == '-> weather({"city":"Oslo"})\n<- mild\n'


def test_run_takes_a_model_stdin_and_json(provider):
    provider.script("Short.")
    done = legato("run", "--model", "vllm/x", "--base-url", provider.url, "--json", "Sum up:", input="Lóng.\n")
    assert json.loads(done.stdout)["text"] == "Short."
    assert provider.requests[0]["messages"] == [{"role": "user", "content": "Sum up:\n\nLóng."}]


@pytest.mark.parametrize(
    ("arguments", "reply", "status", "said"),
    [
        (["app:agent", "hi"], failing(401), 1, "Check the API key"),
        (["app:agent", "hi"], {"text": "Cut", "finish": "length"}, 1, "length"),
        (["app:agent", "hi"], calling(("refund", {"amount": 1})), 1, "waits for an answer to refund"),
        (["broken:agent", "hi"], None, 2, "(broken.py, line 2): "),
        (["app:agent"], None, 2, "empty"),
        (["app:agnt", "hi"], None, 2, "Did you mean 'agent'"),
        (["nowhere:agent", "hi"], None, 2, "Cannot import"),
        (["app:agent", "--thread", "t", "hi"], None, 2, "with memory"),
        (["hi"], None, 2, "--model"),
    ],
)
@pytest.mark.slow
def test_run_fails_without_a_traceback(arguments, reply, status, said, provider, app):
    provider.script(reply)
    done = legato("run", *arguments, cwd=app)
    assert done.returncode == status
    assert said in done.stderr
    assert "Traceback" not in done.stderr


async def test_ctrl_c_stops_the_run(provider, app):
    provider.script({"text": "a b", "cut": 1, "stall": True})
    with start_legato("run", "app:agent", "hi", cwd=app, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        await eventually(lambda: provider.requests)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("Stopped.\n", 130)


def test_chat_remembers_asks_for_approval_and_outlives_an_error(provider, app):
    provider.script("Hello, Ada.", failing(400), calling(("refund", {"amount": 5})), "Done.")
    done = legato("chat", f"{app}/app.py:agent", input="I am Ada.\n\nOops\nRefund me.\ny\n")
    assert (done.returncode, done.stdout) == (0, "Hello, Ada.\nDone.\n")
    sent = [message["content"] for message in provider.requests[-1]["messages"]]
    assert sent == ["I am Ada.", "Hello, Ada.", "Refund me.", None, "refunded"]


def test_a_dash_inside_a_prompt_is_kept_and_stdin_may_be_closed(provider, app):
    provider.script("2")
    done = legato("run", "app:agent", "5", "-", "3", cwd=app, input=None, preexec_fn=lambda: os.close(0))
    assert (done.stdout, provider.requests[0]["messages"][0]["content"]) == ("2\n", "5 - 3")


@pytest.mark.parametrize("command", ["run", "chat"])
@pytest.mark.slow
def test_text_that_the_terminal_cannot_encode_is_spelled_out(command, provider, app):
    provider.script("世")
    done = legato(command, "app:agent", cwd=app, input="\x81\n", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stdout) == (0, "\\u4e16\n")
