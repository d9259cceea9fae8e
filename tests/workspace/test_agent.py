"""`Agent(workspace=, skills=)`."""

from legato import Agent
from legato.testing import ScriptedModel, call
from legato.workspace import Workspace
from tests.workspace.test_skills import make_skill


async def test_the_prompt_has_the_rules_and_the_skills_once_and_the_result_has_the_warnings(root, tmp_path):
    (root / "notes").write_text("Some notes.")
    make_skill(tmp_path / "skills/forms", body="The body.")
    make_skill(tmp_path / "skills/broken", "name: [")
    model = ScriptedModel([[call("skill", name="forms"), call("read_file", path="notes")], "done"])
    agent = Agent(model=model, instructions="Be brief.", workspace=Workspace(root), skills=tmp_path / "skills")
    result = await agent.generate("Go.")
    prompt = "\n".join(message.text for message in model.requests[0].messages)
    assert [prompt.count(text) for text in ("Be brief.", str(root), "forms: About forms.", "The body.")] == [1, 1, 1, 0]
    assert [each.output for each in result.tool_results] == ["The body.", "Some notes."]
    [warning] = result.warnings
    assert "broken/SKILL.md was not loaded" in warning
