"""An MCP server's question, in an evaluation."""

import sys

from legato import Agent
from legato.evals import evaluate
from legato.scorers import checks
from legato.testing import ScriptedModel, call
from legato.tools.mcp import MCPToolset
from tests.support import ROOT


async def test_deny_declines_a_form_that_asks_for_more_than_yes_or_no():
    model = ScriptedModel([call("book", guest="Ada"), lambda request: request.messages[-1].tool_results[0].text])
    async with MCPToolset(sys.executable, [ROOT / "tests/tools/asking_mcp_server.py"]) as tools:
        agent = Agent(model=model, tools=tools)
        evaluation = await evaluate(agent, ["Book."], scorers=checks.includes("decline"), on_approval="deny")
    evaluation.assert_passed()
