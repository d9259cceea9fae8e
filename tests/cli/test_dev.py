"""`legato dev`, as a developer uses it."""

import json
import subprocess
import urllib.request

import pytest

from tests.support import legato, start_legato
from tests.support.postgres import free_port

APP = """
import os
from legato import Agent
from legato.testing import ScriptedModel

agent = Agent(name="desk", model=ScriptedModel([os.environ["GREETING"] + " {name}"] * 9))
"""


def wait_for_line(process, text):
    seen = []
    for line in process.stderr:
        seen.append(line)
        if text in line:
            return
    pytest.fail("".join(seen))


@pytest.mark.slow
def test_dev_reads_dotenv_reloads_and_keeps_a_log(tmp_path):
    (tmp_path / "app.py").write_text(APP.format(name="Ada"))
    (tmp_path / ".env").write_text('\ufeff# A comment\nexport GREETING="Hello"\n')
    port = free_port()

    def ask():
        body = json.dumps({"messages": "hi"}).encode()
        url = f"http://127.0.0.1:{port}/api/agents/desk/generate"
        with urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"})) as reply:
            return json.load(reply)["text"]

    with start_legato("dev", "app:agent", "--port", port, cwd=tmp_path, stderr=subprocess.PIPE) as dev:
        try:
            wait_for_line(dev, "Serving")
            assert ask() == "Hello Ada"
            (tmp_path / "app.py").write_text("agent = (")
            wait_for_line(dev, "SyntaxError")
            (tmp_path / "app.py").write_text(APP.format(name="Bob"))
            wait_for_line(dev, "Serving")
            assert ask() == "Hello Bob"
            (tmp_path / ".env").write_text("GREETING=Bye\n")
            wait_for_line(dev, "Serving")
            assert ask() == "Bye Bob"
        finally:
            dev.terminate()
            dev.communicate()
    assert len(json.loads(legato("runs", "--json", cwd=tmp_path).stdout)) == 3
    assert (tmp_path / ".legato" / ".gitignore").read_text() == "*\n"


def test_a_bad_option_is_refused_before_any_watching(tmp_path):
    done = legato("dev", "app:agent", "--prot", 1, cwd=tmp_path)
    assert done.returncode == 2
    assert "--port" in done.stderr
