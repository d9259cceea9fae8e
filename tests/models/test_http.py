import asyncio
import itertools
import socket
import ssl
import threading
import time
import traceback
from urllib.parse import quote

import pytest
import trustme
from aiohttp import web

from legato import Agent, get_model, parse_messages
from legato.errors import ConfigError, CredentialsError, ModelError
from legato.models import ModelRequest
from legato.models.transport.http import Endpoint, join_url
from tests.support import python, streamed, weather
from tests.support.provider import MODELS, Provider, calling, failing
from tests.support.wire import Chat


async def test_an_echoed_key_is_in_no_error(provider, caplog):
    provider.script(failing(401, body={"error": {"message": "Bad key sk-test-secret-key"}}))
    with pytest.raises(ModelError, match="Check the API key") as caught:
        await Agent(model=provider.model()).generate("hi")
    shown = [*traceback.format_exception(caught.value), repr(caught.value.result), caplog.text]
    assert "sk-test-secret-key" not in "".join(shown)


async def test_a_redirect_is_not_followed(provider):
    elsewhere = Provider()
    provider.script(failing(307, {"location": f"{elsewhere.url}/v1/chat/completions"}))
    with pytest.raises(ModelError, match="redirect"):
        await Agent(model=provider.model()).generate("hi")
    assert not elsewhere.requests


async def test_an_html_error_page_is_read_as_text(provider):
    provider.script(failing(502, body="<html><body><h1>Bad Gateway</h1></body></html>"))
    with pytest.raises(ModelError, match="HTTP 502: Bad Gateway"):
        await Agent(model=provider.model()).generate("hi", max_retries=0)


async def test_a_broken_chunk_is_a_model_error():
    has_read, has_hung_up = asyncio.Event(), asyncio.Event()

    async def answer(reader, writer):
        await reader.readuntil(b"{}")
        writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n")
        await has_read.wait()
        writer.write(b"not a size\r\n")
        await reader.read()
        has_hung_up.set()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = join_url(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "/")
        endpoint = Endpoint(url, proxy=None, ssl_context=None, timeout=30, max_bytes=100)
        body = endpoint.post({}, b"{}", on_reply=lambda _: None)
        await anext(body)
        has_read.set()
        await has_hung_up.wait()
        with pytest.raises(ModelError, match="cut off"):
            await anext(body)


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


async def test_a_refused_connection_is_retried(closed_port, waits):
    with pytest.raises(ModelError, match="3 attempts"):
        await Agent(model=get_model("vllm/x", base_url=f"http://127.0.0.1:{closed_port}")).generate("hi")


async def test_a_silent_provider_times_out_with_the_text_so_far(provider):
    provider.script({"text": "Do not", "cut": 1, "stall": True})
    with pytest.raises(ModelError, match="in time") as caught:
        await streamed(Agent(model=provider.model(timeout=0.5)))
    assert caught.value.result.text == "Do "


async def test_proxy_variables_are_honoured(provider, closed_port, monkeypatch):
    provider.otherwise = "ok"
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", provider.url)
    await Agent(model=get_model("vllm/x", base_url=f"http://127.0.0.1:{closed_port}/v1")).generate("hi")
    assert provider.headers[0]["host"] == f"127.0.0.1:{closed_port}"
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert (await Agent(model=provider.model()).generate("hi")).text == "ok"


@pytest.mark.parametrize(
    "program",
    [
        "asyncio.run(agent.generate('a')); asyncio.run(agent.generate('b'))",
        "agent.generate_sync('a'); agent.generate_sync('b')",
        # Python itself reports the sockets of a loop that is closed without being shut down.
        "import warnings; warnings.filterwarnings('ignore', 'unclosed (transport|<socket.socket)')\n"
        "loop = asyncio.new_event_loop(); loop.run_until_complete(agent.generate('a')); loop.close()",
        "loop = asyncio.new_event_loop(); loop.run_until_complete(agent.generate('a'))\n"
        "import warnings; warnings.filterwarnings('ignore', 'unclosed event loop')",
    ],
)
@pytest.mark.slow
def test_a_program_exits_without_a_warning(program, provider):
    provider.otherwise = "ok"
    start = (
        "import asyncio, sys, legato\nagent = legato.Agent(model=legato.get_model('vllm/x', base_url=sys.argv[1]))\n"
    )
    done = python(start + program, provider.url)
    assert (done.returncode, done.stderr) == (0, "")


def test_importing_loads_nothing_heavy():
    loaded = set(python("import sys, legato; print(*sys.modules)").stdout.split())
    assert "legato" in loaded
    assert not loaded & {"aiohttp", "pydantic", "jsonschema_rs", "opentelemetry", "numpy", "sqlite3", "click", "rich"}


def test_a_first_plain_run_loads_no_feature_that_is_off(provider):
    provider.otherwise = "ok"
    program = """
import sys, legato
legato.Agent(model=legato.get_model("vllm/x", base_url=sys.argv[1])).generate_sync("hi")
print(*sys.modules)
"""
    loaded = set(python(program, provider.url).stdout.split())
    assert "legato.models.protocols.chat" in loaded
    assert not loaded & {"pydantic", "jsonschema_rs", "opentelemetry", "numpy", "sqlite3", "regex", "genai_prices"}
    features = [
        *("durable", "evals", "knowledge", "memory", "processors", "scorers", "server", "storage", "workflows"),
        *("models.clouds.base", "models.local", "models.protocols.responses", "models.transport.tokens"),
        *("runlog.observer", "schemas.extract", "telemetry.spans", "tools.conversion", "tools.signature", "workspace"),
    ]
    assert [feature for feature in features if f"legato.{feature}" in loaded] == []


async def test_a_server_that_stops_reading_a_large_request_times_out():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        model = get_model("vllm/x", base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}", timeout=0.3)
        with pytest.raises(ModelError, match="in time"):
            await Agent(model=model).generate("a" * 30_000_000, max_retries=0)


async def test_a_large_request_arrives_whole(provider):
    provider.script("ok")
    assert (await Agent(model=provider.model()).generate("a" * 3_000_000)).text == "ok"
    assert len(provider.requests[0]["messages"][0]["content"]) == 3_000_000


async def test_a_web_page_in_place_of_a_stream_points_at_the_base_url(provider):
    provider.script({"body": "<!doctype html><title>Chat</title>"})
    with pytest.raises(ModelError, match="check the base URL"):
        await streamed(Agent(model=provider.model()))


async def test_a_missing_key_is_named_and_the_next_model_is_tried(provider, monkeypatch):
    keyless = get_model("openai/gpt-5-mini", base_url=provider.url)
    with pytest.raises(CredentialsError, match="OPENAI_API_KEY"):
        await Agent(model=keyless).generate("hi")
    provider.script("first", "second")
    result = await Agent(model=[keyless, provider.model()]).generate("hi")
    assert result.text == "first"
    assert "tried next" in result.warnings[0]
    monkeypatch.setenv("OPENAI_API_KEY", " set-later\n")
    await Agent(model=keyless).generate("hi")
    assert provider.headers[1]["authorization"] == "Bearer set-later"


@pytest.mark.parametrize("name", MODELS)
async def test_functions_are_asked_once_for_each_request(name, provider, waits):
    keys, traces, threads = itertools.count(1), itertools.count(1), set()

    def key():
        threads.add(threading.current_thread())
        return f"key-{next(keys)}\n"

    async def headers():
        return {"X-Trace": str(next(traces)), "x-none": None}

    provider.script(failing(500), calling(("weather", {"city": "Oslo"})), "ok")
    await Agent(model=provider.model(name, api_key=key, headers=headers), tools=[weather]).generate("hi")
    for number, sent in enumerate(provider.headers, 1):
        assert {f"key-{number}", f"Bearer key-{number}"} & {*sent.values()}
        assert sent["x-trace"] == str(number)
    assert next(keys) == next(traces) == 4
    assert threading.current_thread() not in threads


def locked_vault():
    raise RuntimeError("the vault's password is hunter2")


@pytest.mark.parametrize(
    ("options", "error", "said"),
    [
        ({"api_key": locked_vault}, CredentialsError, "api_key function of openai-chat raised RuntimeError"),
        ({"api_key": lambda: None}, CredentialsError, "not NoneType"),
        ({"api_key": lambda: " "}, CredentialsError, "blank"),
        ({"api_key": lambda: "hunter2\r\nx-admin: 1"}, ConfigError, "line break"),
        ({"headers": lambda: ["hunter2"]}, ConfigError, "a dict"),
    ],
)
async def test_a_function_that_fails_sends_nothing(options, error, said, provider):
    with pytest.raises(error, match=said) as caught:
        await Agent(model=provider.model(**options)).generate("hi")
    assert "hunter2" not in str(caught.value)
    assert not provider.requests


async def test_a_long_key_that_is_cut_short_in_a_quotation_is_in_no_error(provider):
    key = "token-" + "0123456789" * 200
    provider.script(failing(401, body={"error": {"message": f"Bad key {key}"}}))
    with pytest.raises(ModelError, match=r"Bad key \[redacted\] Check"):
        await Agent(model=provider.model(api_key=lambda: key)).generate("hi")


@pytest.mark.parametrize("form", ["message", "document", "page"])
async def test_no_piece_of_a_key_is_left_where_a_long_error_is_cut(form, provider):
    for length in range(900, 1010, 5):
        said = "." * length + "sk-test-secret-key" + "." * 5000
        bodies = {"message": {"error": {"message": said}}, "document": {"detail": said}, "page": f"<p>{said}</p>"}
        error = await failure_of(provider, failing(401, body=bodies[form]))
        assert "sk-" not in str(error)
        assert str(error).endswith("Check the API key.")
        assert len(str(error)) < 1100


async def test_a_key_in_the_query_of_the_base_url_is_in_no_error(provider):
    key = "0123456789abcdefgh/tail+end=="
    base_url = f"{provider.url}/v1?api-version=2024-10-21&code={quote(key, safe='')}"
    provider.script(lambda _: failing(404, body=f"No route {provider.paths[-1]} for {key}"))
    with pytest.raises(ModelError) as caught:
        await Agent(model=provider.model(base_url=base_url)).generate("hi")
    assert "?api-version=2024-10-21&code=[redacted] for [redacted] Check" in str(caught.value)


@pytest.mark.parametrize("key", ["pk-9fQ2x7LmA4c8Zr1TbV0e", "6f1c2a9e-77b3-4d10-9a5e-0c8d3f2b1a47"])
async def test_a_key_in_the_path_of_the_base_url_is_in_no_error(key, provider):
    provider.script(lambda _: failing(404, body=f"No route {provider.paths[-1]}"))
    with pytest.raises(ModelError, match=r"No route /gateway/\[redacted\]/v1/chat/completions"):
        await Agent(model=provider.model(base_url=f"{provider.url}/gateway/{key}/v1")).generate("hi")


async def test_two_tokens_with_the_same_start_are_both_in_no_error(provider):
    first, second = "eyJhbGciOiJSUzI1NiJ9.first", "eyJhbGciOiJSUzI1NiJ9.other-token"
    provider.script(failing(401, body=f"Bad {first} and {second}"))
    with pytest.raises(ModelError, match=r"Bad \[redacted\] and \[redacted\] Check"):
        await Agent(model=provider.model(api_key=first, headers={"x-gateway-token": second})).generate("hi")


async def failure_of(provider, reply, name=MODELS[0], stream=False):
    provider.script(reply)
    request = ModelRequest(parse_messages("hi"), stream=stream)
    with pytest.raises(ModelError) as caught:
        await anext(provider.model(name).respond(request))
    assert request.report.server_address == "127.0.0.1"
    return caught.value


@pytest.mark.parametrize(
    "reply",
    [
        failing(500, {"X-Request-Id": "req_1"}),
        failing(400, {"apim-request-id": "req_1"}),
        failing(400, body={"error": {"message": "No."}, "request_id": "req_1"}),
        failing(200, {"request-id": "req_1"}, body={"error": {"message": "No."}}),
        failing(200, {"request-id": "req_1"}, body="<html>"),
    ],
)
async def test_an_error_has_the_providers_request_id(reply, provider):
    assert (await failure_of(provider, reply)).request_id == "req_1"


@pytest.mark.parametrize(
    ("message", "overflow"),
    [
        ("This model's maximum prompt length is 131072 but the request contains 150000 tokens.", True),
        ("Please reduce the length of the messages or completion.", True),
        ("input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000", True),
        ("The name is too long.", False),
    ],
)
async def test_an_overflow_is_known_in_each_providers_words(message, overflow, provider):
    error = await failure_of(provider, failing(400, body={"error": {"message": message}}))
    assert error.context_overflow == overflow


async def test_a_failed_response_is_retried_only_if_the_fault_can_pass(provider):
    from openai.types.responses import ResponseError

    retried = set()
    for code in ResponseError.model_json_schema()["properties"]["code"]["enum"]:
        event = {"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": "No."}}}
        if (await failure_of(provider, {"events": [event]}, "openai/gpt-5-mini", stream=True)).retryable:
            retried.add(code)
    assert retried == {"server_error", "rate_limit_exceeded", "vector_store_timeout"}


@pytest.mark.parametrize(("code", "retryable"), [("1113", False), (1113, False), ("1302", True), ("11130", True)])
async def test_an_empty_balance_is_not_retried(code, retryable, provider):
    error = await failure_of(provider, failing(429, body={"error": {"code": code, "message": "No."}}), "zai/glm-5")
    assert error.retryable == retryable


@pytest.fixture
def set_proxy(monkeypatch):
    def set_proxy(address, no_proxy=""):
        for name in ("http_proxy", "https_proxy", "no_proxy"):
            monkeypatch.delenv(name.upper(), raising=False)
            monkeypatch.setenv(name, no_proxy if name == "no_proxy" else address)

    return set_proxy


async def test_no_proxy_takes_ranges(provider, closed_port, set_proxy):
    provider.script("ok")
    set_proxy(f"http://127.0.0.1:{closed_port}", "example.com, ::1/128, 127.0.0.0/8")
    assert (await Agent(model=provider.model()).generate("hi")).text == "ok"


async def test_a_socks_proxy_is_refused_without_its_password(provider, closed_port, set_proxy):
    set_proxy(f"socks5://ada:hunter2@127.0.0.1:{closed_port}")
    with pytest.raises(ModelError, match="socks5 proxy is not supported") as caught:
        await Agent(model=provider.model()).generate("hi")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


async def test_a_proxy_that_refuses_the_password_is_asked_once(closed_port, set_proxy, waits):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        set_proxy(f"http://ada:hunter2@127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        with pytest.raises(ModelError, match="password in the proxy's URL") as caught:
            await Agent(model=get_model("vllm/x", base_url=f"https://127.0.0.1:{closed_port}")).generate("hi")
    assert (caught.value.status, waits) == (407, [])
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.fixture
async def company(tmp_path, set_proxy):
    """A provider behind a company's own certificate authority: its URL, its TLS context, and the authority."""
    set_proxy("")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    async def answer(request):
        await request.read()
        converse = {"output": {"message": {"content": [{"text": "ok"}]}}, "stopReason": "end_turn"}
        response = web.json_response(Chat().whole({"text": "ok"}) | converse)
        response.force_close()
        return response

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    yield f"https://127.0.0.1:{runner.addresses[0][1]}", context, authority
    await runner.cleanup()


@pytest.mark.parametrize(("name", "variable"), [("vllm/x", "SSL_CERT_FILE"), ("bedrock/x", "AWS_CA_BUNDLE")])
async def test_a_companys_authority_is_trusted_once_it_is_named(name, variable, company, tmp_path, monkeypatch, waits):
    agent = Agent(model=lambda _: get_model(name, base_url=company[0], api_key="key"))
    with pytest.raises(ModelError, match="SSL_CERT_FILE"):
        await agent.generate("hi")
    assert not waits
    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    assert (await agent.generate("hi")).text == "ok"


async def test_a_client_certificate_is_sent(company):
    url, server_context, authority = company
    server_context.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(server_context)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    authority.issue_cert("client.test").configure_cert(context)
    assert (await Agent(model=get_model("vllm/x", base_url=url, ssl_context=context)).generate("hi")).text == "ok"


async def test_each_request_has_its_own_limit_on_silence(provider):
    provider.otherwise = {"text": "Do not", "cut": 1, "stall": True}
    patient = asyncio.create_task(streamed(Agent(model=provider.model(timeout=600))))
    hasty = [streamed(Agent(model=provider.model(timeout=seconds))) for seconds in (0.6, 0.3, 0.31)]
    errors = await asyncio.gather(*hasty, return_exceptions=True)
    assert all(isinstance(error, ModelError) and "in time" in str(error) for error in errors)
    assert not patient.done()
    patient.cancel()
    with pytest.raises(asyncio.CancelledError):
        await patient


async def test_a_slow_reader_is_no_silence_of_the_provider(provider):
    words = "word " * 500
    provider.script(words)
    async with Agent(model=provider.model(timeout=0.5)).stream("hi", max_retries=0) as run:
        first = await anext(run.text_stream)
        await asyncio.sleep(1)
        rest = [text async for text in run.text_stream]
    assert first + "".join(rest) == words


async def test_a_reply_that_came_while_the_loop_was_blocked_is_in_time(provider):
    def answer_late(body):
        time.sleep(0.1)
        return "ok"

    provider.otherwise = answer_late
    run = asyncio.create_task(Agent(model=provider.model(timeout=0.5)).generate("hi", max_retries=0))
    while not provider.requests:
        await asyncio.sleep(0.01)
    time.sleep(1)
    assert (await run).text == "ok"
