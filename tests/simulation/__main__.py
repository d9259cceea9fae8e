import sys
from collections import Counter

from tests.simulation import Broken, simulate

first, count = map(int, sys.argv[1:])
endings, faults, failures = Counter(), Counter(), 0
for seed in range(first, first + count):
    try:
        world = simulate(seed)
    except Broken as broken:
        failures += 1
        print(f"seed {seed}: {broken}", *broken.__notes__ * (count == 1), sep="\n")
    else:
        endings.update(run.ending for run in world.runs)
        faults.update(world.faults())
print(f"{count} seeds, {failures} broken.\nEndings: {dict(endings)}\nFaults: {dict(faults)}")
sys.exit(bool(failures))
