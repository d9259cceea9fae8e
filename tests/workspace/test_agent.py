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


async def test_each_user_has_a_workspace_and_skills_of_their_own(tmp_path):
    async def skills(context):
        return tmp_path / context["user"] / "skills"

    def workspace(context):
        return Workspace(tmp_path / context["user"])

    model = ScriptedModel([[call("skill", name="forms"), call("read_file", path="name")], "done"] * 2)
    agent = Agent(model=model, workspace=workspace, skills=skills)
    for user in ("ada", "bo"):
        make_skill(tmp_path / user / "skills/forms", body=f"For {user}.")
        (tmp_path / user / "name").write_text(user)
        result = await agent.generate("Go.", request_context={"user": user})
        assert [each.output for each in result.tool_results] == [f"For {user}.", user]


async def test_a_function_may_give_no_workspace_and_no_skills():
    model = ScriptedModel(["done"])
    await Agent(model=model, workspace=lambda _: None, skills=lambda _: None).generate("Go.")
    assert not model.requests[0].tools


async def test_a_skill_that_is_only_for_people_is_left_out(tmp_path):
    make_skill(tmp_path / "forms")
    make_skill(tmp_path / "deploy", "name: deploy\ndescription: Ship it.\ndisable-model-invocation: true")
    result = await Agent(model=ScriptedModel([call("skill", name="deploy"), "done"]), skills=tmp_path).generate("Go.")
    assert result.tool_results[0].is_error
    assert "disable-model-invocation" in result.warnings[0]
