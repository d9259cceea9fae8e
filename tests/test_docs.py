"""The manual's examples run, print what is shown and pass mypy. Its links work, and its generated pages are current."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest

from legato._checks import snake_case
from legato.agent.legacy import LegacyOptions
from tests.support import ROOT, SHARED, missing
from tests.support.manual import EXAMPLE, as_async_function, examples_of

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, *sorted(ROOT.glob("examples/*/README.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if examples_of(page)]
# A page is read like a notebook: it may give one name to several things in turn.
MYPY_SETTINGS = '# mypy: allow-redefinition, disable-error-code="no-redef"\n'


def name_of(page):
    return str(page.relative_to(ROOT))


def run_examples(page, folder, *flags):
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, "-m", "tests.support.manual", page, *flags],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
        timeout=200,
    )


def slow_unless_introductory(page):
    return page if page.stem in ("README", "tutorial") else pytest.param(page, marks=pytest.mark.slow)


@pytest.mark.parametrize("page", [slow_unless_introductory(page) for page in PAGES_WITH_EXAMPLES], ids=name_of)
def test_a_pages_examples_run_and_print_what_is_shown(page, tmp_path):
    assert_examples_run(page, tmp_path)


def assert_examples_run(page, folder, *flags):
    done = run_examples(page, folder, *flags)
    if "Could not download" in done.stderr:
        missing("a model from huggingface.co")
    if "onnxruntime is missing" in done.stderr:
        missing("onnxruntime")
    assert done.returncode == 0, done.stderr[-3000:]


def test_a_wrong_output_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A page\n\n```python\nprint(2 + 2)\n```\n\n```text\n5\n```\n")
    done = run_examples(page, tmp_path)
    assert (done.returncode, "page.md:4 shows:\n5\nbut prints:\n4" in done.stderr) == (1, True)


@pytest.mark.slow
def test_the_examples_pass_mypy(tmp_path):
    """A message's line number is the line on the page."""
    for page in PAGES_WITH_EXAMPLES:
        module = tmp_path / (re.sub(r"\W", "_", name_of(page)) + ".py")
        module.write_text(as_async_function(page) + MYPY_SETTINGS, "utf-8")
    programs = [*tmp_path.glob("*.py"), *ROOT.glob("examples/*.py"), *ROOT.glob("examples/*/*.py")]
    done = subprocess.run([sys.executable, "-m", "mypy", *programs], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    prose = EXAMPLE.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*MANUAL, *sorted(ROOT.glob("examples/*/README.md"))], ids=name_of)
def test_a_page_can_be_found_from_the_readme_and_in_the_site(page):
    assert f"]({name_of(page)})" in (ROOT / "README.md").read_text("utf-8")
    assert f" {name_of(page)}\n" in (ROOT / "docs" / "site.yml").read_text("utf-8")


@pytest.mark.slow
def test_the_site_is_searchable_and_a_broken_link_fails_it(tmp_path):
    site = runpy.run_path(ROOT / "docs" / "build_site.py")
    assert site["build"](tmp_path / "whole") == 0
    assert "prepare_step" in (tmp_path / "whole" / "site" / "search.json").read_text("utf-8")

    shutil.copytree(tmp_path / "whole" / "site-pages", tmp_path / "copy")
    for name in ("build_site.py", "site.yml"):
        shutil.copy(ROOT / "docs" / name, tmp_path / "copy" / "docs")
    (tmp_path / "copy" / "README.md").write_text("# Legato\n\n[Gone](docs/agents.md#gone)\n")
    done = subprocess.run(
        [sys.executable, tmp_path / "copy" / "docs" / "build_site.py"], capture_output=True, text=True
    )
    assert (done.returncode, "anchor does not exist" in done.stdout + done.stderr) == (1, True)


def test_the_generated_pages_are_current(tmp_path):
    """In a process of its own, since a click command keeps the help option of whichever test ran it first."""
    subprocess.run([sys.executable, ROOT / "docs" / "generate.py", tmp_path], check=True)
    for name in ("options.md", "api.md", "commands.md"):
        current, stored = (folder.joinpath(name).read_text("utf-8").split() for folder in (tmp_path, ROOT / "docs"))
        assert stored == current, "run: make docs"


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs Mastra's reference page in ../shared/reference")
def test_every_option_of_the_reference_page_exists_and_has_its_row():
    page = (SHARED / "reference" / "generate-legacy.zh.md").read_text().replace("\\", "")
    names, guide = set(re.findall(r"(?m)^\*\*options\.(\w+)", page)), (ROOT / "docs" / "migration.md").read_text()
    assert len(names) > 25
    assert {snake_case(name) for name in names} <= LegacyOptions.__annotations__.keys()
    assert [name for name in names if f"\n| `{name}`" not in guide] == []
