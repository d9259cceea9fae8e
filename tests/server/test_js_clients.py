"""The real @mastra/client-js and ai packages, at the versions in js/package.json."""

import shutil
import subprocess

import pytest

from tests.support import ROOT, missing
from tests.support.provider import calling
from tests.support.serving import serving, shop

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


@pytest.mark.parametrize(
    ("scenario", "agent"), [(s, a) for s in SCRIPTS for a in ("shop", "plain") if (s, a) != ("threads", "plain")]
)
def test_a_real_client(scenario, agent, provider, tmp_path):
    if not shutil.which("node") or not (FOLDER / "node_modules").is_dir():
        missing("Node.js, and `npm install` in tests/js")
    provider.script(*SCRIPTS[scenario])
    app, refunds = shop(provider, tmp_path)
    with serving(app) as served:
        done = subprocess.run(
            ["node", "clients.mjs", served.url, scenario, agent], cwd=FOLDER, capture_output=True, text=True, timeout=90
        )
    assert done.returncode == 0, done.stderr[-1500:]
    assert (provider.replies, refunds) == ([], [5] * ("pproval" in scenario))
    if scenario == "clientTools":
        for turn, body in enumerate(provider.requests[1::2], 1):
            results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
            assert results[-2:] == ['{"celsius":21}', "warm red"]
            assert len(results) <= 2 * turn
