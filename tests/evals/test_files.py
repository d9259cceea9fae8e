import datetime
import json
import shutil
import subprocess

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from legato import parse_messages
from legato.errors import ConfigError
from legato.evals import Case, read_cases, write_cases
from legato.evals.cases import case_keys
from legato.evals.files import read_rows
from tests.support import missing

PAIRS = [("Capital of France, please?", "Paris"), ("2 + 2", "4")]
OBJECTS = [{"input": question, "expected": answer} for question, answer in PAIRS]
CSV = 'input,expected\n"Capital of France, please?",Paris\n2 + 2,4\n'
TABS = "Question\tExpected answer\r\nCapital of France, please?\tParis\r\n2 + 2\t4\r\n"


def write(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def pairs(path):
    return [(case.input, case.expected) for case in read_cases(path)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Smoke tests; May; draft\n# owner: ada\n\n" + CSV),
        ("a.csv", '"Smoke" tests,\n,\n' + CSV),
        ("a.csv", "Prompt\n" + CSV),
        ("a.csv", CSV.replace("2 + 2", "input,expected\n2 + 2")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.txt", TABS),
        ("a.txt", "My cases\n" + TABS),
        ("a.tsv", TABS),
        ("a.txt", "\n".join(map(json.dumps, OBJECTS))),
        ("a.json", "\n".join(map(json.dumps, OBJECTS))),
        ("a.jsonl", "# my cases\n" + "\n\n".join(map(json.dumps, OBJECTS))),
        ("a.json", json.dumps(OBJECTS)),
        ("a.json", "\ufeff" + json.dumps(OBJECTS, indent=2)),
        ("a.json", json.dumps(OBJECTS).replace("}, ", "},\r\n")),
        ("a.jsonl", json.dumps(OBJECTS)),
    ],
)
def test_files_as_people_save_them_read_like_a_clean_file(name, content, tmp_path):
    assert pairs(write(tmp_path, name, content)) == PAIRS


def test_a_line_that_is_a_conversation_stays_one_case(tmp_path):
    conversation = [{"role": "system", "content": "a"}, {"role": "user", "content": "b"}]
    assert pairs(write(tmp_path, "a.jsonl", json.dumps(conversation))) == [(conversation, None)]
    assert pairs(write(tmp_path, "a.jsonl", '["a", "b"]')) == [(["a", "b"], None)]
    assert pairs(write(tmp_path, "a.json", '["a", "b"]')) == [("a", None), ("b", None)]


def test_one_column_keeps_its_commas(tmp_path):
    assert pairs(write(tmp_path, "a.csv", "input\nHi, you; there\ninput")) == [
        ("Hi, you; there", None),
        ("input", None),
    ]


def test_a_cell_of_several_lines_does_not_shift_the_row_numbers(tmp_path):
    rows = read_rows(write(tmp_path, "a.csv", 'Title\ninput\n"a\n\nb"\n\nc'))
    assert [(row.number, row.place) for row in rows] == [(3, "line 3"), (5, "row 5, line 7")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '[\n{"input": "a"},\n\n{"text": "b"}\n]', "item 2, line 4: it has no input"),
        ("a.json", '\n[\n{"input": "a"}\n{"input": "b"}]', "line 4: it is not JSON"),
        ("a.txt", "text\tlabel\na\tb", r"only \['text', 'label'\]"),
        ("a.csv", "input,request_context\na,key=s3cret", "line 2: its request_context is not a JSON object"),
        ("a.jsonl", '{"legato_case": 3, "input": "a"}', "newer Legato"),
        ("a.xlsx", CSV, "cannot be read as an Excel workbook"),
        ("a.xls", "x", "Save it as .xlsx"),
    ],
)
def test_a_bad_file_names_the_cause(name, content, cause, tmp_path):
    with pytest.raises(ConfigError, match=cause):
        read_cases(write(tmp_path, name, content))


def test_written_cases_read_back_without_their_context(tmp_path):
    messages = parse_messages(
        [
            {
                "role": "user",
                "content": [{"type": "text", "text": "a"}, {"type": "image", "image": b"\x89PNG\r\n\x1a\n"}],
            },
            {
                "role": "assistant",
                "content": [{"type": "tool-call", "toolCallId": "1", "toolName": "t", "args": {"a": 1}}],
            },
            {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "1", "toolName": "t", "result": [1]}]},
        ]
    )
    plain = Case("é\u2028\ud83d", {"a": 1}, id="x", metadata={"runId": "r"})
    write_cases(tmp_path / "a.jsonl", [plain, Case(messages, request_context={"key": "s3cret"})])
    first, second = read_cases(tmp_path / "a.jsonl")
    assert first == plain
    assert case_keys([second]) == case_keys([Case(messages)])


def test_a_workbook_with_notes_and_typed_cells(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Cases")
    book.create_sheet("Old").append(["input"])
    sheet["B2"], sheet["C2"] = "Input", "Expected answer"
    cells = [(4.0, "General"), (0.1 + 0.2, "General"), (0.15, "0%"), (501, "00000"), (3.5, "0.00"), (False, "General")]
    for row, (value, number_format) in enumerate([*cells, (datetime.date(2026, 5, 1), "dd/mm/yy")], 3):
        sheet.cell(row, 2, "q")
        sheet.cell(row, 3, value).number_format = number_format
    book.save(tmp_path / "a.xlsx")
    cases = read_cases(tmp_path / "a.xlsx")
    assert [case.expected for case in cases] == ["4", "0.3", "15%", "00501", "3.50", "FALSE", "2026-05-01"]
    assert (cases[0].place, "and not 'Old'" in caplog.text) == ("row 3", True)


PIECES = ["input", "expected", "request_context", "sep=", '"input":', "#", *'"[]{},;\t\r\n \0a1', "\udcff"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=20), st.sampled_from(["a.csv", "a.json", "a.jsonl", "a.txt"]))
def test_any_file_gives_cases_or_a_config_error(tmp_path_factory, pieces, name):
    path = write(tmp_path_factory.getbasetemp(), name, "".join(pieces).encode(errors="surrogateescape"))
    try:
        cases = read_cases(path)
    except ConfigError:
        return
    assert all(case.input is not None for case in cases)


def text_cell(*lines):
    paragraphs = "".join(f"<text:p>{line}</text:p>" for line in lines)
    return f'<table:table-cell office:value-type="string">{paragraphs}</table:table-cell>'


SHEET = [
    [text_cell("Support cases, May")],
    ["<table:table-cell/>"],
    [text_cell("Question"), text_cell("Expected answer"), text_cell("Request context")],
    [text_cell('Say "héllo";', "twice, 你好"), text_cell("007"), text_cell('{"user": "ada"}')],
    [text_cell("6 x 7"), '<table:table-cell table:formula="of:=6*7"/>'],
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [
        "xlsx",
        *(
            f"{suffix}:Text - txt - csv (StarCalc):{code},34,76"
            for suffix, code in [("csv", 44), ("csv", 59), ("txt", 9)]
        ),
    ],
)
def test_files_that_libreoffice_saved(target, tmp_path, tmp_path_factory):
    if not shutil.which("soffice"):
        missing("LibreOffice Calc")
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    rows = "".join(f"<table:table-row>{''.join(cells)}</table:table-row>" for cells in SHEET)
    source = write(
        tmp_path,
        "cases.fods",
        f'<?xml version="1.0" encoding="UTF-8"?><office:document {spaces} '
        'xmlns:of="urn:oasis:names:tc:opendocument:xmlns:of:1.2" office:version="1.2" '
        'office:mimetype="application/vnd.oasis.opendocument.spreadsheet"><office:body><office:spreadsheet>'
        f'<table:table table:name="Cases">{rows}</table:table></office:spreadsheet></office:body></office:document>',
    )
    profile = (tmp_path_factory.getbasetemp() / "libreoffice").as_uri()
    command = ["soffice", f"-env:UserInstallation={profile}", "--headless", "--convert-to", target, source]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=200)
    saved = source.with_suffix("." + target.partition(":")[0])
    assert pairs(saved) == [('Say "héllo";\ntwice, 你好', "007"), ("6 x 7", "42")]
    assert [(row.number, row.fields.get("request_context")) for row in read_rows(saved)] == [
        (4, {"user": "ada"}),
        (5, None),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'Question,Files,Answer\nTotal?,"one.txt; scans/two.pdf",5\n,one.txt,5\n'),
        ("a.jsonl", '{"input": "Total?", "files": ["one.txt", "scans/two.pdf"]}\n{"file": "one.txt"}\n'),
    ],
)
def test_a_cases_files_go_with_its_input(name, content, tmp_path):
    (tmp_path / "scans").mkdir()
    write(tmp_path, "one.txt", "Total: 5")
    write(tmp_path, "scans/two.pdf", b"%PDF-1.7")
    cases = read_cases(write(tmp_path, name, content))
    [with_text], [alone] = [parse_messages(case.input) for case in cases]
    assert (with_text.text, [part.filename for part in with_text.parts[1:]]) == ("Total?", ["one.txt", "two.pdf"])
    assert [part.media_type for part in alone.parts] == ["text/plain"]

    write_cases(tmp_path / "scans" / "copy.jsonl", cases)
    assert case_keys(read_cases(tmp_path / "scans" / "copy.jsonl")) == case_keys(cases)
    (tmp_path / "one.txt").unlink()
    with pytest.raises(ConfigError, match=r"line [12]: Cannot read .*one\.txt"):
        read_cases(tmp_path / name)


def test_a_table_may_have_turns_in_place_of_an_input(tmp_path):
    [case] = read_cases(write(tmp_path, "a.csv", 'turns,expected\n"[""Hello"", ""And now?""]",Paris\n'))
    assert (case.turns, case.expected) == (["Hello", "And now?"], "Paris")
