import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from legato.cli.knowledge import knowledge
from legato.errors import DocumentError
from legato.knowledge import Knowledge, SyncReport
from tests.knowledge.conftest import WordEmbedder, found
from tests.support import ROOT, python


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policies/old").mkdir(parents=True)
    for name, text in {
        "a.md": "Shoes.",
        "b.txt": "Hats.",
        "old/c.md": "Coats.",
        ".hidden.md": "?",
        "~$a.docx": "",
    }.items():
        Path("policies", name).write_text(text)
    return Path("policies")


async def test_sync_does_only_what_changed(docs, folder, embedder):
    progress = []
    report = await docs.sync("policies/", on_progress=progress.append)
    assert report == SyncReport(added=["policies/a.md", "policies/b.txt", "policies/old/c.md"])
    assert [(each.outcome, each.done, each.total) for each in progress] == [("added", done, 3) for done in (1, 2, 3)]

    (folder / "a.md").write_text("Boots.")
    (folder / "b.txt").touch()
    shutil.rmtree(folder / "old")
    embedder.texts.clear()
    report = await docs.sync(folder.absolute())
    assert report == SyncReport(updated=["policies/a.md"], unchanged=["policies/b.txt"], removed=["policies/old/c.md"])
    assert embedder.texts == ["Boots."]

    await docs.sync(folder, metadata={"year": 2026})
    assert embedder.texts == ["Boots."]
    assert await found(docs, "boots", where={"year": 2026}) == ["policies/a.md", "policies/b.txt"]


async def test_sync_removes_only_what_it_added_from_there(docs, folder):
    await docs.sync(folder)
    await docs.sync(folder, resource="ada")
    await docs.sync(shutil.copytree(folder, "other/policies"))
    await docs.add("By hand.", id="policies/a.md")
    shutil.rmtree(folder)
    folder.mkdir()
    assert (await docs.sync(folder, allow_empty=True)).removed == ["policies/b.txt", "policies/old/c.md"]
    assert (len(await docs.documents()), len(await docs.documents(resource="ada"))) == (4, 3)


async def test_what_cannot_be_read_is_not_removed(local_docs, folder, monkeypatch):
    def scandir(path, real=os.scandir):  # file modes do not stop root
        if Path(path).name == locked:
            raise PermissionError(13, "Permission denied")
        return real(path)

    await local_docs.sync(folder)
    locked = "old"
    monkeypatch.setattr(os, "scandir", scandir)
    (folder / "a.md").write_bytes(bytes(range(256)))
    report = await local_docs.sync(folder)
    assert (sorted(report.skipped), report.removed) == (["policies/a.md", "policies/old"], [])
    locked = "policies"
    with pytest.raises(DocumentError, match="Permission denied"):
        await local_docs.sync(folder)
    folder.rename("moved")
    locked = None
    with pytest.raises(DocumentError, match="policies cannot be read, so nothing was changed"):
        await local_docs.sync(folder)
    assert {hit.text for hit in await local_docs.search("shoes")} == {"Shoes.", "Hats.", "Coats."}


async def test_links_out_of_the_folder_and_pipes_are_skipped(local_docs, folder):
    Path("private.md").write_text("Secret.")
    (folder / "out.md").symlink_to("../private.md")
    (folder / "in.md").symlink_to("a.md")
    (folder / "loop").symlink_to(".")
    os.mkfifo(folder / "pipe.txt")
    report = await local_docs.sync(folder)
    assert sorted(report.skipped) == ["policies/loop", "policies/out.md", "policies/pipe.txt"]
    assert "policies/in.md" in report.added


# Dies in the middle of the transaction that replaces the second document.
KILLED_SYNC = """
import asyncio, os, signal, sys
from legato.knowledge import Knowledge, documents
from tests.knowledge.conftest import WordEmbedder

def insert_vectors(*arguments, real=documents.insert_vectors, calls=[]):
    calls.append(real(*arguments))
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)

documents.insert_vectors = insert_vectors
asyncio.run(Knowledge(sys.argv[1], embedder=WordEmbedder()).sync(sys.argv[2]))
"""


async def test_a_killed_sync_leaves_no_half_document(docs, database_url, tmp_path):
    def write(version):
        for name in "abc":
            (folder / f"{name}.md").write_text("\n".join(f"# {part}\nShoes {version}" for part in range(30)))

    async def versions():
        hits = await docs.search("shoes", limit=1000)
        ids = [document.id for document in await docs.documents()]
        return sorted([hit.text[-3:] for hit in hits if hit.document == id] for id in ids)

    folder = tmp_path / "files"
    folder.mkdir()
    write("old")
    await docs.sync(folder)
    write("new")
    assert python(KILLED_SYNC, database_url, folder, cwd=ROOT).returncode == -signal.SIGKILL
    assert await versions() == [["new"] * 30, ["old"] * 30, ["old"] * 30]
    assert len((await docs.sync(folder)).updated) == 2
    assert await versions() == [["new"] * 30] * 3


def test_the_command_line(folder, monkeypatch):
    def run(command, *arguments):
        return CliRunner().invoke(knowledge, [command, "app:docs", *arguments])

    docs = Knowledge("sqlite:///:memory:", embedder=WordEmbedder())
    monkeypatch.setattr("legato.cli.knowledge.load", lambda target: docs)
    synced = run("sync", "policies")
    assert synced.exit_code == 0
    assert "[3/3] added" in synced.stderr
    assert "3 added, 0 updated, 0 unchanged, 0 removed, 0 skipped." in synced.stderr

    Path("new.md").write_text("# Boots\nRed \x1b[31m boots.")
    added = run("add", "gone.pdf", "new.md", "--metadata", '{"year": 2026}')
    assert (added.exit_code, "gone.pdf cannot be read" in added.stderr) == (1, True)
    assert (
        run("search", "red", "boots", "--limit", "1").stdout == "new.md#0-24, Boots\n# Boots\nRed \\x1b[31m boots.\n\n"
    )
    hits = json.loads(run("search", "shoes", "--where", '{"year": 2026}', "--json").stdout)
    assert [hit["document"] for hit in hits] == ["new.md"]
    assert "not JSON" in run("search", "shoes", "--where", "year=1").stderr
    assert run("reindex").exit_code == 0


async def test_an_emptied_file_loses_its_passages_with_a_warning(local_docs, folder, caplog):
    await local_docs.sync(folder)
    (folder / "a.md").write_text("")
    assert (await local_docs.sync(folder)).updated == ["policies/a.md"]
    assert "policies/a.md" not in await found(local_docs, "shoes")
    assert "a.md has no text" in caplog.text


async def test_a_link_that_moves_to_a_new_release_stays_one_folder(docs, folder):
    release = shutil.copytree(folder, Path("release-2"), ignore=shutil.ignore_patterns("old"))
    (release / "a.md").write_text("Boots.")
    current = Path("current")
    current.symlink_to(folder)
    await docs.sync(current)

    current.unlink()
    current.symlink_to(release)
    report = await docs.sync(current)
    assert report == SyncReport(updated=["current/a.md"], unchanged=["current/b.txt"], removed=["current/old/c.md"])


async def test_two_folders_that_become_one_keep_each_file_once(local_docs, folder):
    copy = shutil.copytree(folder, Path("copy"))
    await local_docs.sync(folder)
    await local_docs.sync(copy)

    shutil.rmtree(copy)
    copy.symlink_to(folder)
    await local_docs.sync(folder)
    assert [document.id for document in await local_docs.documents()] == [
        "policies/a.md",
        "policies/b.txt",
        "policies/old/c.md",
    ]


async def ids(docs):
    return [document.id for document in await docs.documents()]


def next_release(folder):
    """A copy of the folder under the same name, with one file changed and one file gone."""
    copy = shutil.copytree(folder, Path("next/policies"), ignore=shutil.ignore_patterns("old"))
    (copy / "a.md").write_text("Boots.")
    return copy.absolute()


AFTER_A_RELEASE = SyncReport(updated=["policies/a.md"], unchanged=["policies/b.txt"], removed=["policies/old/c.md"])


async def test_a_folder_that_has_moved_keeps_its_documents(docs, folder, monkeypatch):
    await docs.sync("policies")
    release = next_release(folder)
    shutil.rmtree(folder)
    monkeypatch.chdir(release.parent)
    assert await docs.sync("policies") == AFTER_A_RELEASE
    (release / "b.txt").unlink()
    assert (await docs.sync(release)).removed == ["policies/b.txt"]


async def test_another_folder_of_the_same_name_replaces_nothing_unasked(docs, folder, monkeypatch):
    await docs.sync("policies")
    monkeypatch.chdir(next_release(folder).parent)
    with pytest.raises(DocumentError, match=r"nothing was changed.*still exists.*name='policies'"):
        await docs.sync("policies")
    assert {hit.text for hit in await docs.search("shoes")} == {"Shoes.", "Hats.", "Coats."}
    assert await docs.sync("policies", name="policies") == AFTER_A_RELEASE


async def test_names_keep_two_folders_apart_and_let_each_move(docs, folder):
    release = next_release(folder)
    await docs.sync(folder.absolute(), name="policies/")
    assert await docs.sync(release, name="policies") == AFTER_A_RELEASE
    assert (await docs.sync(folder, name="archive")).added == ["archive/a.md", "archive/b.txt", "archive/old/c.md"]
    assert len(await ids(docs)) == 5


async def test_a_name_changes_the_ids_of_the_files_that_can_be_read(local_docs, folder):
    await local_docs.sync(folder)
    (folder / "a.md").write_bytes(bytes(range(256)))
    await local_docs.sync(folder, name="rules")
    assert await ids(local_docs) == ["policies/a.md", "rules/b.txt", "rules/old/c.md"]


async def test_a_folder_that_shares_no_file_with_a_lost_folder_removes_nothing(local_docs, folder, monkeypatch, caplog):
    await local_docs.sync("policies")
    shutil.rmtree(folder)
    Path("elsewhere/policies").mkdir(parents=True)
    monkeypatch.chdir("elsewhere")
    assert await local_docs.sync("policies") == SyncReport()
    assert (len(await ids(local_docs)), "that folder is gone" in caplog.text) == (3, True)


async def test_a_folder_and_its_subfolder_share_their_documents(docs, folder):
    await docs.add("By hand.", id="policies/a.md")
    await docs.sync("policies/old")
    expected = SyncReport(added=["policies/b.txt"], updated=["policies/a.md"], unchanged=["policies/old/c.md"])
    assert await docs.sync("policies") == expected
    (folder / "old/c.md").unlink()
    assert (await docs.sync("policies")).removed == ["policies/old/c.md"]
