import asyncio
import os
import sys
import zlib
from pathlib import Path

import pytest

from legato.errors import DocumentError
from tests.knowledge.reading.conftest import pdf

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits memory, and looks at /proc")
SLOW_TO_READ = b"- > - item\n" * 3_000_000


def reading_processes():
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_child = f"PPid:\t{os.getpid()}\n" in (process / "status").read_text()
            if is_child and b"reading.child" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:  # It has ended meanwhile.
            pass
    return found


async def test_a_file_that_unpacks_hugely_is_refused_and_the_next_is_read(open_docs):
    docs = open_docs("sqlite:///:memory:", read_memory=100 * 2**20)
    content = zlib.compress(b"BT /F 9 Tf (a) Tj ET " * 2_000_000, 1)
    with pytest.raises(DocumentError, match=r"big\.pdf .*too much memory"):
        await docs.add_file(pdf(content, stream="/Filter/FlateDecode"), name="big.pdf")
    assert (await docs.add_file(b"Small.", name="small.txt")).passages == 1


async def test_a_file_that_takes_too_long_is_refused(open_docs):
    docs = open_docs("sqlite:///:memory:", read_timeout=0.3)
    with pytest.raises(DocumentError, match=r"slow\.md takes too long to read: read_timeout is 0\.3 seconds"):
        await docs.add_file(SLOW_TO_READ, name="slow.md")
    assert reading_processes() == []


async def test_a_cancel_ends_the_reading(local_docs):
    tasks = [asyncio.create_task(local_docs.add_file(SLOW_TO_READ, name="slow.md")) for _ in range(3)]
    while not reading_processes():
        await asyncio.sleep(0.05)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)
    assert (reading_processes(), await local_docs.documents()) == ([], [])


async def test_one_process_reads_file_after_file_until_the_store_is_closed(local_docs):
    await local_docs.add_file(b"One.", name="a.txt")
    [process] = reading_processes()
    await local_docs.add_file(b"Two.", name="b.txt")
    assert reading_processes() == [process]
    await local_docs.aclose()
    assert reading_processes() == []
