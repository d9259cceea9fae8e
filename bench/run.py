"""Measures what each agent runtime costs the client process, against a mock on loopback. Linux only.

python bench/run.py --setup                  # the whole table
python bench/run.py -c legato floor_aiohttp -w text tools cold
"""

import argparse
import json
import random
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import report
from environments import CERTIFICATE, CONTENDERS, ENVS, can_run, installed, set_up, spawn, start_worker
from workloads import CONCURRENCY, WORKLOADS

FRESH = ["concurrent", "cold"]  # a new process for every sample
WARM = [name for name in WORKLOADS if name not in FRESH]
TIMEOUT_SECONDS = 180
Origins = dict[str, str]


def ask(worker: subprocess.Popen[str], origins: Origins, workload: str, **command: float) -> dict[str, Any]:
    spec = WORKLOADS[workload]
    url = f"{origins[spec.get('scheme', 'http')]}{spec.get('path', '')}/v1"
    order = {"name": workload, "spec": spec, "url": url, "seconds": 0, "min_runs": 1, "parallel": 1} | command
    watchdog = threading.Timer(TIMEOUT_SECONDS, worker.kill)
    watchdog.start()
    try:
        print(json.dumps(order), file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline() or '{"error": "the worker died or timed out"}')
    except BrokenPipeError:
        return {"error": "the worker is not running"}
    finally:
        watchdog.cancel()


def measure_warm(
    origins: Origins, names: list[str], workloads: list[str], rounds: int, samples: report.Samples
) -> None:
    with ExitStack() as stack:
        workers = {name: stack.enter_context(start_worker(name, trusts_the_mock=True)) for name in names}
        for workload in workloads:
            print(workload, file=sys.stderr)
            taking_part = [name for name in names if name == "legato" or "legato" not in WORKLOADS[workload]]
            for name in taking_part:
                ask(workers[name], origins, workload)  # lazy imports and the first connection
                ask(workers[name], origins, workload, seconds=5 if "node" in CONTENDERS[name] else 0.5)  # Node's JIT
            for _ in range(rounds):
                for name in random.sample(taking_part, len(taking_part)):
                    samples[name][workload].append(ask(workers[name], origins, workload, seconds=0.2))


def measure_fresh(origins: Origins, name: str, workload: str) -> dict[str, Any]:
    started = time.perf_counter()
    with start_worker(name) as worker:
        if workload == "cold":
            return ask(worker, origins, "text") | {"wall_ms": (time.perf_counter() - started) * 1000}
        ask(worker, origins, workload)
        return ask(worker, origins, workload, parallel=CONCURRENCY)


def measure(names: list[str], workloads: list[str], rounds: int) -> report.Samples:
    samples: report.Samples = defaultdict(lambda: defaultdict(list))
    ENVS.mkdir(parents=True, exist_ok=True)
    with spawn([sys.executable, "server.py", CERTIFICATE]) as server:
        origins = json.loads(server.stdout.readline())
        measure_warm(origins, names, [each for each in workloads if each in WARM], rounds, samples)
        for workload in (each for each in workloads if each in FRESH):
            print(workload, file=sys.stderr)
            for _ in range(rounds if workload == "cold" else (rounds + 1) // 2):
                for name in random.sample(names, len(names)):
                    samples[name][workload].append(measure_fresh(origins, name, workload))
    for name in (name for name in names if "pip" in CONTENDERS[name]):
        samples[name]["size"].append(installed(name))
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-c", "--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("-w", "--workloads", nargs="+", choices=[*WARM, *FRESH], default=[*WARM, *FRESH])
    parser.add_argument("--rounds", type=int, default=7, help="interleaved samples for each cell")
    parser.add_argument("--setup", action="store_true", help="first make the environments (needs uv, and npm)")
    parser.add_argument("--json", type=Path, help="save the samples, with the versions")
    parser.add_argument("--chart", type=Path, help="draw the chart (needs matplotlib)")
    args = parser.parse_args()
    names = [name for name in args.contenders if can_run(name)]
    for name in set(args.contenders) - set(names):
        print(f"{name} is left out: it needs Node.js.", file=sys.stderr)
    for name in names if args.setup else ():
        set_up(name)
    samples = measure(names, args.workloads, args.rounds)
    if args.json:
        args.json.write_text(json.dumps(samples))
    if errors := sorted(
        {f"{n} {w}: {s['error']}" for n in samples for w in samples[n] for s in samples[n][w] if "error" in s}
    ):
        print(*errors, sep="\n", file=sys.stderr)
        return 1
    print(report.tables(samples))
    if args.chart:
        report.draw(samples, args.chart)
    return 0


if __name__ == "__main__":
    sys.exit(main())
