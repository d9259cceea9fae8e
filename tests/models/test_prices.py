import subprocess
import sys
from decimal import Decimal

import genai_prices
import msgspec
import pytest

from legato.errors import ConfigError, OptionError
from legato.models import Usage, prices
from legato.models.prices import Charge, Price, Prices, cost_of, set_price, total_cost

SMALL = Usage(input_tokens=1000, output_tokens=100, requests=1)
FAILED = Usage(requests=1)


@pytest.fixture(autouse=True)
def no_prices_set(monkeypatch):
    monkeypatch.setattr(prices, "_process_prices", Prices({}))


def list_price(provider, name, **tokens):
    return genai_prices.calc_price(genai_prices.Usage(**tokens), name, provider_id=provider).total_price


def test_a_charges_own_price_beats_set_price_which_beats_the_list():
    model = "openai/gpt-5-mini"
    assert cost_of(Charge(model, SMALL)) == list_price("openai", "gpt-5-mini", input_tokens=1000, output_tokens=100) > 0
    set_price(" OpenAI/GPT-5-mini ", input=0.1, output="0.2")
    assert cost_of(Charge(model, SMALL)) == Decimal("0.00012")
    assert cost_of(Charge(model, SMALL, Price(Decimal(0), Decimal(0)))) == 0


def test_cached_tokens_are_part_of_the_input():
    usage = Usage(input_tokens=1_000_000, output_tokens=0, cache_read_tokens=600_000, cache_write_tokens=100_000)
    set_price("a/cached", input=10, output=0, cache_read=0, cache_write=20)
    set_price("a/plain", input=10, output=0)
    assert cost_of(Charge("a/cached", usage)) == 5
    assert cost_of(Charge("a/plain", usage)) == 10


def test_requests_are_priced_one_by_one_since_long_prompts_cost_more():
    half = Charge("openai/gpt-5.6-sol", Usage(input_tokens=150_000))
    whole = Charge("openai/gpt-5.6-sol", Usage(input_tokens=300_000))
    assert total_cost([half, half]) == 2 * cost_of(half) < cost_of(whole)


@pytest.mark.parametrize(
    "model",
    [
        "openai-chat/gpt-5-mini",
        "azure/gpt-5-mini",
        "anthropic/claude-sonnet-4-5",
        "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "vertex/gemini-2.5-flash",
        "google-chat/gemini-2.5-flash",
        "xai/grok-4",
        "openrouter/openai/gpt-5-mini",
    ],
)
def test_the_list_knows_legatos_names_for_providers(model):
    assert cost_of(Charge(model, SMALL)) > 0


@pytest.mark.parametrize(
    "model",
    ["scripted", "gpt-5-mini", "ollama/gpt-oss", "openai-chat/our-own", "acme/gpt-5", "mistral/mistral-ocr-2505"],
)
def test_an_unknown_price_is_never_zero(model):
    assert cost_of(Charge(model, SMALL)) is None
    assert total_cost([Charge("openai/gpt-5-mini", SMALL), Charge(model, SMALL)]) is None
    assert total_cost([Charge(model, FAILED)]) is None


def test_a_refused_request_needs_no_price():
    answered = Charge("openai/gpt-5-mini", SMALL)
    assert total_cost([Charge("acme/unknown", FAILED), answered]) == cost_of(answered)
    assert total_cost([Charge("openai/gpt-5-mini", FAILED)]) == 0
    assert total_cost([]) == 0


def test_a_local_model_is_free_unless_it_has_a_price():
    assert cost_of(Charge("local/tiny.gguf", SMALL)) == 0
    set_price("tiny.gguf", input=1, output=1)
    assert cost_of(Charge("local/tiny.gguf", SMALL)) == Decimal("0.0011")


def test_the_most_exact_key_wins():
    table = Prices({key: {"input": n, "output": 0} for n, key in enumerate(["a/m", "m", "*"])})
    assert [table.get(model).input for model in ("A/M", "b/m", "b/other")] == [0, 1, 2]


@pytest.mark.parametrize("amount", [-1, float("nan"), float("inf"), "cheap", True, None, [1]])
def test_a_bad_amount_is_refused(amount):
    with pytest.raises((ConfigError, OptionError), match="The input price of 'a/b' must be a number"):
        set_price("a/b", input=amount, output=1)


def test_a_charge_survives_json():
    charge = Charge("a/b", SMALL, Prices({"*": {"input": 0.1, "output": 2, "cacheRead": 0.01}}).get("a/b"))
    assert msgspec.json.decode(msgspec.json.encode(charge), type=Charge) == charge


def test_the_list_is_loaded_only_when_needed_and_may_be_missing():
    program = """
import sys
from legato.models import Usage
from legato.models.prices import Charge, cost_of, set_price
set_price("openai/mine", input=1, output=1)
assert cost_of(Charge("openai/mine", Usage(1, 1))) > 0
assert cost_of(Charge("scripted", Usage(1, 1))) is None
assert "genai_prices" not in sys.modules
sys.modules["genai_prices"] = None
assert cost_of(Charge("openai/gpt-5-mini", Usage(1, 1))) is None
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("model", "same_as"),
    [
        ("azure-responses/gpt-4o-mini", "azure/gpt-4o-mini"),
        ("google/models/gemini-2.5-flash", "google/gemini-2.5-flash"),
        ("vertex/google/gemini-2.5-pro", "vertex/gemini-2.5-pro"),
    ],
)
def test_another_spelling_of_a_model_has_the_same_price(model, same_as):
    usage = Usage(input_tokens=1000, output_tokens=1000)
    assert cost_of(Charge(model, usage)) == cost_of(Charge(same_as, usage)) > 0


def test_vertex_keeps_its_price_for_a_model_that_the_gemini_api_reroutes():
    usage = Usage(input_tokens=100_000, output_tokens=10_000)
    assert cost_of(Charge("vertex/gemini-2.5-pro", usage)) == Decimal("0.225")
