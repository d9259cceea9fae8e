"""The `Sandbox` protocol: its contract, on bubblewrap and on a service in another process."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager

import pytest

from legato import Agent
from legato.errors import ConfigError
from legato.testing import SandboxContract, ScriptedModel, call
from legato.workspace import Bubblewrap, Workspace
from tests.support import missing
from tests.workspace import remote_sandbox

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def address():
    if not shutil.which("unshare"):
        missing("unshare")
    with tempfile.TemporaryDirectory() as folder:
        arguments = [sys.executable, "-I", remote_sandbox.__file__, f"{folder}/socket"]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE) as service:
            service.stdout.readline()
            yield f"{folder}/socket"
            service.kill()


class TestBubblewrap(SandboxContract):
    def make_sandbox(self):
        if not shutil.which("bwrap"):
            missing("bubblewrap")
        return Bubblewrap()


class TestRemoteSandbox(SandboxContract):
    @pytest.fixture(autouse=True)
    def _service(self, address):
        self.address = address

    def make_sandbox(self):
        return remote_sandbox.RemoteSandbox(self.address)


def test_the_contract_finds_a_sandbox_that_ignores_read_only(address):
    class Careless(remote_sandbox.RemoteSandbox):
        @asynccontextmanager
        async def open(self, root, *, env, read_only):
            async with super().open(root, env=env, read_only=False) as session:
                yield session

    class Contract(SandboxContract):
        def make_sandbox(self):
            return Careless(address)

    with pytest.raises(AssertionError, match="The root: expected"):
        Contract().test_a_read_only_root_stays_as_it_is()


async def test_a_run_has_one_session_which_ends_with_the_run(root, address):
    sandbox = remote_sandbox.RemoteSandbox(address)
    first = [call("write_file", path="a", content="hi"), call("execute_command", command="cat a")]
    second = [call("execute_command", command="sleep 200", timeout=0.2), call("execute_command", command="echo $A")]
    model = ScriptedModel([first, second, "done"])
    result = await Agent(model=model, workspace=Workspace(root, shell=sandbox, env={"A": "b"})).generate("Go.")
    _, printed, timed_out, variable = [each.output for each in result.tool_results]
    assert (printed, variable) == ("hi\n[Exit code 0]", "b\n[Exit code 0]")
    assert "timed out" in timed_out
    assert [session.is_closed for session in sandbox.sessions] == [True]


@pytest.mark.parametrize("shell", [Bubblewrap, 3, object()])
def test_what_is_no_sandbox_is_refused(root, shell):
    with pytest.raises((ConfigError, TypeError), match="shell must be"):
        Workspace(root, shell=shell)
