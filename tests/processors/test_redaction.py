import asyncio
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from legato import Agent, tool
from legato.errors import ConfigError
from legato.models import ModelResponse, Text, TextDelta
from legato.processors import PIIDetector, RegexFilterProcessor, TokenLimiterProcessor
from legato.testing import ScriptedModel, call
from tests.support import streamed, text_of


class Chunks:
    def __init__(self, chunks):
        self.chunks = chunks

    async def respond(self, request):
        for chunk in self.chunks if request.stream else ():
            yield TextDelta(chunk)
        yield ModelResponse((Text("".join(self.chunks)),))


async def redacted(guard, *chunks):
    agent = Agent(model=Chunks(chunks), output_processors=[guard])
    events, result = await streamed(agent)
    assert text_of(events) == result.text == (await agent.generate("hi")).text
    return result.text


@pytest.mark.parametrize("secret", ["tok_abcdef123456", "tok_" + "a" * 300])
async def test_a_secret_is_redacted_at_every_split(secret):
    text, guard = f"use {secret} now", RegexFilterProcessor(rules=[r"tok_[A-Za-z0-9]{12,}"], strategy="redact")
    for cut in range(len(text)):
        assert await redacted(guard, text[:cut], text[cut:]) == "use [REDACTED] now"
    assert await redacted(guard, *text) == "use [REDACTED] now"


async def test_overlapping_rules_leave_no_part_of_either():
    assert await redacted(RegexFilterProcessor(["abc", "cde"]), *"1abcde2") == "1[REDACTED]2"


async def test_only_what_could_become_a_match_is_held_back():
    events, _ = await streamed(
        Agent(model=Chunks(["a b t", "o", "p ", "c"]), output_processors=[RegexFilterProcessor("tok_")])
    )
    assert [event.text for event in events if event.type == "text-delta"] == ["a b ", "top ", "c"]


async def test_blocking_shows_no_part_of_the_match():
    guard = RegexFilterProcessor([{"name": "token", "pattern": r"tok_\w{3}"}], strategy="block")
    events, result = await streamed(Agent(model=Chunks([*"use tok_abc now"]), output_processors=[guard]))
    assert (text_of(events), result.tripwire.metadata) == ("use ", {"rule": "token"})


ATOMS = st.sampled_from(
    ["a", "b", "ab", " ", "[ab]", ".", r"\s", r"\b", r"\B", "^", "$", "(?<=a)", "(?<!ab)", r"\n", r"\Z"]
)
SHAPES = [
    "{}{}",
    "(?:{}|{})",
    "(?:{})+{}",
    "(?:{})*?{}",
    "(?:{}){{2,3}}{}",
    "{}(?={})",
    "(?!{}){}",
    "(?>{})?+{}",
    "(?m:{}){}",
]
PATTERNS = st.recursive(ATOMS, lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner), max_leaves=6)


@settings(max_examples=settings().max_examples * 5)
@given(
    st.lists(PATTERNS | st.sampled_from([r"(a|b+) \1", r"(a)?(?(1)b| )", "(?i)AB+"]), min_size=1, max_size=3),
    st.lists(st.text("ab \n", max_size=3), max_size=7),
)
def test_the_joined_stream_is_the_redaction_of_the_whole(patterns, chunks):
    whole = asyncio.run(redacted(RegexFilterProcessor(patterns, replacement="#"), *chunks))
    if len(patterns) == 1 and all(match[0] for match in re.finditer(patterns[0], "".join(chunks))):
        assert whole == re.sub(patterns[0], "#", "".join(chunks))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mail ada.l+x@mail.example.org.", "mail [EMAIL]."),
        ("card 4111 1111 1111 1111 12/27", "card [CREDIT-CARD] 12/27"),
        ("ref 2024 4111-1111-1111-1111", "ref 2024 [CREDIT-CARD]"),
        ("卡号4111111111111111谢谢", "卡号[CREDIT-CARD]谢谢"),
        ("not 4111 1111 1111 1112", "not 4111 1111 1111 1112"),
        ("pay DE89 3704 0044 0532 0130 00 by May", "pay [IBAN] by May"),
        ("pay gb82west12345698765432", "pay [IBAN]"),
        ("ssn 078-05-1120, not 000-05-1120", "ssn [SSN], not 000-05-1120"),
        ("call (415) 555-0132 or +44 20 7946 0958", "call [PHONE] or [PHONE]"),
        (
            "at 192.0.2.1 or 2001:db8::1, v1.2.3.4.5 at 12:30:45",
            "at [IP-ADDRESS] or [IP-ADDRESS], v1.2.3.4.5 at 12:30:45",
        ),
        ("key sk-proj-" + "a1" * 12, "key [API-KEY]"),
        ("415\u2011555\u20110132, 078\u201305\u20131120", "[PHONE], [SSN]"),
        ("4111\u202f1111\u202f1111\u202f1111, DE89\xa03704\xa00044\xa00532\xa00130\xa000", "[CREDIT-CARD], [IBAN]"),
        (
            "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\nDEK-Info: A-1\n\nMII\n-----END RSA PRIVATE KEY-----",
            "[API-KEY]",
        ),
        ("on 2026-01-02 we sold 1234567 units", "on 2026-01-02 we sold 1234567 units"),
    ],
)
async def test_personal_data_is_found_without_a_model(text, expected):
    assert await redacted(PIIDetector(redaction_method="placeholder"), *text) == expected


@pytest.mark.timeout(120)  # a quadratic pattern would take hours
@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a@",
        "a.",
        "1",
        "1.",
        pytest.param("2222 ", marks=pytest.mark.slow),
        "+1",
        "a:",
        "eyJaaaaaaaa-",
        "-----BEGIN ",
        "-----BEGIN PRIVATE KEY-----a-",
        "http://",
    ],
)
@pytest.mark.slow
async def test_our_patterns_finish_on_a_megabyte(unit):
    guard = PIIDetector(
        detection_types=["email", "phone", "credit card", "IBAN", "ssn", "ip_address", "api-key", "url"]
    )
    text = unit * (1_000_000 // len(unit))
    model = Chunks([text[start : start + 5000] for start in range(0, len(text), 5000)])
    assert len((await streamed(Agent(model=model, output_processors=[guard])))[1].text) == len(text)


async def test_a_model_adds_names_and_never_sees_what_patterns_found():
    found = {"detections": [{"type": "name", "value": "Ada Lovelace", "confidence": 0.9}]}
    finder, main = ScriptedModel([{"object": found}]), ScriptedModel(["ok"])
    await Agent(model=main, input_processors=[PIIDetector(finder)]).generate("ada  lovelace, ada@example.org")
    assert main.requests[0].messages[0].text == "***  ********, ***@*******.***"
    assert "example.org" not in repr(finder.requests)


@pytest.mark.parametrize(
    "make",
    [
        lambda: RegexFilterProcessor(["("]),
        lambda: RegexFilterProcessor([]),
        lambda: RegexFilterProcessor(["a"], strategy="hide"),
        lambda: PIIDetector(detection_types=["name"]),
        lambda: PIIDetector(treshold=1),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(ConfigError):
        make()


async def test_floats_and_prose_do_not_pass_for_cards_and_accounts():
    draw = random.Random(1).random
    text = "".join(f"FY{year} revenue grew by ten per cent, to {draw()}. " for year in range(10, 99))
    assert await redacted(PIIDetector(), text) == text


ESCAPED = {"a": "key:\nsecret\tand josé@example.org", "b": 'C:\\new "张三" 😀'}
UNESCAPED = {"a": "key:\n#\tand #", "b": 'C:\\new "#" #'}


def escape_guard():
    return RegexFilterProcessor([r"\bsecret\b", "张三", "😀"], presets=["pii"], replacement="#")


@pytest.mark.parametrize("size", [1, 2, 5, 13, 999])
async def test_escapes_in_a_structured_reply_neither_hide_a_match_nor_break(size):
    text = json.dumps(ESCAPED, indent=1)
    model = Chunks([text[start : start + size] for start in range(0, len(text), size)])
    agent, options = Agent(model=model, output_processors=[escape_guard()]), {"structured_output": {"schema": dict}}
    events, result = await streamed(agent, **options)
    assert json.loads(text_of(events)) == result.object == (await agent.generate("hi", **options)).object == UNESCAPED


async def test_a_tool_result_that_is_json_text_is_read_without_its_escapes():
    def fetch() -> str:
        return json.dumps(ESCAPED)

    agent = Agent(model=ScriptedModel([call("fetch"), "ok"]), tools=[fetch], input_processors=[escape_guard()])
    assert json.loads((await agent.generate("hi")).tool_results[0].output) == UNESCAPED


async def test_redacting_a_result_keeps_its_short_form():
    @tool(to_model_output=lambda _: "1 row")
    def rows() -> dict:
        return {"mail": "ada@example.org", "salary": 5}

    model = ScriptedModel([call("rows"), "ok"])
    await Agent(model=model, tools=[rows], input_processors=[PIIDetector()]).generate("hi")
    assert model.requests[1].messages[-1].tool_results[0].text == "1 row"


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("Ed edited it", "Ed", "** edited it"),
        ("first: Ada, last: Lovelace", "Ada Lovelace", "first: ***, last: ********"),
        ('{"name": "Jos\\u00e9"}', "José", '{"name": "****"}'),
        ("Ask Bill", "William", None),
    ],
)
async def test_what_a_model_finds_is_redacted_as_the_text_spells_it_or_blocks(text, value, expected):
    finder = ScriptedModel([{"object": {"detections": [{"type": "name", "value": value, "confidence": 1}]}}])
    result = await Agent(model=ScriptedModel([text]), output_processors=[PIIDetector(finder)]).generate("hi")
    assert result.text == expected if expected else "guard unavailable" in result.tripwire.reason


async def test_a_limiter_after_a_detector_with_a_model_cuts_only_what_is_redacted():
    finder = ScriptedModel([{"object": {"detections": [{"type": "name", "value": "Ada", "confidence": 1}]}}])
    guards = [PIIDetector(finder), TokenLimiterProcessor(5)]
    events, _ = await streamed(Agent(model=ScriptedModel(["Ada 4111 1111 1111 1111"]), output_processors=guards))
    assert text_of(events) == "*** **** **** **** *"
