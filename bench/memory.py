"""What a turn, a page and a recall cost as a store grows from 1,000 to 100,000 messages.

python bench/memory.py [DATABASE_URL]

All the messages are in one thread of one resource, which is the hardest case. What the benchmark stores, it deletes.
"""

import asyncio
import multiprocessing
import sys
import tempfile
import time
import uuid
import zlib
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any

import numpy as np

from legato import Agent, Memory
from legato.testing import ScriptedModel

SIZES, SMALL, DIMENSIONS, ROUNDS = (1000, 100_000), 100, 384, 40
VOCABULARY, WORDS_IN_A_MESSAGE, WORDS_IN_A_QUERY = 20_000, 25, 6
DIRECTIONS = np.random.default_rng(0).standard_normal((4096, DIMENSIONS), np.float32)
random = np.random.default_rng(1)


def embed(texts: list[str]) -> list[Any]:
    """The sum of a fixed direction for each word: nearly free, so that the figures are the store's."""
    return [DIRECTIONS[[zlib.crc32(word.encode()) % len(DIRECTIONS) for word in text.split()]].sum(0) for text in texts]


def sentence(words: int) -> str:
    """Words whose frequencies follow Zipf's law, as a language's do."""
    return " ".join(f"w{int(rank)}" for rank in VOCABULARY ** random.random(words))


async def fill(memory: Memory, resource: str, count: int) -> None:
    """Add messages, with their vectors, to the resource's one thread."""
    for start in range(0, count, 100):
        roles = [("user", "assistant")[number % 2] for number in range(start, min(start + 100, count))]
        messages = [{"role": role, "content": sentence(WORDS_IN_A_MESSAGE)} for role in roles]
        await memory.append(resource, messages, resource=resource)


async def medians(*works: Callable[[], Awaitable[object]]) -> list[float]:
    """The median seconds of each. They take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(ROUNDS):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            await work()
            own.append(time.perf_counter() - start)
    return [median(own) for own in times]


async def turn_after_delete(memory: Memory, resource: str) -> tuple[float, float]:
    """The median seconds of a turn with recall, right after another of the resource's threads is deleted, and without."""
    agent = Agent(model=ScriptedModel([sentence(WORDS_IN_A_MESSAGE)] * 2 * ROUNDS), memory=memory)
    times: dict[bool, list[float]] = {True: [], False: []}
    for _ in range(ROUNDS):
        await memory.append(f"{resource}-doomed", sentence(WORDS_IN_A_MESSAGE), resource=resource)
        for deletes in (False, True):
            if deletes:
                await memory.delete_thread(f"{resource}-doomed", resource=resource)
            start = time.perf_counter()
            await agent.generate(sentence(WORDS_IN_A_QUERY), memory={"thread": resource, "resource": resource})
            times[deletes].append(time.perf_counter() - start)
    return median(times[True]), median(times[False])


def first_recall(url: str, resource: str) -> float:
    """The seconds of a recall in a process that has made none."""
    memory, start = Memory(url, embedder=embed), time.perf_counter()
    asyncio.run(memory.recall(sentence(WORDS_IN_A_QUERY), resource=resource))
    return time.perf_counter() - start


async def measure(url: str, memory: Memory, big: str, small: str, size: int) -> dict[str, tuple[float, float]]:
    """For each row of the table, its seconds and those of what it is compared with."""
    agent = Agent(model=ScriptedModel([sentence(WORDS_IN_A_MESSAGE)] * 2 * ROUNDS), memory=memory)
    vectors = random.standard_normal((size, DIMENSIONS), np.float32)

    async def scan() -> object:
        return np.argpartition(vectors @ DIRECTIONS[0], -12)[-12:]

    def recall(resource: str) -> Callable[[], Awaitable[object]]:
        return lambda: memory.recall(sentence(WORDS_IN_A_QUERY), resource=resource)

    def turn(resource: str) -> Callable[[], Awaitable[object]]:
        where: Any = {"thread": resource, "resource": resource, "options": {"semantic_recall": False}}
        return lambda: agent.generate(sentence(WORDS_IN_A_QUERY), memory=where)

    def page(resource: str, number: int) -> Callable[[], Awaitable[object]]:
        return lambda: memory.served.message_page(resource, resource=resource, page=number, per_page=40)

    newest, oldest, middle, of_short = await medians(
        page(big, 0), page(big, size // 40 - 1), page(big, size // 80), page(small, 0)
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        cold = await asyncio.wrap_future(process.submit(first_recall, url, big))
    warm, bare = await medians(recall(big), scan)
    [of_small] = await medians(recall(small))  # apart, since a scan empties the processor's caches
    long_thread, short_thread = await medians(turn(big), turn(f"{small}-turns"))
    return {
        "A turn without recall, to one on a new thread": (long_thread, short_thread),
        "A turn with recall after a delete, to one without the delete": await turn_after_delete(memory, big),
        f"The newest page of 40, to that of a thread of {SMALL}": (newest, of_short),
        "The oldest page, to the same": (oldest, of_short),
        "The middle page, to the same": (middle, of_short),
        "Warm recall, to a numpy scan": (warm, bare),
        f"Recall for a resource of {SMALL} messages, to the same scan": (of_small, bare),
        "A process's first recall, to a warm one": (cold, warm),
    }


async def main(url: str) -> None:
    """Print the table."""
    memory, big = Memory(url, semantic_recall=True, embedder=embed), f"bench-{uuid.uuid4()}"
    small, columns = f"{big}-small", []
    try:
        await fill(memory, small, SMALL)
        for held, size in zip((0, *SIZES), SIZES, strict=False):
            await fill(memory, big, size - held)
            columns.append(await measure(url, memory, big, small, size))
            await memory.delete_resource(f"{small}-turns")
        print(f"| Ratio | {SIZES[0]:,} messages | {SIZES[1]:,} messages | Growth |\n|---|---|---|---|")
        for row in columns[0]:
            pairs = [column[row] for column in columns]
            cells = [f"{own / other:.2f} ({own * 1000:,.1f} / {other * 1000:,.1f} ms)" for own, other in pairs]
            print(f"| {row} | {' | '.join(cells)} | {pairs[1][0] / pairs[0][0]:.2f} |", flush=True)
    finally:
        for resource in (big, small, f"{small}-turns"):
            await memory.delete_resource(resource)
        await memory.aclose()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else f"sqlite:///{folder}/bench.db"))
