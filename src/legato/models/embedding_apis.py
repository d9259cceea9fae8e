"""The wire formats of the providers' embedding APIs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from urllib.parse import quote

from legato.errors import ConfigError
from legato.models.clouds.google import model_path
from legato.models.providers import Provider
from legato.models.wire import Json

Vector = Sequence[float]


class EmbeddingApi(ABC):
    """How to ask one model for vectors."""

    batch_size = 1
    """The most texts in one request."""

    def __init__(self, model: str) -> None:
        self.model = model

    @abstractmethod
    def path(self, base_url: str) -> str:
        """What follows the base URL."""

    @abstractmethod
    def body(self, texts: list[str]) -> Json:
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

    def body(self, texts: list[str]) -> Json:
        return {"model": self.model, "input": texts}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        in_order = sorted(reply["data"], key=lambda item: item.get("index", 0))
        return [item["embedding"] for item in in_order]


class _Gemini(EmbeddingApi):
    batch_size = 100

    def path(self, base_url: str) -> str:
        version = "" if "/v1" in base_url else "/v1beta"
        return f"{version}/models/{quote(self.model, safe='')}:batchEmbedContents"

    def body(self, texts: list[str]) -> Json:
        model = f"models/{self.model}"
        return {"requests": [{"model": model, "content": {"parts": [{"text": text}]}} for text in texts]}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [item["values"] for item in reply["embeddings"]]


class _VertexPredict(EmbeddingApi):
    def __init__(self, model: str) -> None:
        super().__init__(model)
        # Gemini takes one text. The other models take 20,000 tokens in a request, and read 2,048 of each text.
        self.batch_size = 1 if "gemini" in model else 9

    def path(self, base_url: str) -> str:
        return model_path(self.model, "predict")

    def body(self, texts: list[str]) -> Json:
        return {"instances": [{"content": text} for text in texts]}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [item["embeddings"]["values"] for item in reply["predictions"]]


class _VertexEmbedContent(EmbeddingApi):
    def path(self, base_url: str) -> str:
        return model_path(self.model, "embedContent")

    def body(self, texts: list[str]) -> Json:
        return {"content": {"parts": [{"text": texts[0]}]}}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [reply["embedding"]["values"]]


class _BedrockInvoke(EmbeddingApi):
    def path(self, base_url: str) -> str:
        return f"/model/{quote(self.model, safe='')}/invoke"


class _Titan(_BedrockInvoke):
    def body(self, texts: list[str]) -> Json:
        return {"inputText": texts[0]}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [reply["embedding"]]


class _Cohere(_BedrockInvoke):
    batch_size = 96

    def body(self, texts: list[str]) -> Json:
        return {"texts": texts, "input_type": "search_document"}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        vectors = reply["embeddings"]
        return list(vectors["float"] if isinstance(vectors, dict) else vectors)  # version 4 groups them by type


class _Nova(_BedrockInvoke):
    def body(self, texts: list[str]) -> Json:
        text = {"value": texts[0], "truncationMode": "END"}
        parameters = {"embeddingPurpose": "GENERIC_INDEX", "text": text}
        return {"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": parameters}

    def parse_vectors(self, reply: Json) -> list[Vector]:
        return [item["embedding"] for item in reply["embeddings"]]
