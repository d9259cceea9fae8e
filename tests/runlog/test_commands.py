"""`legato runs`, on a log that real runs have filled."""

import json
from contextlib import suppress

import pytest
from click.testing import CliRunner

from legato import Memory
from legato.cli.runs import runs
from legato.errors import ConfigError, ModelError
from legato.evals import read_cases
from legato.testing import call
from tests.runlog.support import PRICES, scripted, weather
from tests.support import legato


@pytest.fixture
async def command(log, tmp_path):
    replies = [call("weather", city="Oslo"), "Sunny.\x1b[2J", "Warm.", ModelError("no such model", status=404)]
    agent = scripted(log, *replies, tools=[weather], prices=PRICES, memory=Memory("sqlite://"), instructions="Brief.")
    for number, question in enumerate(["Oslo?", "And tomorrow?", "And then?"]):
        with suppress(ModelError):
            await agent.generate(question, run_id=f"r{number}", memory={"thread": "t", "resource": "ada"})
    await scripted(log, "ok", name="unpriced").generate("hi", run_id="r3")
    await log.flush()

    def invoke(*arguments):
        environment = {"LEGATO_RUN_LOG": str(tmp_path / "runs.db")}
        return CliRunner().invoke(runs, list(map(str, arguments)), env=environment, catch_exceptions=False).stdout

    return invoke


def test_listing(command):
    assert [line.split()[0] for line in command().splitlines()] == ["Run", "r3", "r2", "r1", "r0"]
    assert "unknown" in command("--agent", "unpriced")
    assert "status 404" in command("--finish-reason", "ERROR", "--since", "1h")
    assert [run["run_id"] for run in json.loads(command("list", "--before", "r2", "-n", 1, "--json"))] == ["r1"]


def test_the_tree_is_safe_to_print(command):
    shown = command("show", "r0")
    assert "├─ tool weather (" in shown
    assert 'in: {"city":"Oslo"}' in shown
    assert "Sunny.\\x1b[2J" in shown
    assert "20 in, 10 out, $0.000040" in shown
    assert "Brief." not in shown
    assert "[system] Brief." in command("show", "r0", "--full")


def test_sums_never_show_an_unknown_price_as_zero(command):
    _, desk, unpriced = command("sum", "--by", "Agent").splitlines()
    assert desk.split()[:5] == ["desk", "3", "1", "30", "15"]
    assert (desk.split()[-1], unpriced.split()[-1]) == ("$0.000060", "unknown")


def test_exported_cases_have_the_conversation(command, tmp_path):
    path = tmp_path / "cases.jsonl"
    command("export", path, "--agent", "desk", "--expect-answers")
    failed, follow_up, first = read_cases(path)
    assert (first.id, first.input, first.resource) == ("r0", "Oslo?", "ada")
    assert [message["role"] for message in follow_up.input] == ["user", "assistant", "tool", "assistant", "user"]
    assert (follow_up.expected, failed.expected) == ("Warm.", None)
    with pytest.raises(ConfigError, match="--force"):
        command("export", path)


def test_purging(command):
    command("purge", "--older-than", "0s")
    assert command("--json") == "[]\n"


def test_a_mistyped_log_is_not_created(tmp_path):
    done = legato("runs", "--log", "rnus.db", cwd=tmp_path)
    assert done.returncode == 2
    assert "There is no run log" in done.stderr
    assert list(tmp_path.iterdir()) == []
