"""The application on a scripted model, with real documents and a real search."""

import asyncio
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import pytest
from document_qa import DOCUMENTS, answer, build_agent

from legato.errors import LegatoError
from legato.evals import evaluate_sync
from legato.knowledge import Knowledge
from legato.testing import ScriptedModel, call, override


def count_words(texts: list[str]) -> list[list[float]]:
    """An embedder that needs no download."""
    vectors = [[0.0] * 256 for _ in texts]
    for vector, text in zip(vectors, texts, strict=True):
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % 256] += 1
    return vectors


@pytest.fixture
def docs() -> Iterator[Knowledge]:
    docs = Knowledge("sqlite:///:memory:", embedder=count_words)
    assert len(asyncio.run(docs.sync(DOCUMENTS)).added) == 3
    yield docs
    asyncio.run(docs.aclose())


def ask(docs: Knowledge, model: ScriptedModel) -> str:
    with override(model):
        return asyncio.run(answer(build_agent(docs, "openai/gpt-5-mini"), "What does express delivery cost?"))


def test_a_citation_becomes_a_footnote(docs: Knowledge) -> None:
    url = asyncio.run(docs.search("express price"))[0].source.url
    model = ScriptedModel([call("search_documents", query="express price"), f"It costs £11 [{url}]."])
    assert ask(docs, model) == f"It costs £11 [1].\n\n[1] delivery.html ({url})"
    assert "| Express | £11.00 |" in str(model.requests[-1].messages[-1].tool_results[0].output)


def test_an_invented_source_gets_no_footnote(docs: Knowledge) -> None:
    model = ScriptedModel([call("search_documents", query="express price"), "It is free [knowledge:sale.md#0-9]."])
    assert ask(docs, model).endswith("No source was cited.")


def test_searching_without_end_is_a_failure(docs: Knowledge) -> None:
    with pytest.raises(LegatoError, match="max-steps"):
        ask(docs, ScriptedModel([call("search_documents", query=f"try {number}") for number in range(5)]))


def test_the_eval_file_rewards_only_the_right_answer(docs: Knowledge) -> None:
    model = ScriptedModel(["The documents do not say."] * 7)
    agent = build_agent(docs, "openai/gpt-5-mini")
    evaluation = evaluate_sync(agent, Path(__file__).parent / "cases.csv", model=model)
    assert evaluation.means == {"includes": pytest.approx(1 / 7)}
