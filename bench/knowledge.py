"""How well `Knowledge` finds evidence, what adding costs, and how a search's cost grows with the corpus.

python bench/knowledge.py recall [DATABASE_URL]
python bench/knowledge.py scale FOLDER [DATABASE_URL]

`recall` reads ../shared/data. `scale` takes its real text from the .txt and .md files under FOLDER, and repeats the
text as often as it must. On SQLite it also gives LanceDB (pip install lancedb) the same passages, vectors and queries.
Costs are CPU time, which needs Linux, and Postgres on the same machine.
Give an empty database that may be thrown away. Without a URL, a temporary SQLite file is used.
"""

import argparse
import asyncio
import functools
import itertools
import json
import multiprocessing
import random
import re
import resource
import sqlite3
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np
import psycopg

from legato.knowledge import Hit, Knowledge
from legato.models.embeddings import get_embedder

DATA = Path(__file__).parents[2] / "shared" / "data"
BUDGET = 4000  # characters
SIZES = (20_000, 200_000)
DOCUMENT_CHARACTERS = 20_000
GROUPS = 100  # a filter for one group keeps 1% of the documents
QUERIES = 40
DIRECTIONS = np.random.default_rng(0).standard_normal((4096, 384), np.float32)


class Question(NamedTuple):
    text: str
    document: str
    evidence: list[tuple[int, int]]


class Corpus(NamedTuple):
    documents: dict[str, str]
    questions: list[Question]


def chunking_corpus() -> Corpus:
    """Three documents of Chroma's chunking evaluation."""
    rows = json.loads((DATA / "documents" / "questions.json").read_text())
    questions = [Question(row["question"], row["document"], row["evidence"]) for row in rows]
    names = sorted({question.document for question in questions})
    return Corpus({name: (DATA / "documents" / f"{name}.md").read_text() for name in names}, questions)


def locomo_corpus() -> Corpus:
    """Each LoCoMo conversation as one Markdown transcript, with a heading for each day."""
    corpus = Corpus({}, [])
    for path in sorted((DATA / "locomo").glob("*.json")):
        data = json.loads(path.read_text())
        text = ""
        places = {}
        for thread in data["threads"]:
            text += f"\n# {thread['date']}\n\n"
            for message in thread["messages"]:
                places[message["id"]] = (len(text), len(text) + len(message["content"]))
                text += message["content"] + "\n"
        corpus.documents[path.stem] = text
        for row in data["questions"]:
            corpus.questions.append(Question(row["question"], path.stem, [places[id] for id in row["evidence"]]))
    return corpus


def evidence_recall(question: Question, hits: list[Hit]) -> float:
    """The share of the evidence's characters that the first `BUDGET` characters of the hits cover."""
    wanted = {position for start, end in question.evidence for position in range(start, end)}
    covered: set[int] = set()
    left = BUDGET
    for hit in hits:
        length = min(left, hit.end - hit.start)
        left -= length
        if hit.document == question.document:
            covered.update(range(hit.start, hit.start + length))
    return len(wanted & covered) / len(wanted)


async def mean_recall(docs: Knowledge, questions: list[Question]) -> float:
    return mean([evidence_recall(question, await docs.search(question.text, limit=40)) for question in questions])


class TimedEmbedder:
    """The local embedder, and the CPU time spent inside it."""

    name = "timed"
    english_only = True

    def __init__(self) -> None:
        self._embedder = get_embedder("local")
        self._embedder.embed(["load the model"])
        self.seconds = 0.0

    def embed(self, texts: list[str]) -> Any:
        start = time.thread_time()
        vectors = self._embedder.embed(texts)
        self.seconds += time.thread_time() - start
        return vectors


async def measure_recall(url: str) -> None:
    if not DATA.is_dir():
        sys.exit(f"This needs the documents and questions in {DATA}.")
    embedder = TimedEmbedder()
    docs = await open_measured(url, embedder)
    for name, corpus in {"Chunking evaluation": chunking_corpus(), "LoCoMo transcripts": locomo_corpus()}.items():
        embedder.seconds = 0
        start = cpu_seconds(url)
        for id, text in corpus.documents.items():
            await docs.add(text, id=id)
        ratio = (cpu_seconds(url) - start) / embedder.seconds
        recall = await mean_recall(docs, corpus.questions)
        print(
            f"{name}: recall {recall:.3f} on {len(corpus.questions)} questions; adding took {ratio:.2f}x the embedder"
        )
        for id in corpus.documents:
            await docs.delete(id)


def made_up_vectors(texts: list[str]) -> list[Any]:
    """The sum of a fixed direction for each long word: nearly free, so that the figures are the store's."""
    vectors = []
    for text in texts:
        rows = {zlib.crc32(word.encode()) % len(DIRECTIONS) for word in text.lower().split() if len(word) > 3}
        vectors.append(DIRECTIONS[[0, *rows]].sum(axis=0))
    return vectors


def endless_documents(text: str) -> Iterator[str]:
    """The text over and over. Each round starts elsewhere and has other paragraph breaks, so that its passages differ."""
    words = text.split()
    generator = random.Random(0)
    document = ""
    position = 0
    while True:
        length = generator.randint(20, 60)
        document += " ".join(words[position : position + length]) + "\n\n"
        position = (position + length) % len(words)
        if len(document) > DOCUMENT_CHARACTERS:
            yield document
            document = ""


@contextmanager
def vector_index_built_afterwards(url: str) -> Iterator[None]:
    """Building the index in one go is several times quicker than adding to it, and this measures only searches."""
    if url.startswith("sqlite"):
        yield
        return
    with psycopg.connect(url, autocommit=True) as connection:
        [(definition,)] = connection.execute("SELECT pg_get_indexdef('legato_knowledge_vectors_by_sketch'::regclass)")
        connection.execute("DROP INDEX legato_knowledge_vectors_by_sketch")
        yield
        connection.execute("SET maintenance_work_mem = '1GB'; SET max_parallel_maintenance_workers = 0")
        connection.execute(definition)


def cpu_seconds(url: str) -> float:
    """The CPU time of this process, and of the Postgres processes that serve it. Other programs do not disturb this."""
    seconds = time.process_time()
    if not url.startswith("sqlite"):
        for pid in server_processes(url):
            seconds += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return seconds


@functools.cache
def server_processes(url: str) -> list[int]:
    sql = "SELECT pid FROM pg_stat_activity WHERE application_name = 'searcher' AND datname = current_database()"
    with psycopg.connect(url) as connection:
        return [pid for (pid,) in connection.execute(sql)]


async def open_measured(url: str, embedder: Any) -> Knowledge:
    """A `Knowledge` with one open connection, whose server process `cpu_seconds` counts."""
    named_url = url if url.startswith("sqlite") else f"{url}?application_name=searcher"
    docs = Knowledge(named_url, embedder=embedder, pool_size=1)
    await docs.documents(resource="nobody")
    cpu_seconds(url)
    return docs


async def time_searches(url: str, queries: list[str]) -> dict[str, float]:
    docs = await open_measured(url, made_up_vectors)

    async def milliseconds(query: str, where: dict[str, Any] | None = None) -> float:
        start = cpu_seconds(url)
        hits = await docs.search(query, limit=10, where=where)
        assert len(hits) == 10, "the limit was not filled"
        return (cpu_seconds(url) - start) * 1000

    figures = {"first search, ms": await milliseconds(queries[0])}
    figures["search, ms"] = median([await milliseconds(query) for query in queries])
    figures["common words, ms"] = median([await milliseconds("the of and to") for _ in range(9)])
    # No filter comes twice, so that nothing is gained by remembering what passed it.
    numbered = list(enumerate(queries))
    figures["filter keeps 1%, ms"] = median([await milliseconds(query, {"group": n}) for n, query in numbered])
    figures["filter keeps 10%, ms"] = median(
        [await milliseconds(query, {"group": {"$gte": n, "$lt": n + 10}}) for n, query in numbered]
    )
    figures["client's memory, MB"] = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
    return figures


def time_searches_in_this_process(url: str, queries: list[str]) -> dict[str, float]:
    return asyncio.run(time_searches(url, queries))


def time_lancedb(url: str, queries: list[str]) -> dict[str, float]:
    """LanceDB's hybrid search of a SQLite store's passages: with a text index, and then with a vector index too."""
    import lancedb
    import pyarrow

    path = url.removeprefix("sqlite:///")
    sql = """SELECT body ->> 'text', details ->> '$.metadata.group', embedding FROM legato_knowledge_passages p
             JOIN legato_knowledge_vectors USING (id) JOIN legato_knowledge_documents ON number = p.document"""
    texts, groups, embeddings = zip(*sqlite3.connect(path).execute(sql), strict=True)
    numbers = np.frombuffer(b"".join(embeddings), "<f2").astype(np.float32)
    vectors = pyarrow.FixedSizeListArray.from_arrays(numbers, DIRECTIONS.shape[1])
    rows = pyarrow.table({"text": texts, "part": groups, "vector": vectors})
    table = lancedb.connect(f"{path}.lance").create_table("passages", rows, mode="overwrite")
    table.create_fts_index("text")

    def milliseconds(query: str, where: str | None = None) -> float:
        start = time.process_time()
        [vector] = made_up_vectors([query])
        search = table.search(query_type="hybrid").vector(vector / np.linalg.norm(vector)).text(query).limit(10)
        hits = (search if where is None else search.where(where, prefilter=True)).to_list()
        assert len(hits) == 10, "the limit was not filled"
        return (time.process_time() - start) * 1000

    def figures_for(name: str) -> dict[str, float]:
        numbered = list(enumerate(queries))
        return {
            f"{name}, ms": median(milliseconds(query) for query in queries),
            f"{name}, 1%, ms": median(milliseconds(query, f"part = {n}") for n, query in numbered),
            f"{name}, 10%, ms": median(
                milliseconds(query, f"part >= {n} AND part < {n + 10}") for n, query in numbered
            ),
        }

    figures = figures_for("LanceDB")
    table.create_index(index_type="IVF_FLAT")
    return figures | figures_for("LanceDB, IVF")


def in_new_process(function: Callable[..., dict[str, float]], *arguments: object) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
        return new_process.submit(function, *arguments).result()


async def measure_scale(url: str, folder: Path) -> None:
    text = "\n".join(
        path.read_text(errors="replace") for path in sorted([*folder.rglob("*.txt"), *folder.rglob("*.md")])
    )
    sentences = re.findall(r"(?<=\. )[A-Za-z]+(?: [a-z]+){7,14}(?=\.)", " ".join(text.split()))
    queries = random.Random(0).sample(sentences, QUERIES)
    docs = Knowledge(url, embedder=made_up_vectors, passage_size=500)
    await docs.documents()  # makes the tables
    numbered_documents = zip(itertools.count(), endless_documents(text))
    passages = 0
    columns = []
    for size in SIZES:
        with vector_index_built_afterwards(url):
            while passages < size:
                number, document = next(numbered_documents)
                passages += (await docs.add(document, id=str(number), metadata={"group": number % GROUPS})).passages
        columns.append(in_new_process(time_searches_in_this_process, url, queries))
        if url.startswith("sqlite"):
            columns[-1] |= in_new_process(time_lancedb, url, queries)
    print(f"{'passages':24}", *(f"{size:9,}" for size in SIZES), "    ratio")
    for name in columns[0]:
        small, large = (column[name] for column in columns)
        print(f"{name:24} {small:9.1f} {large:9.1f} {large / small:9.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("recall").add_argument("url", nargs="?")
    scale = commands.add_parser("scale")
    scale.add_argument("folder", type=Path)
    scale.add_argument("url", nargs="?")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        url = options.url or f"sqlite:///{scratch}/bench.db"
        asyncio.run(measure_recall(url) if options.command == "recall" else measure_scale(url, options.folder))


if __name__ == "__main__":
    main()
