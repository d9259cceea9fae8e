import asyncio
import base64
import os
import stat
import threading
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from legato.errors import ConfigError, ToolError
from legato.testing import call
from legato.workspace import Workspace
from tests.workspace.calls import in_one_step, read_to_the_end, tools_of

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def test_only_the_tools_that_read_are_idempotent_and_kept_when_read_only(root):
    tools = Workspace(root).tools
    readers = ["list_files", "read_file", "grep"]
    assert [tool.name for tool in tools] == [*readers, "write_file", "edit_file", "delete_file"]
    assert [tool.name for tool in tools if tool.idempotent] == readers
    assert [tool.name for tool in Workspace(f"{root}/", read_only=True).tools] == readers


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"root": "no/such/folder"}, "does not exist"),
        ({"root": __file__}, "not a folder"),
        ({"root": ""}, "empty string"),
        ({"root": None}, "must be a path"),
        ({"shell": True}, 'Use shell="sandbox"'),
        ({"shell": "sandbx"}, "Did you mean 'sandbox'"),
        ({"shell": "approve", "read_only": True}, "may write"),
        ({"shell": "approve", "env": {"PORT": 80}}, "must be a string"),
        ({"shell": "approve", "env": {"A=B": "c"}}, "cannot be set"),
        ({"env": {"A": "b"}}, "needs shell"),
        ({"readable": "."}, "needs shell"),
        ({"read_only": "false"}, "True or False"),
        ({"command_timeout": 0}, "command_timeout"),
    ],
)
def test_bad_options_are_refused(root, options, cause):
    with pytest.raises(ConfigError, match=cause):
        Workspace(**{"root": root, **options})


async def test_a_folders_name_does_not_become_a_file(root):
    [result] = await in_one_step(Workspace(root), call("write_file", path="drafts/", content=""))
    assert ("names a folder" in result.text, (root / "drafts").exists()) == (True, False)


async def test_calls_of_one_step_take_effect_in_order(root):
    results = await in_one_step(
        Workspace(root),
        call("write_file", path="new/notes.txt", content="0\n"),
        *[call("edit_file", path="new/notes.txt", old_string=f"{n}\n", new_string=f"{n + 1}\n") for n in range(20)],
        call("read_file", path="new/notes.txt"),
        call("grep", pattern="20"),
    )
    assert [result.output for result in results[-2:]] == ["20\n", "new/notes.txt:1:20"]
    assert not any(result.is_error for result in results)


def test_edits_from_several_threads_and_workspaces_are_all_kept(root):
    (root / "f").write_text("".join(f"<{n}>" for n in range(16)))
    edits = [tools_of(root).edit_file("f", f"<{n}>", f"[{n}]") for n in range(16)]
    threads = [threading.Thread(target=asyncio.run, args=[edit]) for edit in edits]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (root / "f").read_text() == "".join(f"[{n}]" for n in range(16))


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"),
        ("a\r\nb\r\n", "a\r\nb", "x\r\ny", "x\r\ny\r\n"),
        ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\nb\r\nc\n", "b", "b\nB", "a\nb\r\nB\r\nc\n"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("a\r\nb\r\n", "a\r", "x\r", "x\r\nb\r\n"),
        ("a\rb\r", "b", "c", "a\rc\r"),
        ("\ufeffé = 1", "1", r"\1", "\ufeffé = \\1"),
    ],
)
async def test_an_edit_keeps_line_endings(root, before, old, new, after):
    (root / "f").write_bytes(before.encode())
    await tools_of(root).edit_file("f", old, new)
    assert (root / "f").read_bytes() == after.encode()


async def test_an_edit_keeps_the_mode_and_goes_through_a_link(root):
    (root / "run.sh").write_text("echo a")
    (root / "run.sh").chmod(0o751)
    (root / "link").symlink_to("run.sh")
    await tools_of(root).edit_file("link", "echo a", "echo b")
    assert (root / "link").is_symlink()
    assert (root / "run.sh").read_text() == "echo b"
    assert stat.S_IMODE((root / "run.sh").stat().st_mode) == 0o751


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x", "", "not found"),
        ("b", "", "lines 2 and 3"),
        ("aa", "", "more than once"),
        ("", "x", "empty"),
        ("aaa", "\ud800", "UTF-8"),
        ("aaa", "a" * 100, "too large"),
    ],
)
async def test_a_refused_edit_changes_nothing(root, old, new, cause):
    (root / "f").write_text("aaa\nb\nb\n")
    with pytest.raises(ToolError, match=cause):
        await tools_of(root, max_file_bytes=50).edit_file("f", old, new)
    assert (root / "f").read_text() == "aaa\nb\nb\n"


async def test_a_full_disk_leaves_the_old_file_and_no_draft(root, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    (root / "f").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(ToolError, match="No space"):
        await tools_of(root).edit_file("f", "old", "new")
    assert {path.name: path.read_text() for path in root.iterdir()} == {"f": "old"}


async def test_a_cancelled_write_is_finished_or_never_started(root, monkeypatch):
    started, proceed = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: (started.set(), proceed.wait()))
    tools = tools_of(root)
    running = asyncio.create_task(tools.write_file("first", "1"))
    queued = asyncio.create_task(tools.write_file("second", "2"))
    await asyncio.to_thread(started.wait)
    running.cancel()
    queued.cancel()
    await asyncio.wait([queued])
    assert not running.done()
    proceed.set()
    await asyncio.wait([running])
    assert running.cancelled()
    assert os.listdir(root) == ["first"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent", "does not exist"),
        ("binary", "binary"),
        ("latin", "not UTF-8"),
        ("huge", "too large"),
        ("huge.png", "too large"),
        ("pipe", "not a regular file"),
        (".", "folder|directory"),
        ("loop", "symbolic links|usable"),
        ("binary/x", "Not a directory"),
        ("a\0b", "usable"),
        ("a/" * 3000, "at most"),
        ("~/notes", "outside"),
        ("command-output:0", "no longer kept"),
    ],
    ids=lambda value: ascii(value[:12]),
)
async def test_what_cannot_be_read_is_explained_to_the_model(root, path, cause):
    (root / "binary").write_bytes(b"a\0b")
    (root / "latin").write_bytes(b"caf\xe9")
    for name, size in (("huge", 2**32), ("huge.png", 4_000_000)):
        (root / name).write_bytes(PNG)
        os.truncate(root / name, size)
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    with pytest.raises(ToolError, match=cause):
        await tools_of(root).read_file(path)


async def test_an_image_reaches_the_model_as_a_file(root):
    (root / "chart.dat").write_bytes(PNG)
    [result] = await in_one_step(Workspace(root), call("read_file", path="chart.dat"))
    [image] = result.files
    assert (image.media_type, base64.b64decode(image.data)) == ("image/png", PNG)


def test_following_the_notes_reads_any_text_whole(root):
    read = partial(tools_of(root, max_output_chars=100).read_file, "f")
    pieces = st.sampled_from(["\n", "\r\n", "\f", "é\u2028", "x" * 99, "y" * 100, "z" * 250])

    @given(st.lists(pieces, min_size=1).map("".join))
    def check(text):
        (root / "f").write_bytes(text.encode())
        assert len(asyncio.run(read())) < 200
        assert asyncio.run(read_to_the_end(read)) == text

    check()


async def test_a_range_of_lines(root):
    (root / "f").write_text("a\nb\nc\n")
    tools = tools_of(root)
    page = await tools.read_file("f", offset=2, limit=1)
    assert page == "b\n[Cut after line 2 of 3. To read on, call read_file with offset=3.]"
    with pytest.raises(ToolError, match="last line is 3"):
        await tools.read_file("f", offset=4)
    with pytest.raises(ToolError, match="limit must be at least 1"):
        await tools.read_file("f", limit=0)


async def test_listing(root):
    tools = tools_of(root, max_output_chars=100)
    for path in ("src/deep/a.py", ".git/HEAD", ".env"):
        await tools.write_file(path, "x")
    (root / "up").symlink_to("..")
    assert (await tools.list_files()).split("\n") == [".env", ".git/", "src/", "src/deep/", "up (link)"]
    assert await tools.list_files(".git/") == ".git/HEAD"
    assert await tools.list_files(str(root / "src")) == "src/deep/\nsrc/deep/a.py"
    names = [f"src/deep/b{n:02}" for n in range(40)]
    for name in names:
        (root / name).touch()
    assert (await read_to_the_end(partial(tools.list_files, "src/deep"))).split("\n") == ["src/deep/a.py", *names]


async def test_deleting(root):
    tools = tools_of(root)
    await tools.write_file("folder/f", "x")
    (root / "link").symlink_to("folder/f")
    await tools.delete_file("link")
    assert (root / "folder/f").exists()
    with pytest.raises(ToolError, match="not empty"):
        await tools.delete_file("folder")
    with pytest.raises(ToolError, match="root folder"):
        await tools.delete_file("folder/..", recursive=True)
    await tools.delete_file("folder/", recursive=True)
    assert os.listdir(root) == []
