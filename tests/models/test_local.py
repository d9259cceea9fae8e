"""The real embedded model, and the real llama.cpp server."""

import sys
from pathlib import Path
from subprocess import run
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from legato import Agent, get_model, tool
from legato.errors import ConfigError, ModelError
from legato.messages import Message, ToolResult
from legato.models import ModelRequest
from legato.models.local.prompted_tools import respond_with_prompted_tools
from legato.models.local.weights import gguf_path
from tests.support import ROOT, missing, streamed, text_of, weather

pytestmark = pytest.mark.xdist_group("local")
SMALL = "local/smollm2-135m"


@pytest.fixture(scope="module")
def weights():
    try:
        return gguf_path("smollm2-135m")
    except ModelError:
        return missing("SmolLM2-135M from huggingface.co")


@pytest.mark.slow
def test_the_demo_calls_a_tool(weights):
    done = run([sys.executable, ROOT / "examples" / "demo.py"], capture_output=True, text=True, check=True)
    assert "order_status({'order_id': 'B42'})" in done.stdout
    assert "waiting for payment" in done.stdout.partition("Answer:")[2]


async def test_it_is_greedy_and_streams(weights):
    agent, options = Agent(model=SMALL), {"model_settings": {"max_output_tokens": 8}}
    events, result = await streamed(agent, "Count from one to fifty.", **options)
    assert text_of(events) == (await agent.generate("Count from one to fifty.", **options)).text
    assert (result.finish_reason, result.usage.output_tokens) == ("length", 8)


@pytest.mark.slow
async def test_a_grammar_holds_it_to_a_schema_and_to_a_forced_call(weights):
    class Verdict(BaseModel):
        mood: Literal["positive", "negative"]

    def light(on: bool) -> None:
        """Switch the light."""

    agent = Agent(model=f"local/{weights}")
    assert isinstance((await agent.generate_legacy("I love it!", output=Verdict)).object, Verdict)
    forced = await agent.generate("Light, please.", client_tools=[light], tool_choice="required")
    assert type(forced.pending_tool_calls[0].args["on"]) is bool


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (path := tmp_path / "a.gguf").write_text("hello")
    with pytest.raises(ConfigError, match="not a GGUF"):
        get_model(f"local/{path}")


def test_an_interrupted_conversion_leaves_no_model(weights, tmp_path, monkeypatch):
    import gguf

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setenv("LEGATO_CACHE", str(tmp_path))
    monkeypatch.setattr(gguf.quants, "quantize", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gguf_path("smollm2-135m")
    assert not list(Path(tmp_path).glob("*.gguf"))


@pytest.fixture(scope="module")
def server(weights):
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel = str(weights), 1024, 1
    params.verbosity, params.ui, params.offline, params.hostnames = 0, False, True, ["127.0.0.1"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    return xllamacpp.Server(params)


@pytest.mark.parametrize("provider_name", ["openai-chat", "openai", "anthropic"])
@pytest.mark.slow
async def test_a_conversation_with_llama_cpp(provider_name, server):
    model = get_model(f"{provider_name}/smol", base_url=f"{server.listening_address}/v1", api_key="")
    agent = Agent(model=model, default_options={"model_settings": {"temperature": 0, "max_output_tokens": 24}})
    first = await agent.generate("What is the capital of France?")
    events, second = await streamed(
        agent, ["What is the capital of France?", *first.messages, "What is the capital of Italy?"]
    )
    assert "Paris" in first.text
    assert "Rome" in text_of(events)
    assert second.usage.input_tokens > first.usage.input_tokens > 0


@pytest.mark.slow
async def test_the_grammar_keeps_to_a_pattern_whatever_the_stop_sequences(weights):
    def deliver(postcode: Annotated[str, Field(pattern=r"^\d{2}[\d]$")]) -> None:
        """Deliver a parcel."""

    settings = {"stop_sequences": ["name"]}
    result = await Agent(model=SMALL).generate(
        "Deliver it to Oslo.", client_tools=[deliver], tool_choice="required", model_settings=settings
    )
    assert result.pending_tool_calls[0].args["postcode"].isdigit()


async def test_it_reads_a_json_file(weights):
    message = {"role": "user", "content": [{"type": "file", "data": b"[1]", "mimeType": "application/json"}]}
    assert (await Agent(model=SMALL).generate(message, model_settings={"max_output_tokens": 2})).text


async def test_a_prompted_result_asks_for_the_answer(provider):
    provider.script("Mild.")
    messages = [Message("tool", (ToolResult("c", "weather", "mild"),))]
    async for _ in respond_with_prompted_tools(provider.model(), ModelRequest(messages, [tool(weather)])):
        pass
    assert provider.requests[0]["messages"][-1]["content"].startswith("Result: mild\nNow answer")
