"""Embeddings on every API. Each text is a number, and its vector holds that number."""

import pytest
from botocore.credentials import Credentials

from legato.errors import ConfigError, ModelError
from legato.models.embeddings import get_embedder
from legato.retrieval.embedding import Embedding
from tests.support.provider import failing


def openai(body):
    return {"data": [{"index": i, "embedding": [int(text)]} for i, text in enumerate(body["input"])][::-1]}


def gemini(body):
    assert len(body["requests"]) <= 100
    return {"embeddings": [{"values": [int(each["content"]["parts"][0]["text"])]} for each in body["requests"]]}


def predict(body):
    return {"predictions": [{"embeddings": {"values": [int(each["content"])]}} for each in body["instances"]]}


def embed_content(body):
    return {"embedding": {"values": [int(body["content"]["parts"][0]["text"])]}}


def titan(body):
    return {"embedding": [int(body["inputText"])]}


def cohere_3(body):
    assert body["input_type"]
    return {"embeddings": [[int(text)] for text in body["texts"]]}


def cohere_4(body):
    return {"embeddings": {"float": cohere_3(body)["embeddings"]}}


def nova(body):
    return {"embeddings": [{"embedding": [int(body["singleEmbeddingParams"]["text"]["value"])]}]}


@pytest.mark.parametrize(
    ("name", "answer", "count", "requests", "ending"),
    [
        ("azure/text-embedding-3-small", openai, 150, 1, "/openai/v1/embeddings"),
        ("mistral/mistral-embed", openai, 70, 3, "/embeddings"),
        ("google/gemini-embedding-001", gemini, 150, 2, "/v1beta/models/gemini-embedding-001:batchEmbedContents"),
        ("vertex/text-embedding-005", predict, 20, 3, "/publishers/google/models/text-embedding-005:predict"),
        ("vertex/gemini-embedding-001", predict, 6, 6, "gemini-embedding-001:predict"),
        ("vertex/gemini-embedding-2", embed_content, 6, 6, "gemini-embedding-2:embedContent"),
        ("bedrock/amazon.titan-embed-text-v2:0", titan, 6, 6, "/model/amazon.titan-embed-text-v2%3A0/invoke"),
        ("bedrock/cohere.embed-english-v3", cohere_3, 150, 2, "/invoke"),
        ("bedrock/cohere.embed-v4:0", cohere_4, 3, 1, "/invoke"),
        ("bedrock/amazon.nova-2-multimodal-embeddings-v1:0", nova, 3, 3, "/invoke"),
    ],
)
async def test_vectors_come_in_the_order_of_the_texts(name, answer, count, requests, ending, provider):
    provider.otherwise = lambda body: {"body": answer(body)}
    embedder = get_embedder(name, base_url=provider.url, api_key=lambda: "token")
    assert await embedder.embed([]) == []
    assert await embedder.embed([str(n) for n in range(count)]) == [[n] for n in range(count)]
    assert len(provider.requests) == requests
    assert provider.paths[0].endswith(ending)


def embedder_at(provider, name="openai/text-embedding-3-small"):
    return get_embedder(name, base_url=provider.url, api_key="key")


@pytest.mark.parametrize(
    ("name", "answer", "document", "query"),
    [
        ("google/gemini-embedding-001", gemini, "RETRIEVAL_DOCUMENT", "RETRIEVAL_QUERY"),
        ("vertex/text-embedding-005", predict, "RETRIEVAL_DOCUMENT", "RETRIEVAL_QUERY"),
        ("bedrock/cohere.embed-v4:0", cohere_4, "search_document", "search_query"),
        ("bedrock/amazon.nova-2-multimodal-embeddings-v1:0", nova, "GENERIC_INDEX", "TEXT_RETRIEVAL"),
    ],
)
async def test_a_query_is_told_from_a_document(name, answer, document, query, provider):
    provider.otherwise = lambda body: {"body": answer(body)}
    embedding = Embedding(embedder_at(provider, name))
    assert ((await embedding.embed(["7"])).tolist(), (await embedding.embed_query("7")).tolist()) == ([[1]], [1])
    assert (document in provider.sent(0), query in provider.sent(1)) == (True, True)


async def test_a_request_holds_only_as_much_text_as_the_provider_takes(provider):
    provider.otherwise = lambda body: {"body": openai(body)}
    assert await embedder_at(provider).embed([f"{n:<8000}" for n in range(100)]) == [[n] for n in range(100)]
    assert sorted(len(request["input"]) for request in provider.requests) == [26, 37, 37]

    provider.otherwise = lambda body: {"body": cohere_3(body)}
    assert await embedder_at(provider, "bedrock/cohere.embed-english-v3").embed([f"{7:<3000}"]) == [[7]]
    assert len(provider.requests[-1]["texts"][0]) == 2048


async def test_a_rate_limit_is_waited_out(provider):
    provider.script(failing(429, {"retry-after": "0.01"}), failing(503), lambda body: {"body": openai(body)})
    assert await embedder_at(provider).embed(["7"]) == [[7]]


@pytest.mark.parametrize(
    ("failure", "requests"), [(failing(400), 1), (failing(429, {"retry-after": "5"}), 1), (failing(503), 3)]
)
async def test_a_query_is_not_retried_in_vain_or_for_long(failure, requests, provider):
    provider.otherwise = failure
    with pytest.raises(ModelError):
        await embedder_at(provider).embed_query("7")
    assert len(provider.requests) == requests


async def test_an_embedder_uses_the_clouds_credentials(provider, service_account, entra):
    for name, answer, options in [
        ("vertex/text-embedding-005", predict, {"credentials": service_account}),
        ("azure/text-embedding-3-small", openai, {"credentials": entra}),
        (
            "bedrock/amazon.titan-embed-text-v2:0",
            titan,
            {"credentials": Credentials("id", "key"), "region": "us-east-1"},
        ),
    ]:
        provider.script(lambda body, answer=answer: {"body": answer(body)})
        assert await get_embedder(name, base_url=provider.url, **options).embed(["7"]) == [[7]]
    sent = [headers["authorization"][:21] for headers in provider.headers]
    assert sent == ["Bearer access-token-1", "Bearer access-token-2", "AWS4-HMAC-SHA256 Cred"]


@pytest.mark.parametrize(("body", "said"), [("<html>", "check the base URL"), ({"data": []}, "0 vectors for 1 texts")])
async def test_a_wrong_reply_is_a_model_error(body, said, provider):
    provider.script({"body": body})
    with pytest.raises(ModelError, match=said):
        await get_embedder("openai/text-embedding-3-small", base_url=provider.url, api_key="key").embed(["a"])


@pytest.mark.parametrize("name", ["vertex/claude-opus-4-7", "bedrock/anthropic.claude-v2"])
def test_a_model_without_embeddings_is_refused(name):
    with pytest.raises(ConfigError, match="embedding"):
        get_embedder(name)


def test_the_local_embedder_takes_no_model_name():
    with pytest.raises(ConfigError, match="Write 'local' alone"):
        get_embedder("local/all-MiniLM-L6-v2")


@pytest.mark.parametrize("options", [{"base_url": "http://127.0.0.1:1/v1"}, {"api_key": "key"}, {"region": "eu"}])
def test_the_local_embedder_warns_of_options_that_it_ignores(options):
    with pytest.warns(UserWarning, match="For a server, use"):
        get_embedder("local", **options)
