"""A program that follows a released manual keeps working, unless the changelog gives an upgrade step."""

import functools
import io
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.manual import EXAMPLE, examples_of
from tests.test_docs import assert_examples_run

pytestmark = pytest.mark.slow

RELEASES = {"0.1.0": "1bdfe41", "0.2.0": "3abc84b"}
# Upgrade steps, as a user would apply them to an old example: the name in the changelog, the old code, the new code.
EDITS: list[tuple[str, str, str]] = []


def git(*arguments):
    """What git prints, or None without git or without the history."""
    try:
        return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


def pages_of(version):
    names = (git("ls-tree", "--name-only", RELEASES[version], "README.md", "docs/") or b"").decode().split()
    return [name for name in names if name.endswith(".md") and Path(name).stem not in ("architecture", "benchmark")]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    @functools.cache
    def unpack(version):
        archive = git("archive", RELEASES[version], "README.md", "docs", "src")
        if archive is None:
            pytest.skip(f"needs git, and a clone whose history has {RELEASES[version]}")
        folder = tmp_path_factory.mktemp(version)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            for member in filter(tarfile.TarInfo.isfile, files):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(files.extractfile(member).read())
        return folder

    return unpack


def code_in(text):
    return "\n".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))


def shows(code, word):
    end = "" if word.endswith("(") else r"(?![\w-])"
    return word in code and re.search(rf"(?<![\w-]){re.escape(word)}{end}", code) is not None


def upgrade_steps_since(version):
    later = (ROOT / "CHANGELOG.md").read_text("utf-8").partition(f"\n## {version}")[0]
    return code_in("".join(re.findall(r"^### Upgrading\n(.*?)(?=^###? |\Z)", later, re.DOTALL | re.MULTILINE)))


def surface(source, modules):
    script = Path(__file__).with_name("surface.py")
    environment = os.environ | {"PYTHONPATH": str(source)}
    done = subprocess.run([sys.executable, script, *modules], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("version", RELEASES)
def test_the_names_flags_and_routes_that_a_manual_shows_still_exist(version, checkout):
    folder = checkout(version)
    pages = [code_in((folder / name).read_text("utf-8")) for name in pages_of(version)]
    modules = {"legato", *re.findall(r"\blegato(?:\.[a-z]+\b)+", "\n".join(pages))}
    shown = {
        label: words
        for label, words in surface(folder / "src", modules).items()
        if any(all(shows(page, word) for word in words) for page in pages)
    }
    assert {"legato.Agent.generate", "the option max_steps", "$ legato serve --port"} <= shown.keys()
    gone = shown.keys() - surface(ROOT / "src", modules).keys()
    steps = upgrade_steps_since(version)
    assert not sorted(label for label in gone if not shows(steps, shown[label][-1]))


@pytest.mark.parametrize(("version", "name"), [(version, name) for version in RELEASES for name in pages_of(version)])
def test_the_examples_of_a_manual_still_run(version, name, checkout, tmp_path):
    """Their output may differ, because the changelog lists corrected behaviour."""
    text = (checkout(version) / name).read_text("utf-8")
    for step, old, new in EDITS:
        if shows(upgrade_steps_since(version), step):
            text = text.replace(old, new)
    page = tmp_path / "page.md"
    page.write_text(text, "utf-8")
    is_run_as_todays_page = (ROOT / name).exists() and programs_of(page) == programs_of(ROOT / name)
    if EXAMPLE.search(text) and not is_run_as_todays_page:
        assert_examples_run(page, tmp_path, "--any-output")


def programs_of(page):
    return [(example.code, example.script, example.check) for example in examples_of(page)]
