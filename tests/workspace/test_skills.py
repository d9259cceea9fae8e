import pytest
from hypothesis import given
from hypothesis import strategies as st

from legato import Agent
from legato.errors import ConfigError, ToolError
from legato.testing import ScriptedModel, call
from legato.workspace.skills import skill_tools
from tests.workspace.calls import read_to_the_end


def make_skill(folder, front_matter=None, body="Do it well."):
    folder.mkdir(parents=True, exist_ok=True)
    front_matter = front_matter or f"name: {folder.name}\ndescription: About {folder.name}."
    (folder / "SKILL.md").write_bytes(f"---\n{front_matter}\n---\n{body}".encode())
    return folder


def listed(paths):
    return skill_tools(paths)[0].instructions.split("\n")[1:]


async def test_the_model_loads_a_skill_and_then_its_file(root):
    make_skill(root / "forms", body="\nSee notes/fields.md.\n\n---\nMore.\n")
    (root / "forms/notes").mkdir()
    (root / "forms/notes/fields.md").write_text("The fields.")
    model = ScriptedModel(
        [call("skill", name=" Forms"), call("skill_read", name="forms", path="notes/fields.md"), "ok"]
    )
    result = await Agent(model=model, tools=skill_tools(root)).generate("Fill in the form.")
    loaded, read = [each.output for each in result.tool_results]
    assert loaded.startswith("See notes/fields.md.\n\n---\nMore.\n")
    assert loaded.endswith("\nnotes/fields.md")
    assert read == "The fields."
    assert not result.warnings


def test_skills_are_found_in_folders_their_parents_and_links(root, tmp_path):
    make_skill(root / "a")
    make_skill(root / "a/examples/inner")
    make_skill(root / ".group/b")
    make_skill(root / "node_modules/other")
    (root / "c").symlink_to(make_skill(tmp_path / "c"))
    (root / "again").symlink_to(".")
    assert sorted(listed(f"{root}/")) == ["- a: About a.", "- b: About b.", "- c: About c."]
    assert listed([root / "a", str(root / "a/SKILL.md")]) == ["- a: About a."]
    assert all(tool.idempotent and not tool.warnings for tool in skill_tools([root, root / "a"]))
    assert skill_tools([]) == []


@pytest.mark.parametrize(
    "description",
    [
        ">-\n  Use for: PDFs,\n  always",
        "|\n  Use for: PDFs,\n  always\nmetadata:\n  version: 1.0\nallowed-tools: [Read, Grep]",
        '"Use for: PDFs, \\x61lways"  # a comment',
        "'Use for: PDFs,\r\n  always'\r\nlicense: !!python/name:os.system MIT",
    ],
)
def test_front_matter_is_yaml(root, description):
    [skill, _] = skill_tools(make_skill(root / "2048", f"name: 2048\ndescription: {description}"))
    assert skill.instructions.endswith("\n- 2048: Use for: PDFs, always")
    assert skill.warnings == ()


def test_a_file_saved_on_windows_loads(root):
    (root / "skill.md").write_bytes(b"\xef\xbb\xbf---\r\nname: root\r\ndescription: Hi.\r\n--- \r\nBody\r\n")
    assert skill_tools(root)[0]("root") == "Body"


@pytest.mark.parametrize(
    ("front_matter", "line", "flaw"),
    [
        (f"name: pdf\ndescription: {'x' * 1025}", f"pdf: {'x' * 1025}", "limit is 1024"),
        (f"name: {'n' * 65}\ndescription: d", f"{'n' * 65}: d", "limit is 64"),
        (f"name: pdf\ndescription: d\ncompatibility: {'x' * 501}", "pdf: d", "limit is 500"),
        ("name: PDF Tools\ndescription: d", "PDF Tools: d", "lower-case"),
        ("name: other\ndescription: d", "other: d", "differs"),
        ("description: d", "pdf: d", "no name"),
        ('name: pdf\ndescription: Use for: "PDFs"\n  and more', 'pdf: Use for: "PDFs" and more', "line 3"),
        ("name: pdf\ndescription: d\nargument-hint: [file] [format]", "pdf: d", "line 4"),
    ],
    ids=range(8),
)
def test_a_flawed_skill_loads_with_a_warning(root, front_matter, line, flaw):
    [skill, _] = skill_tools(make_skill(root / "pdf", front_matter))
    assert skill.instructions.endswith(f"\n- {line}")
    [warning] = skill.warnings
    assert str(root / "pdf") in warning
    assert flaw in warning


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# Title", "does not start"),
        (b"---\nname: bad\n", "no closing"),
        (b"---\n---\n", "must have the fields"),
        (b"---\nname: bad\n---\n", "no description"),
        (b"---\nname: bad\ndescription: [a, b]\n---\n", "must be text"),
        (b"---\nname: [bad\ndescription: d\n---\n", "not valid YAML on line 3"),
        (b'---\nname: bad\ndescription: "open\n---\n', "not valid YAML"),
        (b'---\nname: bad\ndescription: "\\UFFFFFFFF"\n---\n', "not valid YAML"),
        (b"---\nname: bad\ndescription:\n " + b"- " * 2000 + b"\n---\n", "not valid YAML"),
        (b"---\n" + b"a: b\n" * 20_000 + b"---\n", "longer than"),
        (b"---\nname: caf\xe9\n---\n", "not UTF-8"),
    ],
    ids=range(11),
)
def test_a_broken_skill_is_named(root, content, cause):
    make_skill(root / "good")
    (make_skill(root / "bad") / "SKILL.md").write_bytes(content)
    [warning] = skill_tools(root)[0].warnings
    assert f"{root}/bad/SKILL.md was not loaded" in warning
    assert cause in warning
    assert listed(root) == ["- good: About good."]
    with pytest.raises(ConfigError, match=f"bad/SKILL.md.*{cause}"):
        skill_tools(root / "bad")


def test_of_two_skills_with_one_name_the_first_is_kept(root):
    [skill, _] = skill_tools([make_skill(root / "mine/pdf", body="Mine."), make_skill(root / "theirs/pdf")])
    assert skill("pdf") == "Mine."
    assert "theirs/pdf/SKILL.md was not loaded" in skill.warnings[0]


def test_a_folder_without_skills_is_refused(root):
    for paths, cause in ((root, "no SKILL.md"), (root / "absent", "does not exist"), ([3], "must be a path")):
        with pytest.raises(ConfigError, match=cause):
            skill_tools(paths)


def test_a_skill_reads_only_its_own_files(root):
    make_skill(root / "a")
    make_skill(root / "b")
    (root / "a/link").symlink_to("../b")
    skill, skill_read = skill_tools(root)
    for path in ("../b/SKILL.md", str(root / "b/SKILL.md"), "link/SKILL.md", "link"):
        with pytest.raises(ToolError, match="outside"):
            skill_read("a", path)
    with pytest.raises(ToolError, match="The skills are: a, b"):
        skill("../b")


async def test_long_instructions_are_cut_and_can_be_read_on(root):
    body = "".join(f"Rule {n}.\n" for n in range(15_000))
    skill, skill_read = skill_tools(make_skill(root, body=body))

    async def read(**position):
        return skill_read("root", "SKILL.md", **position) if position else skill("root")

    assert "[Cut after" in skill("root")
    assert await read_to_the_end(read) == body


def test_any_front_matter_loads_or_is_refused_clearly(root):
    words = ["name: ", "description: ", "\n", "\r\n", "---", "  ", "a", "é", "&a ", "*a", "!!int ", "? ", "<<: ", "\\U"]
    pieces = st.sampled_from([*words, *"[]{}:'\"|>#%\t\x07\x85"])

    @given(st.lists(pieces, max_size=30).map("".join))
    def check(noise):
        make_skill(root, f"description: d\n{noise}")
        try:
            outcome = skill_tools(root)[0].instructions
        except ConfigError as error:
            outcome = str(error)
        assert outcome.count("\n- ") == 1 or "SKILL.md was not loaded" in outcome

    check()
