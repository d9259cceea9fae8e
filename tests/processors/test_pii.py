"""What the PII guard finds, what it leaves alone, and how it treats long texts."""

import asyncio
import random
import re
import threading

import phonenumbers
import pytest

from legato import Agent
from legato.errors import ConfigError
from legato.processors import PIIDetector, RegexFilterProcessor
from legato.processors.pii.numbering import country_of
from legato.testing import ScriptedModel, call
from tests.processors.test_redaction import Chunks, redacted
from tests.support import SHARED, streamed

PHONES = [
    ("It is {}.", "020 7946 0958"),
    ("It is {}.", "(020) 7946 0958"),
    ("It is {}, thanks", "07400 123456"),
    ("It is {}", "07400 123 456"),
    ("C'est le {}.", "06 12 34 56 78"),
    ("C'est le {}.", "01.42.68.53.00"),
    ("番号は{}です", "03-1234-5678"),
    ("番号は{}です", "０９０－１２３４－５６７８"),
    ("Unter {} bis 18 Uhr", "030 12345678"),
    ("Unter {}", "030/12345678"),
    ("phone: {}", "0612345678"),
    ("{} is my mobile", "07400123456"),
    ("Tel.{}", "02079460958"),
    ("call {} about order 7", "4155550132"),
    ("{} 2031-05-04", "+44 20 7946 0958"),
    ("{}", "+44 (0)20 7946 0958"),
    ("{}", "+34 612 345 678"),
    ("{}", "+14155550132"),
    ("{} $5 a minute", "+1 555 123 4567"),
]
HARMLESS = [
    "+12 500 000 €",
    "up +33 612 345 678 EUR",
    "a gain of +1 250 000",
    "UTC+8 2031-05-04",
    "GMT+1 04.05.2031 10:30",
    "at +37.7749295, -122.4194155",
    "logo@2x.png and icon@3x.webp, getty@tty1.service, react@18.2.0",
    "invoice 0123456789",
    "call us about invoice 0123456789",
    "order no. 415-555-0132, order #4111111111111111, ORD-020-7946-0958",
    "order 112-1234567-1234567",
    "on 01.02.2031 10:30, 03-04-2031 and 05/06/2031 12:00",
    "version 1.2.3.4, v10.0.0.1, pkg==4.5.0.1, tool-1.2.3.4.tar.gz, Chrome/120.0.0.0",
    "scan_0612345678.pdf and 03-1234-5678.pdf",
    "backup 20310504123046",
    "bump the version to 4.6.0.1, and libx11 to >= 1.2.99.3",
    "commit 52bc1ee34dda9bb6fb40175e5952863066681b77",
    "ISBN 0-306-40615-2",
    "0.12345678 and 1 234 567 890",
]


@pytest.mark.parametrize(("sentence", "number"), PHONES)
async def test_a_phone_number_is_found(sentence, number):
    guard = PIIDetector(redaction_method="placeholder")
    assert await redacted(guard, *sentence.format(number)) == sentence.format("[PHONE]")


@pytest.mark.parametrize("text", HARMLESS)
async def test_what_only_looks_personal_stays(text):
    assert await redacted(PIIDetector(), *text) == text


async def test_a_label_or_a_file_ending_does_not_hide_what_is_personal():
    text = "order 4111 1111 1111 1111, my order: 4111111111111111, ada@example.org.pdf, ip==10.0.0.1"
    expected = "order [CREDIT-CARD], my order: [CREDIT-CARD], [EMAIL].pdf, ip==[IP-ADDRESS]"
    assert await redacted(PIIDetector(redaction_method="placeholder"), text) == expected


async def test_phone_regions_chooses_the_countries():
    text = "020 7946 0958, 06 12 34 56 78, 415-555-0132, +81 3-1234-5678"
    british = PIIDetector(phone_regions=" uk", redaction_method="placeholder")
    assert await redacted(british, text) == "[PHONE], 06 12 34 56 78, 415-555-0132, [PHONE]"
    nowhere = PIIDetector(phone_regions=[], redaction_method="placeholder")
    assert await redacted(nowhere, text) == text.replace("+81 3-1234-5678", "[PHONE]")
    with pytest.raises(ConfigError, match="'Britain'"):
        PIIDetector(phone_regions=["Britain"])


@pytest.mark.parametrize("region", ["AU", "BR", "CN", "DK", "ES", "IN", "IT", "KR", "NL", "PL", "RU", "SE", "ZA"])
async def test_the_example_numbers_of_a_country_are_found(region):
    guard = PIIDetector(phone_regions=[region], redaction_method="placeholder")
    for kind in (phonenumbers.PhoneNumberType.FIXED_LINE, phonenumbers.PhoneNumberType.MOBILE):
        number = phonenumbers.example_number_for_type(region, kind)
        for style in (phonenumbers.PhoneNumberFormat.NATIONAL, phonenumbers.PhoneNumberFormat.INTERNATIONAL):
            assert await redacted(guard, f"phone {phonenumbers.format_number(number, style)}") == "phone [PHONE]"


FRAGMENTS = [
    *(number for _, number in PHONES),
    *HARMLESS,
    *("ada@example.org", "4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00", "078-05-1120", "192.0.2.1"),
    *("2001:db8::1", "sk-proj-" + "a1" * 12, "eyJabcdefgh.abcdefgh.abc", "HTTP://a.b/c", "0x" + "ab" * 20),
    *("-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----", "123e4567-e89b-12d3-a456-426614174000"),
    *("phone", "order no.", "€", "euros", "a" * 70, "é", "1", "12", "(", "+", "AKIA" + "A" * 16),
]
KINDS = ["email", "credit-card", "iban", "ssn", "phone", "ip-address", "api-key", "url", "uuid", "crypto-wallet"]


def mixed_text(draw, count):
    return "".join(draw.choice(FRAGMENTS) + draw.choice(["", " ", " ", ", ", "\n", "-", "."]) for _ in range(count))


@pytest.mark.parametrize("seed", range(4))
async def test_the_built_in_rules_give_the_same_text_however_it_is_split(seed):
    draw = random.Random(seed)
    for _ in range(25):
        guard = PIIDetector(detection_types=draw.sample(KINDS, draw.choice([1, 3, 10])), redaction_method="placeholder")
        text = mixed_text(draw, 8)
        assert await redacted(guard, *text) == await redacted(guard, text)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"\w+", "x²½ e\u0301e"),
        (r"a\s+b", "a\x1c\x1db"),
        (r"(?i)kiz+", "KİZZ kızz"),
        (r"a{e<=1}b", "a{e<=1}b ab"),
        (r"(?x) a+ \# b  # a comment with a ( and a [", "aa#b"),
        (r"\S*?(?<=aa)b", " aaab"),
        (r"(?<=x{60})a+", "x" * 60 + "aa"),
        (r"(?a)\bé?b\b", "éb ébé"),
        (r"a+$", "aa\naa\n"),
        (r"(?s)<.*?>", "<a\nb> c <d>"),
    ],
)
async def test_a_streamed_pattern_means_what_it_means_to_re(pattern, text):
    assert await redacted(RegexFilterProcessor([pattern], replacement="#"), *text) == re.sub(pattern, "#", text)


@pytest.mark.parametrize("pattern", [r"(?s)<.*?>", r"(?<=key=)\w+"])
async def test_text_after_a_finished_match_is_not_held_back(pattern):
    agent = Agent(model=Chunks(["<a> key=b ", "c ", "d"]), output_processors=[RegexFilterProcessor([pattern])])
    events, _ = await streamed(agent)
    assert [event.text for event in events if event.type == "text-delta"][1:] == ["c ", "d"]


LONG_TEXT = "Write to ada@example.org or ring 020 7946 0958 today. " * 700


async def test_a_long_text_is_redacted_whole_at_every_stage():
    def fetch(note: str) -> list[str]:
        return LONG_TEXT.split(". ")

    model = ScriptedModel([call("fetch", note=LONG_TEXT), LONG_TEXT])
    guard = PIIDetector(redaction_method="placeholder")
    agent = Agent(model=model, tools=[fetch], input_processors=[guard], output_processors=[guard])
    result = await agent.generate(LONG_TEXT)
    expected = "Write to [EMAIL] or ring [PHONE] today. " * 700
    assert model.requests[0].messages[0].text == result.tool_calls[0].args["note"] == result.text == expected
    assert result.tool_results[0].output == expected.split(". ")


async def test_a_long_text_can_block_or_warn():
    text = "word " * 9000 + "ada@example.org"
    blocked = await Agent(model=ScriptedModel([]), input_processors=[PIIDetector(strategy="block")]).generate(text)
    assert blocked.tripwire.metadata == {"rule": "email"}
    warned = await Agent(model=ScriptedModel([text]), output_processors=[PIIDetector(strategy="warn")]).generate("hi")
    assert (warned.text, warned.warnings) == (text, ["pii-detector: the text matches email."])


async def test_a_long_scan_leaves_the_event_loop_free():
    loop = asyncio.get_running_loop()
    answered = []

    class Probe(PIIDetector):
        def _replacement_for(self, rule, found):
            loop_ran = threading.Event()
            loop.call_soon_threadsafe(loop_ran.set)
            answered.append(loop_ran.wait(30))
            return ""

    await Agent(model=ScriptedModel(["ok"]), input_processors=[Probe()]).generate("word " * 9000 + "ada@example.org")
    assert answered == [True]


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the documents in ../shared/data")
async def test_a_political_speech_is_left_alone():
    text = (SHARED / "data" / "documents" / "state_of_the_union.md").read_text()
    assert await redacted(PIIDetector(), text) == text


@pytest.mark.slow
def test_the_compiled_numbers_of_every_country_agree_with_the_library():
    draw = random.Random(0)
    for code, regions in phonenumbers.COUNTRY_CODE_TO_REGION_CODE.items():
        country = country_of(str(code))
        examples = [phonenumbers.example_number_for_type(region, kind) for region in regions for kind in range(11)]
        for example in filter(None, examples):
            digits = phonenumbers.national_significant_number(example)
            for kept in range(1, len(digits) + 1):
                varied = digits[:kept] + "".join(draw.choices("0123456789", k=len(digits) - kept))
                number = phonenumbers.parse(f"+{code}{varied}")
                is_valid = phonenumbers.is_valid_number(number)
                if phonenumbers.national_significant_number(number) != varied:
                    continue
                assert country.has_number(varied) or not is_valid, number
                if is_valid:
                    usual = re.findall(
                        r"\d+", phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
                    )
                    assert country.usual_groups(varied) == usual, number
                if phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE:
                    assert country.has_length_of(varied), number


@pytest.mark.parametrize(
    "address", ["иван@почта.рф", "ivan@пример.com", "νίκος@example.gr", "राम@डाटामेल.भारत", "علي@مثال.مصر"]
)
async def test_an_email_address_in_another_alphabet_is_found(address):
    model = ScriptedModel([f"Пишите на {address}, спасибо."])
    _, result = await streamed(Agent(model=model, output_processors=[PIIDetector(redaction_method="placeholder")]))
    assert result.text == "Пишите на [EMAIL], спасибо."


def test_a_detection_type_that_is_not_text_is_refused():
    with pytest.raises(ConfigError, match="detection type"):
        PIIDetector(detection_types=["email", None])
