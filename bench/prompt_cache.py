"""The share of prompt tokens that repeat the start of the previous request, over a thread of 100 turns.

python bench/prompt_cache.py [LOCOMO_FOLDER]

A provider can serve that share from its cache. Recall is on, and the user has 50 turns in older
threads, so every request has recalled messages. In the made-up thread, questions have 10 to 60 words, and answers 40 to
250. The conversations of LoCoMo (Maharana et al., 2024) are read in place, and their messages are shorter.
"""

import asyncio
import json
import random
import sys
import zlib
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any

from legato import Agent, Memory, Message
from legato.messages.tokens import message_tokens
from legato.testing import ScriptedModel

TURNS, EARLIER_TURNS, DIMENSIONS = 100, 50, 64
SETTINGS: list[dict[str, Any]] = [
    {"last_messages": 10},
    *({"history_tokens": tokens} for tokens in (4000, 8000, 16_000, 32_000)),
    {"history_tokens": 16_000, "semantic_recall": {"top_k": 4, "message_range": 0}},
]


def embed(texts: list[str]) -> list[list[int]]:
    """Counts of hashed words."""
    vectors = [[0] * DIMENSIONS for _ in texts]
    for vector, text in zip(vectors, texts, strict=True):
        for word in text.split():
            vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    return vectors


def text(rng: random.Random, fewest: int, most: int) -> str:
    """Words whose frequencies follow Zipf's law, as a language's do."""
    return " ".join(f"w{int(20_000 ** rng.random())}" for _ in range(rng.randint(fewest, most)))


def repeated_tokens(previous: list[Message], current: list[Message]) -> float:
    """The tokens of the whole messages with which both prompts start."""
    count = 0
    for old, new in zip(previous, current, strict=False):
        if (old.role, old.parts) != (new.role, new.parts):
            break
        count += 1
    return message_tokens(current[:count])


def made_up_turns() -> list[tuple[str, str]]:
    """Questions and answers."""
    rng = random.Random(0)
    return [(text(rng, 10, 60), text(rng, 40, 250)) for _ in range(EARLIER_TURNS + TURNS)]


def locomo_turns(path: Path) -> list[tuple[str, str]]:
    """The first messages of a conversation, in pairs."""
    texts = [
        message["content"] for thread in json.loads(path.read_bytes())["threads"] for message in thread["messages"]
    ]
    return list(zip(texts[::2], texts[1::2], strict=False))[: EARLIER_TURNS + TURNS]


async def repeated_share(turns: list[tuple[str, str]], settings: dict[str, Any]) -> float:
    """The share for a `Memory` with these settings."""
    memory = Memory("sqlite:///:memory:", embedder=embed, **{"semantic_recall": True, **settings})
    for number, (question, answer) in enumerate(turns[:EARLIER_TURNS]):
        await memory.append(
            f"earlier-{number // 10}", [question, {"role": "assistant", "content": answer}], resource="user"
        )
    model = ScriptedModel([answer for _, answer in turns[EARLIER_TURNS:]])
    agent = Agent(model=model, instructions=text(random.Random(0), 200, 200), memory=memory)
    for question, _ in turns[EARLIER_TURNS:]:
        await agent.generate(question, memory={"thread": "long", "resource": "user"})
    prompts = [list(request.messages) for request in model.requests]
    repeated = sum(repeated_tokens(previous, current) for previous, current in pairwise(prompts))
    return repeated / sum(message_tokens(prompt) for prompt in prompts)


if __name__ == "__main__":
    workloads = {"Made-up, long answers": [made_up_turns()]}
    if len(sys.argv) > 1:
        workloads["LoCoMo"] = [locomo_turns(path) for path in sorted(Path(sys.argv[1]).glob("*.json"))]
    print(f"| Settings | {' | '.join(workloads)} |\n|{'---|' * (len(workloads) + 1)}")
    for settings in SETTINGS:
        label = ", ".join(f"{name}={value}" for name, value in settings.items())
        shares = [mean(asyncio.run(repeated_share(turns, settings)) for turns in each) for each in workloads.values()]
        print(f"| `{label}` | {' | '.join(f'{share:.1%}' for share in shares)} |")
