"""Each cloud's address and credentials, through its real library."""

import asyncio
import datetime
import logging
import sys
import threading
import time
import traceback
from unittest import mock

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials, RefreshableCredentials
from botocore.session import Session

from legato import Agent, get_model
from legato.errors import ConfigError, CredentialsError, MissingExtraError, ModelError
from legato.models.transport.http import Endpoint
from tests.support import python, streamed, weather
from tests.support.provider import Provider, calling, eventually, failing

CLAUDE = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
KEYS = Credentials("AKIDEXAMPLE0", "wJalrXUtnFEMI/K7MDENG+secret", "FwoGZXIvYXdz" + "session0123456789+/" * 80)


class SignatureChecker(Provider):
    """Signs what arrived once more, with botocore, and refuses a request whose signature differs."""

    async def _answer(self, request, body):
        sent = dict(field.split("=") for field in request.headers["authorization"].replace(",", "").split()[1:])
        access_key, _, self.region, service, _ = sent["Credential"].split("/")
        names = sent["SignedHeaders"].split(";")
        again = AWSRequest(
            "POST",
            f"{self.url}{request.raw_path}",
            {name: request.headers[name] for name in names},
            await request.read(),
        )
        again.context["timestamp"] = request.headers["x-amz-date"]
        signer = SigV4Auth(KEYS, "bedrock", self.region)
        with mock.patch("botocore.auth.logger"):
            expected = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
        required = {"host", "content-type", *(name for name in request.headers if name.startswith("x-amz-"))}
        if (sent["Signature"], access_key, service) != (expected, KEYS.access_key, "bedrock") or required - {*names}:
            self.replies.insert(0, failing(403, body={"message": "The signature does not match."}))
        return await super()._answer(request, body)


@pytest.fixture(scope="module")
def running_checker():
    return SignatureChecker()


@pytest.fixture
def aws(running_checker):
    running_checker.reset()
    running_checker.otherwise = "ok"
    return running_checker


@pytest.fixture
def clock(monkeypatch):
    """Moves the time forward, for the cache of tokens alone."""

    class Clock:
        ahead = 0

        def time(self):
            return time.time() + self.ahead

    monkeypatch.setattr("legato.models.transport.tokens.time", Clock())
    return sys.modules["legato.models.transport.tokens"].time


def bearers(provider):
    return [headers["authorization"].removeprefix("Bearer ") for headers in provider.headers]


async def url_of(name, **options):
    """Where a model would send its request. Nothing is sent."""

    async def post(endpoint, *args):
        raise ModelError(f"<{endpoint.url}>")
        yield

    with mock.patch.object(Endpoint, "post", post), pytest.raises(ModelError, match="<http") as caught:
        await Agent(model=get_model(name, api_key="key", **options)).generate("hi")
    return str(caught.value).partition("<")[2].partition(">")[0]


@pytest.mark.parametrize("name", [CLAUDE, "bedrock/arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.a b~é"])
@pytest.mark.parametrize("rest", ["", "/gate way/?b=2&a=x y&a=+"])
async def test_a_signature_is_the_one_that_botocore_computes(name, rest, aws):
    headers = {"X-Amz-Note": " two   spaces ", "x-other": "1"}
    model = get_model(name, base_url=aws.url + rest, region=" EU-West-1 ", credentials=KEYS, headers=headers)
    assert (await Agent(model=model).generate("héllo \ud800")).text == "ok"
    assert (await streamed(Agent(model=model), "a" * 1_100_000))[1].text == "ok"
    assert (aws.region, aws.headers[0]["x-amz-security-token"]) == ("eu-west-1", KEYS.token)


async def test_the_checker_refuses_another_key(aws):
    model = get_model(CLAUDE, base_url=aws.url, region="us-east-1", credentials=Credentials(KEYS.access_key, "other"))
    with pytest.raises(ModelError, match="does not match"):
        await Agent(model=model).generate("hi")


async def test_a_session_gives_keys_and_region_and_comes_before_a_token_in_the_environment(aws, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bearer-token")
    session = Session()
    session.set_credentials(KEYS.access_key, KEYS.secret_key, KEYS.token)
    session.set_config_variable("region", "ap-south-1")
    await Agent(model=get_model(CLAUDE, base_url=aws.url, credentials=session)).generate("hi")
    assert aws.region == "ap-south-1"


async def test_without_options_botocore_is_asked_for_keys_and_region(aws, monkeypatch, tmp_path):
    (tmp_path / "AWS_CONFIG_FILE").write_text("[default]\nregion = ca-central-1\n")
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", aws.url)
    with mock.patch.object(Session, "get_credentials", return_value=KEYS) as chain:
        for _ in range(3):
            await Agent(model=CLAUDE).generate("hi")
    assert (aws.region, chain.call_count) == ("ca-central-1", 1)


async def test_a_roles_keys_are_renewed_off_the_loop(aws):
    threads = []

    def assume_role():
        threads.append(threading.current_thread())
        end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=100 if len(threads) < 3 else 3600)
        keys = {"access_key": KEYS.access_key, "secret_key": KEYS.secret_key}
        return keys | {"token": f"token-{len(threads)}", "expiry_time": end.isoformat()}

    role = RefreshableCredentials.create_from_metadata(assume_role(), assume_role, "assume-role")
    agent = Agent(model=get_model(CLAUDE, base_url=aws.url, region="us-east-1", credentials=role))
    for _ in range(3):
        await agent.generate("hi")
    assert [headers["x-amz-security-token"] for headers in aws.headers] == ["token-2", "token-3", "token-3"]
    assert threading.current_thread() not in threads[1:]


async def test_no_aws_credential_is_shown(aws, caplog):
    caplog.set_level(logging.DEBUG)
    echo = f"Signed by {KEYS.access_key}. The canonical string should have been x-amz-security-token:{KEYS.token}"
    aws.script(failing(403, body={"message": echo}))
    model = get_model(CLAUDE, base_url=aws.url, region="us-east-1", credentials=KEYS)
    with pytest.raises(ModelError, match="canonical string") as caught:
        await Agent(model=model).generate("hi")
    shown = "".join([*traceback.format_exception(caught.value), repr(caught.value.result), repr(model), caplog.text])
    assert not any(secret in shown for secret in (KEYS.access_key, KEYS.secret_key, "session0123"))


def test_a_bearer_token_needs_no_library_and_no_region(provider):
    provider.otherwise = "ok"
    program = f"""
import os, sys, legato
os.environ["AWS_BEARER_TOKEN_BEDROCK"] = "bearer-token"
legato.Agent(model=legato.get_model({CLAUDE!r}, base_url=sys.argv[1])).generate_sync("hi")
print([name for name in sys.modules if name.startswith(("botocore", "google.auth", "azure"))])
"""
    done = python(program, provider.url)
    assert (done.stdout, bearers(provider)) == ("[]\n", ["bearer-token"]), done.stderr


@pytest.mark.parametrize(
    ("name", "options", "variables", "url"),
    [
        (
            "bedrock/amazon.nova-pro-v1:0",
            {},
            {"AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "us-east-1"},
            "https://bedrock-runtime.eu-west-1.amazonaws.com/model/amazon.nova-pro-v1%3A0/converse",
        ),
        (
            "bedrock/arn:aws-cn:bedrock:cn-north-1:1:x/y",
            {},
            {"AWS_REGION": "eu-west-1"},
            "https://bedrock-runtime.cn-north-1.amazonaws.com.cn/model/arn%3Aaws-cn%3Abedrock%3Acn-north-1%3A1%3Ax%2Fy/converse",
        ),
        (
            " Vertex/gemini-3-flash",
            {},
            {"GOOGLE_CLOUD_PROJECT": "shop", "GOOGLE_CLOUD_LOCATION": "global"},
            "https://aiplatform.googleapis.com/v1beta1/projects/shop/locations/global/publishers/google/models/gemini-3-flash:generateContent",
        ),
        (
            "vertex/claude-sonnet-4-5@20250929",
            {"region": "EU", "project": "shop"},
            {},
            "https://aiplatform.eu.rep.googleapis.com/v1/projects/shop/locations/eu/publishers/anthropic/models/claude-sonnet-4-5@20250929:rawPredict",
        ),
        (
            "vertex/google/gemini-3-flash",
            {"base_url": "https://gateway.test/v1/projects/p/locations/l/"},
            {},
            "https://gateway.test/v1/projects/p/locations/l/publishers/google/models/gemini-3-flash:generateContent",
        ),
        (
            "azure/prod",
            {},
            {"AZURE_OPENAI_ENDPOINT": "https://shop.openai.azure.com/"},
            "https://shop.openai.azure.com/openai/v1/chat/completions",
        ),
        (
            "azure/prod",
            {"base_url": "https://shop.openai.azure.com/openai/deployments/prod?api-version=2024-10-21"},
            {},
            "https://shop.openai.azure.com/openai/deployments/prod/chat/completions?api-version=2024-10-21",
        ),
        (
            "azure-responses/prod",
            {"base_url": "https://shop.openai.azure.com/openai/deployments/prod?api-version=2024-10-21"},
            {},
            "https://shop.openai.azure.com/openai/v1/responses",
        ),
    ],
)
async def test_addresses(name, options, variables, url, monkeypatch):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert await url_of(name, **options) == url


SERVICES = "services = own\n[services own]\nbedrock_runtime =\n  endpoint_url = https://service.test\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("region", "variables", "profile"),
    [
        *((region, {}, "") for region in ("eusc-de-east-1", "us-gov-west-1", "us-iso-east-1", "us-isob-east-1")),
        ("us-east-1", {"AWS_USE_FIPS_ENDPOINT": "True"}, ""),
        ("cn-north-1", {"AWS_USE_DUALSTACK_ENDPOINT": "true"}, ""),
        ("us-east-1", {}, "use_fips_endpoint = true\n"),
        ("us-east-1", {"AWS_USE_FIPS_ENDPOINT": "false"}, "use_fips_endpoint = true\n"),
        ("us-east-1", {"AWS_ENDPOINT_URL": "https://all.test"}, SERVICES),
        ("us-east-1", {}, f"endpoint_url = https://profile.test\n{SERVICES}"),
        (
            "us-east-1",
            {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "https://a.test"},
            "ignore_configured_endpoint_urls = true\n",
        ),
    ],
)
async def test_bedrocks_address_is_the_one_that_botocore_gives(region, variables, profile, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(f"[default]\n{profile}")
    for variable, value in {**variables, "AWS_CONFIG_FILE": str(tmp_path / "config")}.items():
        monkeypatch.setenv(variable, value)
    client = Session().create_client("bedrock-runtime", region, aws_access_key_id="id", aws_secret_access_key="key")
    assert await url_of("bedrock/m", region=region) == f"{client.meta.endpoint_url}/model/m/converse"


@pytest.mark.slow
@pytest.mark.parametrize("region", ["us-east5", "us", "global"])
async def test_claude_on_vertex_is_asked_as_anthropics_sdk_asks(region, provider):
    from anthropic import AsyncAnthropicVertex

    provider.otherwise = "ok"
    model = "claude-sonnet-4-5@20250929"
    async with AsyncAnthropicVertex(region=region, project_id="shop", access_token="token") as sdk:
        assert (await url_of(f"vertex/{model}", region=region, project="shop")).startswith(str(sdk.base_url))
        messages = [{"role": "user", "content": [{"type": "text", "text": "hi"}]}]
        await sdk.with_options(base_url=f"{provider.url}/v1").messages.create(
            model=model, max_tokens=9, messages=messages
        )
    ours = get_model(f"vertex/{model}", base_url=provider.url, region=region, project="shop", api_key="token")
    await Agent(model=ours).generate("hi", model_settings={"max_output_tokens": 9})
    assert provider.requests[1].pop("anthropic_version") == "vertex-2023-10-16"
    del provider.requests[0]["anthropic_version"]
    assert (provider.paths[0], provider.requests[0]) == (provider.paths[1], provider.requests[1])
    assert bearers(provider) == ["token", "token"]


@pytest.mark.slow
async def test_gemini_on_vertex_is_asked_as_googles_sdk_asks(provider):
    from google import genai
    from google.oauth2.credentials import Credentials as AccessToken

    provider.otherwise = "ok"
    place = {"project": "shop", "credentials": AccessToken("token")}
    with genai.Client(vertexai=True, location="us-east5", http_options={"base_url": provider.url}, **place) as sdk:
        sdk.models.generate_content(model="gemini-3-flash", contents="hi")
    await Agent(model=get_model("vertex/gemini-3-flash", base_url=provider.url, region="us-east5", **place)).generate(
        "hi"
    )
    assert provider.paths[0] == provider.paths[1]
    assert provider.requests[0]["contents"] == provider.requests[1]["contents"]


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        (CLAUDE, {}, "AWS_REGION"),
        (CLAUDE, {"api_key": "key", "region": "example.com/"}, "not a region"),
        ("vertex/gemini-3-flash", {}, "GOOGLE_CLOUD_LOCATION"),
        ("vertex/claude-opus-4-7", {"api_key": "key", "region": "global"}, "GOOGLE_CLOUD_PROJECT"),
        ("azure/prod", {}, "AZURE_OPENAI_ENDPOINT"),
    ],
)
async def test_a_missing_setting_is_named_before_any_request(name, options, advice):
    with mock.patch.object(Endpoint, "post") as post, pytest.raises(CredentialsError, match=advice):
        await Agent(model=get_model(name, **options)).generate("hi")
    assert not post.called


async def test_missing_credentials_are_named_and_the_next_model_is_tried(provider, monkeypatch):
    from azure.core.exceptions import ClientAuthenticationError
    from google.auth.exceptions import DefaultCredentialsError

    monkeypatch.setattr(Session, "get_credentials", lambda self: None)
    monkeypatch.setattr("google.auth.default", mock.Mock(side_effect=DefaultCredentialsError("Not found.")))
    monkeypatch.setattr(
        "azure.identity.DefaultAzureCredential", mock.Mock(side_effect=ClientAuthenticationError("No."))
    )
    models = {
        "AWS_ACCESS_KEY_ID": get_model(CLAUDE, base_url=provider.url, region="us-east-1"),
        "GOOGLE_APPLICATION_CREDENTIALS": get_model("vertex/gemini-3-flash", base_url=provider.url),
        "AZURE_OPENAI_API_KEY": get_model("azure/prod", base_url=provider.url),
    }
    for advice, model in models.items():
        with pytest.raises(CredentialsError, match=advice):
            await Agent(model=model).generate("hi")
    provider.script("ok")
    result = await Agent(model=[*models.values(), provider.model()]).generate("hi")
    assert (result.text, len(result.warnings), len(provider.requests)) == ("ok", 3, 1)


async def test_a_missing_library_gives_the_install_command(provider, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    with pytest.raises(MissingExtraError, match=r"AZURE_OPENAI_API_KEY.*\[azure\]") as caught:
        await Agent(model=get_model("azure/prod", base_url=provider.url)).generate("hi")
    assert isinstance(caught.value, CredentialsError)


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("openai/gpt-5", {"region": "eu"}, "takes no region"),
        ("local", {"project": "shop"}, "takes no project"),
        (CLAUDE, {"credentials": {"key": "secret"}}, "boto3"),
        (CLAUDE, {"credentials": KEYS, "api_key": "key"}, "not both"),
        ("vertex/gemini-3-flash", {"credentials": "key.json"}, "google.auth"),
        ("azure/prod", {"credentials": mock.AsyncMock()}, "get_bearer_token_provider"),
    ],
)
def test_an_option_that_cannot_work_is_refused_at_once(name, options, said):
    with pytest.raises(ConfigError, match=said):
        get_model(name, **options)


@pytest.fixture
def vertex(provider, service_account):
    """An agent whose model is built anew for each run."""
    provider.otherwise = "ok"
    return Agent(model=lambda _: get_model("vertex/gemini-3-flash", base_url=provider.url, credentials=service_account))


async def test_one_token_serves_all_runs_and_loops_and_no_run_can_cancel_it(vertex, provider, token_server):
    token_server.may_answer.clear()
    runs = [asyncio.create_task(vertex.generate("hi")) for _ in range(20)]
    runs.append(asyncio.create_task(asyncio.to_thread(vertex.generate_sync, "hi")))
    await eventually(lambda: token_server.requests)  # the loop runs while the token server is silent
    runs.pop(0).cancel()
    token_server.may_answer.set()
    await asyncio.gather(*runs)
    assert (bearers(provider), len(token_server.requests)) == (["access-token-1"] * 20, 1)
    assert "/projects/shop/locations/global/" in provider.paths[0]


async def test_a_token_is_renewed_before_it_ends_and_no_run_waits(vertex, provider, token_server, clock):
    await vertex.generate("hi")
    clock.ahead = 3400
    token_server.may_answer.clear()
    await asyncio.gather(*[vertex.generate("hi") for _ in range(5)])
    await eventually(lambda: len(token_server.requests) == 2)
    clock.ahead = 0
    token_server.may_answer.set()
    await eventually(lambda: "legato-token" not in [thread.name for thread in threading.enumerate()])
    await vertex.generate("hi")
    assert bearers(provider) == ["access-token-1"] * 6 + ["access-token-2"]


async def test_a_failed_renewal_leaves_the_token_in_use_until_it_ends(vertex, provider, token_server, clock, caplog):
    await vertex.generate("hi")
    token_server.refuses = True
    clock.ahead = 3400
    await vertex.generate("hi")
    await eventually(lambda: "could not be renewed" in caplog.text)
    await vertex.generate("hi")
    assert (bearers(provider), len(token_server.requests)) == (["access-token-1"] * 3, 2)

    clock.ahead = 3590
    first, second = await asyncio.gather(vertex.generate("a"), vertex.generate("b"), return_exceptions=True)
    assert isinstance(first, CredentialsError)
    assert "revoked" in str(first)
    assert first.result.run_id != second.result.run_id
    shown = "".join([*traceback.format_exception(first), caplog.text])
    assert not any(form["assertion"][40:80] in shown for form in token_server.requests)


async def test_a_refused_token_is_replaced_once(vertex, provider, waits):
    await vertex.generate("hi")
    provider.script(failing(401))
    await vertex.generate("hi")
    provider.otherwise = failing(401)
    with pytest.raises(ModelError, match="401"):
        await vertex.generate("hi")
    assert [token[-1] for token in bearers(provider)] == ["1", "1", "2", "2", "3"]


async def test_a_silent_token_server_times_out(provider, service_account, token_server):
    token_server.may_answer.clear()
    model = get_model("vertex/gemini-3-flash", base_url=provider.url, credentials=service_account, timeout=0.1)
    with pytest.raises(CredentialsError, match="in time") as caught:
        await Agent(model=model).generate("hi", max_retries=0)
    assert caught.value.retryable


async def test_googles_default_credentials_give_the_project_and_who_pays(provider, service_account, monkeypatch):
    provider.otherwise = "ok"
    found = [service_account.with_scopes(["scope"]).with_quota_project("payer"), None]
    monkeypatch.setattr("google.auth.default", lambda scopes: found)
    agent = Agent(model=get_model("vertex/claude-sonnet-4-6", base_url=provider.url, region="us-east5"))
    with pytest.raises(CredentialsError, match="GOOGLE_CLOUD_PROJECT"):
        await agent.generate("hi")
    found[1] = "found"
    await agent.generate("hi")
    assert provider.paths[0].startswith("/v1/projects/found/locations/us-east5/publishers/anthropic/")
    assert (bearers(provider), provider.headers[0]["x-goog-user-project"]) == (["access-token-1"], "payer")


@pytest.mark.parametrize("is_default", [False, True])
async def test_entra_gives_a_bearer_token(is_default, provider, entra, token_server, monkeypatch):
    provider.otherwise = "ok"
    if is_default:
        monkeypatch.setattr("azure.identity.DefaultAzureCredential", lambda connection_verify: entra)
    for name in ("azure/prod", "azure-responses/prod"):
        model = get_model(name, base_url=provider.url, credentials=None if is_default else entra)
        await Agent(model=model).generate("hi")
    assert bearers(provider) == ["access-token-1"] * 2
    assert "api-key" not in provider.headers[0]
    assert [form["scope"] for form in token_server.requests] == ["https://ai.azure.com/.default"]


async def test_entras_refusal_shows_no_secret(provider, entra, token_server):
    token_server.refuses = True
    with pytest.raises(CredentialsError, match="revoked") as caught:
        await Agent(model=get_model("azure/prod", base_url=provider.url, credentials=entra)).generate("hi")
    assert token_server.requests[0]["client_secret"] not in "".join(traceback.format_exception(caught.value))
    assert not caught.value.retryable


async def test_azure_takes_a_key_or_a_token(provider, monkeypatch):
    provider.otherwise = "ok"
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "from-variable")
    for api_key in ("key", lambda: "from-function", None):
        await Agent(model=get_model("azure/prod", base_url=provider.url, api_key=api_key)).generate("hi")
    sent = [(headers.get("api-key"), headers.get("authorization")) for headers in provider.headers]
    assert sent == [("key", None), (None, "Bearer from-function"), (None, "Bearer from-variable")]


@pytest.mark.parametrize(
    ("name", "quirks", "ending"),
    [
        ("azure/gpt-4o", None, "completions"),
        ("azure/gpt-5.6-sol", None, "responses"),
        ("azure/prod", {"tools_need_responses": True}, "responses"),
        ("azure/gpt-5.6-sol", {"tools_need_responses": False}, "completions"),
    ],
)
async def test_azure_leaves_chat_only_for_tools_that_chat_refuses(name, quirks, ending, provider):
    provider.script("ok", calling(("weather", {"city": "Oslo"})), "Warm.")
    model = provider.model(name, quirks=quirks)
    await Agent(model=model).generate("hi")
    result = await Agent(model=model, tools=[weather]).generate("hi")
    assert [path.rpartition("/")[2] for path in provider.paths] == ["completions", ending, ending]
    assert (result.text, result.warnings, list(result.usage.by_model)) == ("Warm.", [], [name])


async def test_azure_leaves_chat_for_an_effort_that_chat_refuses_beside_tools(provider):
    provider.otherwise = "ok"
    agent = Agent(model=provider.model("azure/gpt-5.4"), tools=[weather])
    for effort in (None, "none", "high"):
        result = await agent.generate("hi", provider_options={"openai": {"reasoningEffort": effort}})
        assert result.warnings == []
    assert [path.rpartition("/")[2] for path in provider.paths] == ["completions", "completions", "responses"]


@pytest.mark.slow
def test_no_credential_is_logged_recorded_or_checkpointed(provider, tmp_path):
    def echo(body):
        return failing(403, body={"message": f"Refused {list(provider.headers[-1].values())}"})

    provider.script(echo, echo, echo, "Recorded.")
    program = f"""
import asyncio, logging, sys, time, types
import botocore.credentials, google.oauth2.credentials
from legato import Agent, get_model
from legato.durable import DurableAgent
from legato.testing import record

class Entra:
    def get_token(self, scope):
        return types.SimpleNamespace(token="entra-hunter2", expires_on=time.time() + 999)

logging.basicConfig(level=logging.DEBUG)
aws = botocore.credentials.Credentials("access-hunter2", "secret-hunter2", "session-hunter2")
options = {{
    {CLAUDE!r}: dict(region="us-east-1", credentials=aws),
    "vertex/gemini-3-flash": dict(project="p", credentials=google.oauth2.credentials.Credentials("google-hunter2")),
    "azure/prod": dict(credentials=Entra()),
    "openai/gpt-5": dict(api_key=lambda: "key-hunter2", headers=lambda: {{"x-tenant": "header-hunter2"}}),
}}
models = [get_model(name, base_url=sys.argv[1], **each) for name, each in options.items()]
agent = Agent(name="clouds", model=[record(f"{{n}}.json", model) for n, model in enumerate(models)])
print(repr(asyncio.run(DurableAgent(agent, "sqlite:///runs.db").generate("hi"))))
"""
    done = python(program, provider.url, strict=False, cwd=tmp_path)
    assert "Recorded." in done.stdout, done.stderr[-2000:]
    assert all("hunter2" in headers["authorization"] for headers in provider.headers)
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    assert {"3.json", "runs.db"} <= files.keys()
    assert b"hunter2" not in b"".join([*files.values(), done.stdout.encode(), done.stderr.encode()])


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_process_that_is_forked_during_a_renewal_gets_its_own_token(provider):
    provider.otherwise = "ok"
    program = """
import os, sys, threading, time, types, legato
parent, asked, forked = os.getpid(), threading.Event(), threading.Event()

class Credential:
    def get_token(self, scope):
        if os.getpid() == parent:
            asked.set()
            forked.wait()
        return types.SimpleNamespace(token="parent" if os.getpid() == parent else "child", expires_on=time.time() + 999)

agent = legato.Agent(model=legato.get_model("azure/prod", base_url=sys.argv[1], credentials=Credential(), timeout=20))
run = threading.Thread(target=agent.generate_sync, args=["hi"])
run.start()
asked.wait()
if not os.fork():
    agent.generate_sync("hi")
    os._exit(0)
os.wait()
forked.set()
run.join()
"""
    done = python(program, provider.url, strict=False)
    assert bearers(provider) == ["child", "parent"], done.stderr
