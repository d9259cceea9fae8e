"""The real @mastra/client-js, ai and @ag-ui/client packages, at the versions in js/package.json."""

import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from legato import Memory
from legato.runlog import RunLog
from legato.server import create_app
from tests.support import ROOT, missing
from tests.support.provider import calling
from tests.support.serving import BIG_ID, serving, shop, team
from tests.support.wire import SIGNATURE

pytestmark = pytest.mark.slow
FOLDER = ROOT / "tests" / "js"
WEATHER = [calling(("weather", {"city": "Oslo"})), "It is mild."]
REFUND = [calling(("refund", {"order": "A1", "amount": 5}), reasoning="Hm."), "Done."]
SCRIPTS = {
    "generate": [*WEATHER * 2, '{"n": 1}', '{"n": 1}'],
    "streams": WEATHER * 2,
    "clientTools": [calling(("weather", {"city": "Oslo"}), ("pick", {"hint": "warm"})), "Red."] * 4,
    "approvals": REFUND * 2,
    "threads": WEATHER,
    "uiApproval": REFUND * 2,
}


def run_node(*arguments):
    if not shutil.which("node") or not (FOLDER / "node_modules" / "@ag-ui").is_dir():
        missing("Node.js, and `npm install` in tests/js")
    done = subprocess.run(["node", *arguments], cwd=FOLDER, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr[-1500:]


def converse(app, scenario, agent):
    with serving(app) as served:
        run_node("clients.mjs", served.url, scenario, agent)


@pytest.mark.parametrize(
    ("scenario", "agent"), [(s, a) for s in SCRIPTS for a in ("shop", "plain") if (s, a) != ("threads", "plain")]
)
def test_a_real_client(scenario, agent, provider, tmp_path):
    provider.script(*SCRIPTS[scenario])
    app, refunds = shop(provider, tmp_path)
    converse(app, scenario, agent)
    assert (provider.replies, refunds) == ([], [5] * ("pproval" in scenario))
    if scenario == "clientTools":
        for turn, body in enumerate(provider.requests[1::2], 1):
            results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
            assert results[-2:] == ['{"celsius":21}', "warm red"]
            assert len(results) <= 2 * turn


@pytest.mark.parametrize("agent", ["shop", "plain"])
@pytest.mark.parametrize("scenario", ["clientTools", "uiAgain", "aguiAgain"])
def test_an_end_users_client_is_believed(scenario, agent, provider, tmp_path):
    failed = ("weather", {"town": 1.0})
    again = [calling(("weather", {"city": "Oslo"}), failed, ("refund", {"order": "A1", "amount": 5})), "No.", "Bye."]
    provider.script(*SCRIPTS.get(scenario, again))
    converse(shop(provider, tmp_path, authenticate=lambda _: "ada")[0], scenario, agent)
    assert provider.replies == []
    for body in provider.requests[1::2] if scenario == "clientTools" else provider.requests[1:]:
        assert '{"celsius":21}' in [message["content"] for message in body["messages"] if message["role"] == "tool"]
        assert "only my word" not in str(body)


def test_an_ag_ui_client_edits_its_thread(provider, tmp_path):
    provider.script("a1", "a2", "a3", "a4", calling(("pick", {"hint": "warm"})), "a5")
    converse(shop(provider, tmp_path, authenticate=lambda _: "ada")[0], "aguiEdits", "shop")
    prompts = [[each["content"] for each in body["messages"] if each["role"] != "system"] for body in provider.requests]
    assert prompts[:4] == [["one"], ["one", "a1", "two", "three"], ["one", "a1", "TWO"], ["one"]]
    assert [text for text in prompts[5] if text] == ["one", "a4", "pick", "warm red", "thanks"]


def test_mastras_client_saves_and_lists_scores(provider, tmp_path):
    provider.script("Hello.")
    converse(shop(provider, tmp_path, run_log=RunLog("sqlite://"))[0], "scores", "shop")


def test_the_rest_of_mastras_client(provider, tmp_path):
    provider.script(*WEATHER, *REFUND)
    app, refunds = shop(provider, tmp_path)
    converse(app, "mastraExtras", "shop")
    assert ([tool["function"]["name"] for tool in provider.requests[0]["tools"]], refunds) == (["weather"], [5])


@pytest.mark.parametrize("agent", ["shop", "plain"])
@pytest.mark.parametrize("scenario", ["mastraTeam", "uiTeam", "aguiTeam"])
def test_a_conversation_with_a_team(scenario, agent, provider):
    provider.script(
        calling(("c1", "search", {}), ("c2", "pick", {"hint": "warm"}), reasoning="Hm."),
        calling(("c3", "agent-clerk", {"prompt": "Refund it."})),
        calling(("c4", "refund", {"order": BIG_ID, "amount": 5})),
        "Refunded.",
        calling(("c5", "transfer_to_billing", {})),
        "All done.",
        "Welcome.",
    )
    memory = Memory("sqlite://", last_messages=50) if agent == "shop" else None
    desk, refunds = team(provider.model("anthropic/claude-sonnet-4-6"), name=agent, memory=memory)
    end_users = {"authenticate": lambda _: "ada", "allow_instructions": True, "allow_edited_arguments": True}
    converse(create_app(desk, **end_users), scenario, agent)
    assert "only my word" not in provider.sent(1)
    assert refunds == [(BIG_ID, 3)]
    for prompt in (provider.sent(1), provider.sent(-1)):
        assert [text in prompt for text in ("warm red", "one page", "long text")] == [True, True, False]
        # Without a thread, Mastra's client builds the message anew, and has no place for a signature of reasoning.
        assert SIGNATURE in prompt or (scenario, agent) == ("mastraTeam", "plain")
    assert '"c3:c4"' not in provider.sent(-1).replace("c3_c4", "c3:c4")
    provider.replies.clear()


TWO_SERVERS = """
from legato import Agent, Memory, get_model, tool
from legato.server import create_app

@tool(requires_approval=True)
def pay() -> str:
    with open("paid", "a") as file:
        file.write("x")
    return "paid"

model = get_model("openai-chat/gpt-4o-mini", base_url={provider!r}, api_key="sk-test-secret-key")
agent = Agent(name="desk", model=model, tools=[pay], memory=Memory({url!r}))
app = create_app(agent, authenticate=lambda request: "ada")
"""


def test_the_clients_go_on_with_a_run_on_a_second_server(provider, postgres, tmp_path):
    def reply(body):
        said = body["messages"][-1]["content"]
        words = {"text": " ".join(f"w{number}" for number in range(40)), "gap": 0.05}
        return {"talk": words, "pay": calling(("pay", {})), "paid": "Paid."}.get(said, f"Heard: {said}")

    provider.otherwise = reply
    (tmp_path / "app.py").write_text(TWO_SERVERS.format(provider=provider.url, url=postgres.new_database()))
    with ExitStack() as stack:
        urls = []
        for _ in range(2):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            command = [sys.executable, "-m", "uvicorn", "app:app", "--fd", str(listener.fileno()), "--log-level=error"]
            server = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()]))
            stack.callback(server.kill)
            urls.append(f"http://127.0.0.1:{listener.getsockname()[1]}")
        run_node("two_servers.mjs", *urls)
    assert (tmp_path / "paid").read_text() == "xx"
