"""A program with tools and recall. The first release recorded it as released/recording-v1-recall.json."""

import collections

from legato import Agent, Memory
from legato.testing import record

Bed = collections.namedtuple("Bed", "name litres")
TURNS = ["My tulips grow in the north bed.", "Water every bed.", "Thanks.", "Where do my tulips grow?"]


def water(bed: str) -> Bed:
    """Water a bed.

    Args:
        bed: Its name.

    Returns:
        The litres that were used.
    """
    return Bed(bed, 3)


async def embed(texts):
    return [[float("tulips" in text), 0.1] for text in texts]


async def converse(recording, model, folder, turns=TURNS):
    memory = Memory(f"sqlite:///{folder}/chat.db", last_messages=4, semantic_recall=True, embedder=embed)
    agent = Agent(model=record(recording, model), instructions="Tend the garden.", tools=[water], memory=memory)
    try:
        return [await agent.generate(turn, memory={"thread": "t", "resource": "ada"}) for turn in turns]
    finally:
        await memory.aclose()
