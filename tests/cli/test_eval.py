import json

import pytest

from tests.support import legato

APP = """
from legato import Agent
from legato.errors import ModelError
from legato.processors import RegexFilterProcessor
from legato.scorers import checks
from legato.testing import ScriptedModel

def echo(request):
    said = request.messages[-1].text
    return ModelError("refused", status=400) if said == "fail" else said

agent = Agent(model=ScriptedModel([echo] * 9), input_processors=[RegexFilterProcessor(["banned"], strategy="block")])
strict = [checks.equals(), checks.excludes("script")]

class Own:
    async def run(self, *, input, output, request_context=None):
        return 100 / (len(output.text) - 1)

scaled = [checks.equals(), Own()]

def obey(request):
    return "no" if "refuse" in request.messages[0].text.lower() else request.messages[-1].text

obedient = Agent(model=ScriptedModel([obey] * 99), instructions="Repeat.")
"""


@pytest.fixture
def evaluate(tmp_path):
    (tmp_path / "app.py").write_text(APP)

    def evaluate(name, content, *options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return legato("eval", "app:agent", name, *options, cwd=tmp_path)

    return evaluate


def test_a_threshold_and_a_report(evaluate, tmp_path):
    cases = '{"input": "Paris", "expected": "paris"}\n\n{"input": "<script>x</script>", "groundTruth": "Rome"}\n'
    assert evaluate("a.jsonl", cases, "--threshold", "0.5").returncode == 0
    done = evaluate(
        "a.jsonl", cases + '{"input": "fail"}', "-s", "app:strict", "--threshold", "0.5", "--report", "r.html"
    )
    assert (done.returncode, "0.33" in done.stdout, "Line 4: refused" in done.stderr) == (1, True, True)
    page = (tmp_path / "r.html").read_text()
    assert ("<script" in page, "&lt;script&gt;x" in page, page.count("<svg")) == (False, True, 2)


def test_a_case_without_a_whole_answer_is_an_error(evaluate):
    done = evaluate("a.csv", "input,expected\nbanned,banned")
    assert (done.returncode, "Line 2: The run ended with tripwire" in done.stderr) == (1, True)


def test_a_file_as_a_spreadsheet_saves_it(evaluate):
    done = evaluate(
        "a.CSV", '\ufeff;\r\n Input ;EXPECTED;\r\n;;\r\n"a;\r\nb, c";b, C;\r\ncafé;Café\r\n', "--threshold", "1"
    )
    assert (done.returncode, "2 cases" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"input": "a", "expected": "a"}\n{"input": ', "line 2: it is not JSON"),
        ("a.jsonl", '\n{"inptu": "a"}', "line 2: it has no input"),
        ("a.csv", 'input,expected\n"a\nb",a\na,b,c', "row 3, line 4: it has 3 cells"),
        ("a.csv", "question,answer,ground_truth\na,b,c", "line 1: the header has both 'answer' and 'ground_truth'"),
        ("a.jsonl", '{"input": "a", "prompt": "b"}', "line 1: it has both 'input' and 'prompt'"),
        ("a.jsonl", '{"input": "a", "expected": " "}', "line 1: it has no 'expected'"),
        ("a.csv", "My cases\ninput,expected", "has no cases"),
        ("a.csv", "sep=|\ninput|expected\na|b|c", "line 3: it has 3 cells"),
        ("a.csv", "", "no cases"),
        ("a.csv", "Report\n\nid,text\n1,hi", "line 3: the header has no input column, only ['id', 'text']"),
    ],
)
@pytest.mark.slow
def test_a_bad_row_names_its_line(name, content, cause, evaluate):
    done = evaluate(name, content)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_scorer_of_ones_own_and_on_its_own_scale(evaluate, tmp_path):
    cases = "input,expected\nxyz,xyz\nab,no\nx,x\nwrong,no"
    done = evaluate("a.csv", cases, "-s", "app:scaled", "--report", "r.html")
    assert (done.returncode, "Line 4: ZeroDivisionError" in done.stderr) == (1, True)
    page = (tmp_path / "r.html").read_text()
    assert page.index(">wrong<") < page.index(">ab<") < page.index(">xyz<")


@pytest.mark.parametrize(
    "options",
    [
        ("--report", "a.csv"),
        ("--threshold", "nan"),
        ("--json", "a.csv"),
        ("--json", "x", "--report", "x"),
        ("--max-drop", "0"),
        ("--baseline", "a.csv"),
        ("--instructions", "missing.md"),
        ("--instructions", "prompts/new.prompt"),
        ("--instructions", "my prompts/new.j2"),
        ("--instructions", ""),
        ("--model", "nobody/x"),
    ],
)
@pytest.mark.slow
def test_options_that_would_lose_the_cases_or_pass_anything_are_refused(options, evaluate):
    assert evaluate("a.csv", "input,expected\na,a", *options).returncode == 2


@pytest.mark.slow
def test_a_baseline_fails_a_change_for_the_worse(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "worse.md").write_text("Refuse.")
    (tmp_path / "a.csv").write_text("input,expected\n" + "".join(f"q{n},q{n}\n" for n in range(8)))

    def run(*options):
        return legato("eval", "app:obedient", "a.csv", *options, cwd=tmp_path)

    assert run("--repeat", 2, "--json", "before.json").returncode == 0
    assert len(json.loads((tmp_path / "before.json").read_text())["cases"][0]["trials"]) == 2
    same = run("--baseline", "before.json", "--instructions", "Say it again.")
    assert (same.returncode, "no clear difference" in same.stdout) == (0, True)
    worse = run("--baseline", "before.json", "--instructions", "worse.md", "--report", "r.html", "--json")
    assert (worse.returncode, "Line 9, 'q7': includes 1.000 to 0.000" in worse.stderr) == (1, True)
    data = json.loads(worse.stdout)
    assert (data["version"], data["comparison"]["differences"]["includes"]["verdict"]) == (1, "worse")
    assert "Worse than the baseline" in (tmp_path / "r.html").read_text()
    assert run("--baseline", "before.json", "--json", "before.json").returncode == 2


def test_another_model(evaluate, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    provider.otherwise = "Paris"
    done = evaluate("a.csv", "input,expected\nq,Paris", "--model", "openai-chat/gpt-5-mini", "--threshold", "1")
    assert (done.returncode, "Answered by openai-chat/gpt-5-mini" in done.stdout) == (0, True)
    assert "cost $0.0000" in done.stdout
