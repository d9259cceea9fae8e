"""Evidence recall on LoCoMo (Maharana et al., 2024), whose conversations are read in place.

python bench/locomo.py FOLDER [MESSAGES_RECALLED]
"""

import asyncio
import json
import sys
from pathlib import Path
from statistics import mean

from legato import Memory


async def evidence_recall(path: Path, url: str = "sqlite:///:memory:", limit: int = 12) -> list[float]:
    """For each question of a conversation, the share of its evidence among the `limit` messages recalled."""
    conversation, memory = json.loads(path.read_bytes()), Memory(url, semantic_recall=True)
    for number, thread in enumerate(conversation["threads"]):
        await memory.append(f"{path.stem}-{number}", thread["messages"], resource=path.stem)
    shares = []
    for question in conversation["questions"]:
        recalled = await memory.recall(question["question"], resource=path.stem, limit=limit)
        found = {message.id for message in recalled}
        shares.append(mean(each in found for each in question["evidence"]))
    await memory.aclose()
    return shares


if __name__ == "__main__":
    limit = int(sys.argv[2]) if len(sys.argv) > 2 else 12
    everything = []
    for file in sorted(Path(sys.argv[1]).glob("*.json")):
        everything += (own := asyncio.run(evidence_recall(file, limit=limit)))
        print(f"{file.name}: {mean(own):.3f} over {len(own)} questions")
    print(f"all: {mean(everything):.3f} over {len(everything)} questions")
