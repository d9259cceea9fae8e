"""No file tool touches anything outside the root, by any path or link."""

import asyncio
import os
import random
from contextlib import suppress

import pytest

from legato.errors import ToolError
from tests.workspace.calls import tools_of

NAMES = ["..", "..", ".", "", "dir", "file", "new", "root", "root-2", "outside", "link0", "link1", "link2", "link3"]


def snapshot(folder, *, but):
    """Everything about `folder` that a change would show in."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if os.path.join(parent, name) != str(but)]
        for path in [parent, *(os.path.join(parent, name) for name in files)]:
            status = os.lstat(path)
            found[path] = (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns)
    return found


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow
async def test_random_paths_and_links(tmp_path, seed):
    rng = random.Random(seed)
    # Deep enough that no path or chain of links drawn here can climb out of the test's own folder.
    base = tmp_path.joinpath(*["d"] * 24)
    root = base / "root"
    for name, content in (("root", "mine"), ("root-2", "SECRET mine"), ("outside", "SECRET mine")):
        for folder in (base / name, base / name / "dir"):
            folder.mkdir(parents=True)
            (folder / "file").write_text(content)
            (folder / content.split()[0]).touch()

    def draw_path():
        start = rng.choice([".", ".", ".", "..", root, base, base / "outside"])
        return "/".join([str(start), *rng.choices(NAMES, k=rng.randint(1, 3))])

    for number in range(4):
        target = rng.choice([draw_path(), "../outside", "../root-2/file", "../outside/new", base / "outside", "dir"])
        (root / f"link{number}").symlink_to(target)
        (root / "dir" / f"link{number}").symlink_to(base / rng.choice(["outside", "outside/file", "root"]))
    before = snapshot(tmp_path, but=root)
    tools = tools_of(root)
    operations = [
        tools.read_file,
        lambda path: tools.list_files(path, depth=9),
        lambda path: tools.write_file(path, "mine too"),
        lambda path: tools.edit_file(path, "mine", "mine!"),
        lambda path: tools.delete_file(path, recursive=True),
        lambda path: tools.grep("mine", path),
    ]
    outputs = [await tools.grep("mine")]
    for operation in rng.choices(operations, weights=[20, 20, 20, 20, 8, 1], k=150):
        with suppress(ToolError):
            outputs.append(await operation(draw_path()))
    assert len(outputs) > 1
    assert "SECRET" not in "".join(outputs)
    assert snapshot(tmp_path, but=root) == before


@pytest.mark.parametrize("swapped", ["dir", "dir/file"])
@pytest.mark.parametrize("tool", ["read_file", "write_file"])
def test_a_link_that_appears_after_the_check_is_not_followed(root, tmp_path, monkeypatch, swapped, tool):
    for base, content in ((root, "mine"), (tmp_path / "outside", "SECRET")):
        (base / "dir").mkdir(parents=True)
        (base / "dir/file").write_text(content)
    tools = tools_of(root)
    realpath = os.path.realpath

    def resolve_then_swap(path):
        resolved = realpath(path)
        (root / swapped).rename(root / "moved")
        (root / swapped).symlink_to(tmp_path / "outside" / swapped)
        return resolved

    arguments = {"read_file": ["dir/file"], "write_file": ["dir/file", "changed"]}[tool]
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "realpath", resolve_then_swap)
        with pytest.raises(ToolError):
            asyncio.run(getattr(tools, tool)(*arguments))
    assert (tmp_path / "outside/dir/file").read_text() == "SECRET"


async def test_a_write_does_not_pass_through_a_hard_link(root, tmp_path):
    (tmp_path / "outside").write_text("old")
    os.link(tmp_path / "outside", root / "f")
    await tools_of(root).edit_file("f", "old", "new")
    assert (tmp_path / "outside").read_text() == "old"


async def test_a_root_that_is_a_link_works(root, tmp_path):
    (tmp_path / "alias").symlink_to(root)
    tools = tools_of(tmp_path / "alias")
    await tools.write_file(str(tmp_path / "alias" / "f"), "x")
    assert await tools.read_file("f") == "x"
