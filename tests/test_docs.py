"""The docs' examples run, their links lead somewhere, and the generated pages are current."""

import re
import runpy

import pytest

from legato._checks import snake_case
from legato.agent.legacy import LegacyOptions
from tests.support import ROOT, SHARED, missing, python

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
# A page's examples are one program. Its model calls the first tool that it is offered, once, and then answers.
RUNNER = """
import ast, asyncio, dataclasses, random, sys, warnings
from legato.testing import override
from legato.testing.improviser import Improviser

class Model:
    async def respond(self, request):
        first = request.tools and not request.messages[-1].tool_results
        choice = {"tool_choice": "required", "required_tool": request.tools[0].name} if first else {"tool_choice": "none"}
        async for event in Improviser(random.Random(0)).respond(dataclasses.replace(request, **choice)):
            yield event

warnings.filterwarnings("ignore", "generate_legacy")
with override(Model()):
    if running := eval(compile(sys.stdin.read(), sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), globals()):
        asyncio.run(running)
"""


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run(page, tmp_path):
    done = python(RUNNER, page.name, input="\n".join(EXAMPLE.findall(page.read_text())), cwd=tmp_path, strict=False)
    if "Could not download" in done.stderr:
        missing("a model from huggingface.co")
    if "onnxruntime is missing" in done.stderr:
        missing("onnxruntime")
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", EXAMPLE.sub("", page.read_text())):
        assert (target := page.parent / (path or page.name)).exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(ROOT / "docs" / "generate.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text().split() == text.split(), "run: make docs"


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs Mastra's reference page in ../shared/reference")
def test_every_option_of_the_reference_page_exists_and_has_its_row():
    page = (SHARED / "reference" / "generate-legacy.zh.md").read_text().replace("\\", "")
    names, guide = set(re.findall(r"(?m)^\*\*options\.(\w+)", page)), (ROOT / "docs" / "migration.md").read_text()
    assert len(names) > 25
    assert {snake_case(name) for name in names} <= LegacyOptions.__annotations__.keys()
    assert [name for name in names if f"\n| `{name}`" not in guide] == []
