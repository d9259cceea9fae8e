import asyncio
import subprocess
from functools import partial

import pytest

from legato.errors import ToolError
from tests.workspace.calls import read_to_the_end, tools_of

ENDLESS = "(a+)+$"


async def test_matches_are_listed_by_file_and_line(root):
    tools = tools_of(root)
    await tools.write_file("src/a.py", "one\r\nTwo\r\n")
    await tools.write_file("b.txt", "two\n")
    await tools.write_file("node_modules/c.js", "two\n")
    assert await tools.grep("^two$") == "b.txt:1:two"
    assert await tools.grep("^$") == "No matches."
    for glob in ("*.py", "**/*.py", "src/**/*.py", "a.py", "./src/*", "**/a.py"):
        assert await tools.grep("two$", glob=glob, ignore_case=True) == "src/a.py:2:Two"
    assert (await tools.grep("two", glob="*.{py,txt}")).startswith("No file matches the glob")
    assert await tools.grep("two", path="node_modules") == "node_modules/c.js:1:two"


async def test_files_that_were_not_searched_are_counted(root):
    (root / "binary").write_bytes(b"two\0")
    tools = tools_of(root)
    assert await tools.grep("two") == "No matches.\n[Not searched, because binary, too large or unreadable: 1.]"
    with pytest.raises(ToolError, match="binary file"):
        await tools.grep("two", path="binary")


async def test_many_matches_come_in_pages_and_a_long_line_is_cut_around_its_match(root):
    (root / "f").write_text("hit\n" * 30)
    (root / "long").write_text("x" * 5000 + "needle" + "x" * 5000)
    tools = tools_of(root, max_output_chars=100)
    assert (await read_to_the_end(partial(tools.grep, "hit"))).split() == [f"f:{n}:hit" for n in range(1, 31)]
    found = await tools.grep("needle")
    assert "needle" in found
    assert found.endswith("[Cut to columns 4901 to 5300 of 10006.]")


@pytest.mark.parametrize("pattern", ["(", "a{99999999999999999999}", "(" * 5000, "[[:alpha:]]"], ids=range(4))
async def test_a_bad_pattern_is_explained(root, pattern):
    with pytest.raises(ToolError, match="not a valid Python regular expression"):
        await tools_of(root).grep(pattern)


async def test_an_endless_match_stops_at_the_time_limit(root):
    (root / "f").write_text("a" * 100 + "!")
    with pytest.raises(ToolError, match=r"time limit of 0\.2 s"):
        await tools_of(root, grep_timeout=0.2).grep(ENDLESS)


async def test_an_endless_match_blocks_nothing_and_ends_when_cancelled(root, monkeypatch):
    started = asyncio.Queue()

    class Watched(subprocess.Popen):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            started.put_nowait(self)

    monkeypatch.setattr(subprocess, "Popen", Watched)
    (root / "f").write_text("a" * 100 + "!")
    tools = tools_of(root, grep_timeout=1000)
    search = asyncio.create_task(tools.grep(ENDLESS))
    process = await started.get()
    assert await tools.list_files() == "f"
    search.cancel()
    await asyncio.wait([search])
    assert search.cancelled()
    assert process.returncode == -9
