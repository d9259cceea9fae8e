import asyncio
import os
import re
import select
import shutil
import socket
import sys
import tracemalloc
from contextlib import nullcontext
from functools import partial

import pytest

from legato import AbortSignal, Agent, Approve, Deny, Tool
from legato.errors import AbortError, ConfigError, ModelError, ToolError
from legato.testing import ScriptedModel, call
from legato.tools.tool import changed
from legato.workspace import Bubblewrap, Workspace
from tests.support import missing
from tests.workspace.calls import in_one_step, read_to_the_end, tools_of


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        missing("bubblewrap")


@pytest.fixture(params=["approve", pytest.param("sandbox", marks=pytest.mark.slow)])
def shell(request):
    if request.param == "sandbox":
        request.getfixturevalue("bubblewrap")
    return request.param


class Lifeline:
    """A named pipe that a command's background child holds open for as long as the child lives."""

    CHILD = "exec 3> lifeline; (trap '' TERM HUP; echo >&3; sleep 200) &"

    def __init__(self, root):
        os.mkfifo(root / "lifeline")
        self.descriptor = os.open(root / "lifeline", os.O_RDONLY | os.O_NONBLOCK)

    async def read(self):
        await asyncio.to_thread(select.select, [self.descriptor], [], [], 30)
        return os.read(self.descriptor, 1)

    async def assert_cut(self):
        while await self.read():  # raises BlockingIOError if a writer is left
            pass


@pytest.fixture
def lifeline(root):
    lifeline = Lifeline(root)
    yield lifeline
    os.close(lifeline.descriptor)


async def test_output_and_exit_code(root, shell):
    run = tools_of(root, shell=f" {shell.upper()}", env={"GREETING": "hi"}).execute_command
    assert await run("echo $GREETING; cat; pwd; printf 'b\\377' >&2; exit 3") == f"hi\n{root}\nb\\xff\n[Exit code 3]"
    for command, cause in ((" ", "empty"), ("echo \0", "null"), ("#" * 3_000_000, "too long")):
        with pytest.raises(ToolError, match=cause):
            await run(command)


async def test_long_output_shows_both_ends_and_can_be_read_on(root, shell):
    tools = tools_of(root, shell=shell, max_output_chars=200)
    shown = await tools.execute_command("seq 500")
    assert shown.startswith("1\n2\n")
    assert shown.endswith("499\n500\n[Exit code 0]")
    name, offset = re.search(r'path="(.*)", offset=(\d+)', shown).groups()
    rest = await read_to_the_end(partial(tools.read_file, name), offset=int(offset))
    assert rest.split() == [str(n) for n in range(int(offset), 501)]
    assert os.listdir(root) == []


async def test_a_flood_of_output_is_bounded_and_says_so(root, shell):
    shown = await tools_of(root, shell=shell, max_file_bytes=1000).execute_command("yes | head -c 5000000; echo end")
    assert "[4,999,004 bytes of output were not kept.]" in shown
    assert shown.endswith("end\n[Exit code 0]")


async def test_the_time_limit_kills_the_whole_group(root, shell, lifeline):
    run = tools_of(root, shell=shell, command_timeout=0.5).execute_command
    with pytest.raises(ToolError, match=r"time limit of 0\.5 s"):
        await run(f"{lifeline.CHILD} sleep 200", timeout=500)
    os.close(os.open(root / "lifeline", os.O_WRONLY))  # on a busy machine, the command may never have opened it
    await lifeline.assert_cut()


async def test_a_background_child_ends_with_its_command(root, shell, lifeline):
    assert await tools_of(root, shell=shell).execute_command(f"{lifeline.CHILD} echo ok") == "ok\n[Exit code 0]"
    await lifeline.assert_cut()


async def test_an_abort_kills_the_whole_group(root, shell, lifeline):
    model = ScriptedModel([call("execute_command", command=f"{lifeline.CHILD} sleep 200")])
    agent = Agent(model=model, tools=Workspace(root, shell=shell).tools)
    signal = AbortSignal()
    if shell == "approve":
        paused = await agent.generate("Go.")
        decisions = {paused.pending_tool_calls[0].tool_call_id: Approve()}
        run = asyncio.create_task(agent.resume(decisions, state=paused.state, abort_signal=signal))
    else:
        run = asyncio.create_task(agent.generate("Go.", abort_signal=signal))
    assert await lifeline.read() == b"\n"
    signal.abort()
    with pytest.raises(AbortError):
        await run
    await lifeline.assert_cut()


@pytest.mark.parametrize(("decision", "files"), [(Approve(), ["made"]), (Deny("No."), [])])
async def test_a_command_waits_for_a_person(root, decision, files):
    model = ScriptedModel([call("execute_command", command="touch made"), "done"])
    agent = Agent(model=model, tools=Workspace(root, shell="approve").tools)
    paused = await agent.generate("Go.")
    assert (paused.finish_reason, os.listdir(root)) == ("tool-calls", [])
    await agent.resume({paused.pending_tool_calls[0].tool_call_id: decision}, state=paused.state)
    assert os.listdir(root) == files


@pytest.mark.parametrize(
    ("script", "cause"), [(None, "no bwrap is on PATH"), ("echo no namespaces >&2; exit 1", "no namespaces")]
)
def test_a_sandbox_without_a_working_bubblewrap_is_refused_at_once(root, tmp_path, monkeypatch, script, cause):
    if script:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match=cause):
        Workspace(root, shell="sandbox")


@pytest.mark.slow
@pytest.mark.usefixtures("bubblewrap")
class TestSandbox:
    async def test_a_command_sees_the_files_written_before_it_in_the_step(self, root):
        results = await in_one_step(
            Workspace(root, shell="sandbox"),
            call("write_file", path="a", content="hi\n"),
            call("execute_command", command="cp a b && cat b"),
        )
        assert results[1].output == "hi\n[Exit code 0]"
        assert (root / "b").read_text() == "hi\n"

    async def test_it_cannot_read_a_file_outside(self, root, tmp_path):
        (tmp_path / "planted").write_text("SECRET")
        (root / "link").symlink_to(tmp_path / "planted")
        shown = await tools_of(root, shell="sandbox").execute_command(f"cat {tmp_path}/planted ../planted link")
        assert "SECRET" not in shown
        assert shown.count("No such file") == 3

    async def test_it_cannot_read_the_environment(self, root, monkeypatch):
        monkeypatch.setenv("PLANTED", "SECRET")
        shown = await tools_of(root, shell="sandbox").execute_command("env; cat /proc/[0-9]*/environ")
        assert "HOME=/tmp" in shown
        assert "SECRET" not in shown

    async def test_it_sees_only_its_own_processes(self, root):
        assert await tools_of(root, shell="sandbox").execute_command("cd /proc; echo [0-9]*") == "1 2\n[Exit code 0]"

    async def test_it_cannot_write_outside(self, root, tmp_path):
        (tmp_path / "planted").write_text("old")
        run = tools_of(root, shell="sandbox").execute_command
        await run(f"echo new > {tmp_path}/planted; echo new > ../made")
        assert (tmp_path / "planted").read_text() == "old"
        assert sorted(os.listdir(tmp_path)) == ["planted", "root"]
        assert await run("test -w /usr || test -w / || test -w /proc/sys") == "[Exit code 1]"
        assert "CapEff:\t0000000000000000" in await run("cat /proc/self/status")

    async def test_it_cannot_reach_a_loopback_server(self, root):
        with socket.create_server(("127.0.0.1", 0)) as server:
            command = f"echo hi > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
            assert "refused" in await tools_of(root, shell="sandbox").execute_command(command)
            assert select.select([server], [], [], 0)[0] == []
            assert await tools_of(root, shell="approve").execute_command(command) == "[Exit code 0]"

    async def test_a_child_in_a_new_session_ends_too(self, root, lifeline):
        await tools_of(root, shell="sandbox").execute_command("exec 3> lifeline; setsid -f sleep 200")
        await lifeline.assert_cut()

    async def test_read_only_and_readable_folders_can_only_be_read(self, root, tmp_path):
        (tmp_path / "data").mkdir()
        (tmp_path / "data/f").write_text("shared\n")
        run = tools_of(root, shell="sandbox", read_only=True, readable=tmp_path / "data").execute_command
        shown = await run("cat ../data/f; touch made ../data/made")
        assert shown.startswith("shared\n")
        assert shown.count("Read-only file system") == 2

    async def test_localhost_and_the_user_have_names(self, root):
        look_up = """python3 -c 'import socket; print(socket.gethostbyname("localhost"))'"""
        shown = await tools_of(root, shell="sandbox").execute_command(f"whoami; id -gn; {look_up}")
        assert shown.startswith("sandbox\nsandbox\n127.0.0.1")

    async def test_the_network_is_there_on_request(self, root):
        with socket.create_server(("127.0.0.1", 0)) as server:
            run = tools_of(root, shell=Bubblewrap(network=True)).execute_command
            assert await run(f"echo hi > /dev/tcp/localhost/{server.getsockname()[1]}") == "[Exit code 0]"

    async def test_the_next_command_reaches_the_runs_own_server_and_another_run_does_not(self, root):
        workspace = Workspace(root, shell="sandbox")
        connect = "echo > /dev/tcp/localhost/8123"

        async def from_another_run() -> str:
            return (await asyncio.create_task(in_one_step(workspace, call("execute_command", command=connect))))[
                0
            ].output

        script = [
            call("execute_command", command="python3 -m http.server -b 127.0.0.1 8123", background=True),
            call("execute_command", command=f"until ({connect}) 2>/dev/null; do sleep 0.05; done", timeout=60),
            call("from_another_run"),
            "done",
        ]
        agent = Agent(model=ScriptedModel(script), workspace=workspace, tools=[from_another_run])
        _, own, other = (await agent.generate("Go.")).tool_results
        assert own.output == "[Exit code 0]"
        assert "refused" in other.output

    async def test_memory_and_processes_are_limited(self, root):
        run = tools_of(root, shell=Bubblewrap(max_memory_bytes=64 * 2**20, max_processes=10)).execute_command
        hold = "python3 -c 'import time; b = b\"x\" * {} * 2**20; time.sleep({})'"
        assert await run(hold.format(30, 0.3)) == "[Exit code 0]"
        assert "MemoryError" in await run(hold.format(100, 0))
        assert "limit of memory" in await run(f"for _ in 1 2 3; do {hold.format(30, 60)} & done; wait")
        assert "limit of memory" in await run("head -c 80M /dev/zero > /tmp/big; sleep 60")
        assert await run("for _ in $(seq 9); do sleep 0.3 & done; wait") == "[Exit code 0]"
        assert "limit of processes" in await run("for _ in $(seq 20); do sleep 60 & done; wait")


async def test_a_command_gets_none_of_the_applications_secrets(root, shell, monkeypatch):
    monkeypatch.setenv("PLANTED_API_KEY", "SECRET")
    shown = await tools_of(root, shell=shell, env={"GIVEN": "yes"}).execute_command("env")
    assert "SECRET" not in shown
    assert "GIVEN=yes" in shown
    assert "PATH=" in shown


@pytest.mark.parametrize("escape", ["timeout 200 sh -c '{}' | tail", "setsid -f env -i sh -c '{}'; sleep 200"])
async def test_a_process_that_leaves_its_group_ends_too(root, shell, lifeline, escape):
    command = escape.format("exec 3> lifeline; echo >&3; sleep 200")
    running = asyncio.create_task(tools_of(root, shell=shell).execute_command(command))
    assert await lifeline.read() == b"\n"
    running.cancel()
    await asyncio.wait([running])
    assert os.read(lifeline.descriptor, 1) == b""


@pytest.mark.slow
async def test_a_command_ends_when_the_application_is_killed(root, shell, lifeline):
    program = "import asyncio, sys; from legato.workspace import Workspace\n"
    program += "tools = {tool.name: tool for tool in Workspace(sys.argv[1], shell=sys.argv[2]).tools}\n"
    program += "asyncio.run(tools['execute_command'](sys.argv[3]))"
    application = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, root, shell, f"{lifeline.CHILD} wait"
    )
    assert await lifeline.read() == b"\n"
    application.kill()
    await application.wait()
    await lifeline.assert_cut()


async def test_binary_output_is_kept_within_the_limit(root):
    tools = tools_of(root, shell="approve", max_file_bytes=2_000_000)
    tracemalloc.start()
    shown = await tools.execute_command("head -c 3000000 /dev/urandom")
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 3_000_000
    assert peak < 8_000_000
    assert await tools.read_file(re.search(r'path="(command-output:\w+)"', shown)[1], limit=1)


def with_id(name, **arguments):
    """A step that calls a tool with the id of the first background command."""

    def step(request):
        told = " ".join(each.text for message in request.messages for each in message.tool_results)
        return call(name, id=re.search(r'id="(\w+)"', told)[1], **arguments)

    return step


def unattended(root, shell):
    """The workspace's tools, with every approval given beforehand."""
    return [changed(tool, requires_approval=False) for tool in Workspace(root, shell=shell).tools]


async def test_a_background_command_can_be_read_and_stopped(root, shell, lifeline):
    server = f"{lifeline.CHILD} echo one; until [ -e go ]; do sleep 0.02; done; echo two; touch said; wait"
    script = [
        call("execute_command", command=server, background=True),
        call("execute_command", command="touch go; until [ -e said ]; do sleep 0.02; done"),
        with_id("read_command", wait=0.05),
        with_id("stop_command"),
        with_id("read_command"),
        "done",
    ]
    result = await Agent(model=ScriptedModel(script), tools=unattended(root, shell)).generate("Go.", max_steps=9)
    started, _, read, stopped, gone = [each.output for each in result.tool_results]
    assert re.sub(r"\[Still running.*", "", started) + re.sub(r"\[Still running.*", "", read) == "one\ntwo\n"
    assert stopped == "[Stopped]"
    assert "No command with the id" in gone
    await lifeline.assert_cut()


@pytest.mark.parametrize("ending", ["answer", "error", "pause"])
async def test_a_background_command_ends_with_its_run(root, shell, lifeline, ending):
    async def wait_for_it() -> None:
        assert await lifeline.read() == b"\n"

    last = {"answer": "done", "error": ModelError("down"), "pause": call("in_browser")}[ending]
    script = [call("execute_command", command=f"{lifeline.CHILD} wait", background=True), call("wait_for_it"), last]
    agent = Agent(model=ScriptedModel(script), tools=[*unattended(root, shell), wait_for_it, Tool(name="in_browser")])
    with pytest.raises(ModelError) if ending == "error" else nullcontext():
        await agent.generate("Go.")
    assert os.read(lifeline.descriptor, 1) == b""


async def test_with_approve_writes_nothing_changes_before_the_answer(root, shell):
    (root / "old").write_text("old")
    calls = [
        call("write_file", path="new", content="new"),
        call("edit_file", path="old", old_string="old", new_string="edited"),
        call("delete_file", path="old"),
        call("execute_command", command="rm old"),
        call("read_file", path="old"),
    ]
    agent = Agent(model=ScriptedModel([calls, "done"]), workspace=Workspace(root, approve_writes=True, shell=shell))
    paused = await agent.generate("Go.")
    assert (len(paused.pending_tool_calls), os.listdir(root)) == (4, ["old"])
    write, *others = [each.tool_call_id for each in paused.pending_tool_calls]
    await agent.resume({write: Approve(), **dict.fromkeys(others, Deny())}, state=paused.state)
    assert {path.name: path.read_text() for path in root.iterdir()} == {"old": "old", "new": "new"}
