"""Terms, embedding and ranking."""

import numpy as np
import pytest

from legato.errors import ModelError
from legato.retrieval.embedding import Embedding, name_for_probe
from legato.retrieval.ranking import TermIndex, best_positions, rerank
from legato.retrieval.terms import query_terms, terms


def index_of(texts):
    index = TermIndex()
    for text in texts:
        index.add(text)
    return index


def test_terms_ignore_case_accents_and_endings():
    assert terms("Cafés RUNNING") == terms("cafe runs")
    assert terms("花生酱") == ["花", "生", "酱", "花生", "生酱"]
    assert (query_terms("Where is my dog?"), query_terms("who?")) == ({"dog"}, {"who"})


def test_a_removed_text_counts_for_nothing():
    texts = ["a red fox", "a red red barn with a long name", "a blue fox"]
    with_removed = index_of(texts).scores("red fox", np.array([True, False, True]))
    never_added = index_of(texts[::2]).scores("red fox", np.array([True, True]))
    assert with_removed.tolist() == [never_added[0], 0, never_added[1]]


@pytest.mark.parametrize(("count", "expected"), [(0, []), (2, [2, 0]), (9, [2, 0, 3])])
def test_best_positions(count, expected):
    assert best_positions(np.array([2, -np.inf, 3, 1], np.float32), count) == expected


@pytest.mark.parametrize("vectors", [[], [[1.0]], [[1.0], [float("nan")]], [[1.0], [1.0, 2.0]], None])
async def test_an_embedders_bad_output_is_a_model_error(vectors):
    with pytest.raises(ModelError):
        await Embedding(lambda texts: vectors).embed(["a", "b"])


async def test_unnamed_embedders_are_told_apart_by_their_probes():
    first, second = await Embedding(lambda texts: [[3, 4]]).probe(), await Embedding(lambda texts: [[4, -3]]).probe()
    assert [name_for_probe("f", probe, {"f": first}) for probe in (first, second)] == ["f", "f #2"]


async def test_a_reranker_that_gives_too_few_scores_changes_nothing():
    warnings = []
    assert await rerank(lambda query, texts: [1, 2], "q", ["a", "b"], warnings.append) == [1, 0]
    assert await rerank(lambda query, texts: [1], "q", ["a", "b"], warnings.append) == [0, 1]
    assert len(warnings) == 1
