"""The share of prompt tokens that repeat the start of the previous request, over a thread of 100 turns.

python bench/prompt_cache.py

A provider can serve that share from its cache. Recall is on, with its defaults, and the user has older threads, so
every request has 12 recalled messages. Questions have 10 to 60 words, and answers 40 to 250.
"""

import asyncio
import random
import zlib
from itertools import pairwise
from typing import Any

from legato import Agent, Memory, Message
from legato.messages.tokens import message_tokens
from legato.testing import ScriptedModel

TURNS, EARLIER_TURNS, DIMENSIONS = 100, 50, 64
LIMITS = [{"last_messages": 10}, *({"history_tokens": tokens} for tokens in (4000, 8000, 16_000, 32_000))]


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


async def repeated_share(limit: dict[str, Any]) -> float:
    """The share for a `Memory` with this limit on its history."""
    rng = random.Random(0)
    memory = Memory("sqlite:///:memory:", semantic_recall=True, embedder=embed, **limit)
    for number in range(EARLIER_TURNS):
        turn = [text(rng, 10, 60), {"role": "assistant", "content": text(rng, 40, 250)}]
        await memory.append(f"earlier-{number // 10}", turn, resource="user")
    model = ScriptedModel([text(rng, 40, 250) for _ in range(TURNS)])
    agent = Agent(model=model, instructions=text(rng, 200, 200), memory=memory)
    for _ in range(TURNS):
        await agent.generate(text(rng, 10, 60), memory={"thread": "long", "resource": "user"})
    prompts = [list(request.messages) for request in model.requests]
    repeated = sum(repeated_tokens(previous, current) for previous, current in pairwise(prompts))
    return repeated / sum(message_tokens(prompt) for prompt in prompts)


if __name__ == "__main__":
    print("| Limit on the history | Repeated share |\n|---|---|")
    for each in LIMITS:
        [(name, value)] = each.items()
        print(f"| `{name}={value}` | {asyncio.run(repeated_share(each)):.0%} |")
