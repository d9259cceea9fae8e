"""The wire formats of the providers' embedding APIs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Literal
from urllib.parse import quote

from legato.errors import ConfigError
from legato.models.clouds.google import model_path
from legato.models.providers import Provider
from legato.models.wire import Json

Vector = Sequence[float]
Purpose = Literal["document", "query"]
"""Some models embed what is searched for differently from what is searched in."""

_GOOGLE_TASKS = {"document": "RETRIEVAL_DOCUMENT", "query": "RETRIEVAL_QUERY"}


class EmbeddingApi(ABC):
    """How to ask one model for vectors."""

    batch_size = 1
    """The most texts in one request."""
    batch_bytes = 300_000
    """The most text in one request. OpenAI takes 300,000 tokens, and a token is at least one byte."""

    def __init__(self, model: str) -> None:
        self.model = model

    def batches(self, texts: list[str]) -> Iterator[list[str]]:
        """The texts in order, as many at a time as one request takes."""
        batch: list[str] = []
        batch_bytes = 0
        for text in texts:
            size = len(text.encode(errors="replace"))
            if batch and (len(batch) == self.batch_size or batch_bytes + size > self.batch_bytes):
                yield batch
                batch, batch_bytes = [], 0
            batch.append(text)
            batch_bytes += size
        if batch:
            yield batch

    @abstractmethod
    def path(self, base_url: str) -> str:
        """What follows the base URL."""

    @abstractmethod
    def body(self, texts: list[str], purpose: Purpose) -> Json:
        """The request."""

    @abstractmethod
    def parse_vectors(self, reply: Json) -> list[Vector]:
        """The vectors, in the order of the texts."""


def embedding_api_of(provider: Provider, model: str) -> EmbeddingApi:
    """The API that a provider's model speaks. Raises `ConfigError` if there is none."""
    if provider.protocol == "anthropic":
        raise ConfigError(f"{provider.name}/{model} has no embeddings. Use another provider's, or 'local'.")
    if provider.protocol == "bedrock":
        return _bedrock_api_of(model)
    if provider.name == "mistral":
        return _Mistral(model)
    if provider.protocol != "gemini":
        return _OpenAi(model)
    if provider.cloud != "google":
        return _Gemini(model.removeprefix("models/"))
    if "gemini" in model and "gemini-embedding-001" not in model:
        return _VertexEmbedContent(model)
    return _VertexPredict(model)


def _bedrock_api_of(model: str) -> EmbeddingApi:
    for family, api in (("titan", _Titan), ("cohere", _Cohere), ("nova", _Nova)):
        if family in model.lower():
            return api(model)
    raise ConfigError(f"Legato knows the Titan, Cohere and Nova embedding models on bedrock, and {model!r} is none.")


class _OpenAi(EmbeddingApi):
    batch_size = 2048

    def path(self, base_url: str) -> str:
        return "/embeddings"

    def body(self, texts: list[str], purpose: Purpose) -> Json:
        return {"model": self.model, "input": texts}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        in_order = sorted(reply["data"], key=lambda item: item.get("index", 0))
        return [item["embedding"] for item in in_order]


class _Mistral(_OpenAi):
    batch_size = 32


class _Gemini(EmbeddingApi):
    batch_size = 100

    def path(self, base_url: str) -> str:
        version = "" if "/v1" in base_url else "/v1beta"
        return f"{version}/models/{quote(self.model, safe='')}:batchEmbedContents"

    def body(self, texts: list[str], purpose: Purpose) -> Json:
        fields = {"model": f"models/{self.model}"}
        if "gemini-embedding-2" not in self.model:  # This model has no task types.
            fields["taskType"] = _GOOGLE_TASKS[purpose]
        return {"requests": [{**fields, "content": {"parts": [{"text": text}]}} for text in texts]}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [item["values"] for item in reply["embeddings"]]


class _VertexPredict(EmbeddingApi):
    def __init__(self, model: str) -> None:
        super().__init__(model)
        # Gemini takes one text. The other models take 20,000 tokens in a request, and read 2,048 of each text.
        self.batch_size = 1 if "gemini" in model else 9

    def path(self, base_url: str) -> str:
        return model_path(self.model, "predict")

    def body(self, texts: list[str], purpose: Purpose) -> Json:
        return {"instances": [{"content": text, "task_type": _GOOGLE_TASKS[purpose]} for text in texts]}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [item["embeddings"]["values"] for item in reply["predictions"]]


class _VertexEmbedContent(EmbeddingApi):
    def path(self, base_url: str) -> str:
        return model_path(self.model, "embedContent")

    def body(self, texts: list[str], purpose: Purpose) -> Json:
        return {"content": {"parts": [{"text": texts[0]}]}}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [reply["embedding"]["values"]]


class _BedrockInvoke(EmbeddingApi):
    def path(self, base_url: str) -> str:
        return f"/model/{quote(self.model, safe='')}/invoke"


class _Titan(_BedrockInvoke):
    def body(self, texts: list[str], purpose: Purpose) -> Json:
        return {"inputText": texts[0]}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [reply["embedding"]]


class _Cohere(_BedrockInvoke):
    batch_size = 96

    def body(self, texts: list[str], purpose: Purpose) -> Json:
        body: Json = {"texts": texts, "input_type": f"search_{purpose}"}
        if "-v3" in self.model:  # Bedrock refuses over 2,048 characters, and the model reads only 512 tokens anyway.
            body |= {"texts": [text[:2048] for text in texts], "truncate": "END"}
        return body

    def parse_vectors(self, reply: Json) -> list[Vector]:
        vectors = reply["embeddings"]
        return list(vectors["float"] if isinstance(vectors, dict) else vectors)  # version 4 groups them by type


class _Nova(_BedrockInvoke):
    def body(self, texts: list[str], purpose: Purpose) -> Json:
        text = {"value": texts[0], "truncationMode": "END"}
        parameters = {"embeddingPurpose": "TEXT_RETRIEVAL" if purpose == "query" else "GENERIC_INDEX", "text": text}
        return {"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": parameters}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [item["embedding"] for item in reply["embeddings"]]
