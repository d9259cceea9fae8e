"""Evidence recall at 12 on LoCoMo (Maharana et al., 2024), whose conversations are read in place.

python bench/locomo.py FOLDER
"""

import asyncio
import json
import sys
from pathlib import Path
from statistics import mean

from legato import Memory


async def evidence_recall(path: Path, url: str = "sqlite:///:memory:") -> list[float]:
    """For each question of a conversation, the share of its evidence among the 12 messages recalled."""
    conversation, memory = json.loads(path.read_bytes()), Memory(url, semantic_recall=True)
    for number, thread in enumerate(conversation["threads"]):
        await memory.append(f"{path.stem}-{number}", thread["messages"], resource=path.stem)
    shares = []
    for question in conversation["questions"]:
        found = {message.id for message in await memory.recall(question["question"], resource=path.stem, limit=12)}
        shares.append(mean(each in found for each in question["evidence"]))
    await memory.aclose()
    return shares


if __name__ == "__main__":
    everything = []
    for file in sorted(Path(sys.argv[1]).glob("*.json")):
        everything += (own := asyncio.run(evidence_recall(file)))
        print(f"{file.name}: {mean(own):.3f} over {len(own)} questions")
    print(f"all: {mean(everything):.3f} over {len(everything)} questions")
