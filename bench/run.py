"""Measures what each agent runtime costs the client process, against a mock on loopback. Linux only.

python bench/run.py --setup                                    # the whole table
python bench/run.py -c legato floor_aiohttp -w text tools cold
python bench/run.py --setup -c legato floor_aiohttp --baseline main   # has a change made Legato slower?
"""

import argparse
import json
import math
import random
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import environments
import report
from environments import CERTIFICATE, CONTENDERS, ENVS, is_node, spawn, start_worker
from workloads import CONCURRENCY, FEATURES, WORKLOADS

FRESH = ["concurrent", "cold"]  # a new process for every sample
BARE = [name for name in WORKLOADS if name not in FRESH and name not in FEATURES]
TIMEOUT_SECONDS = 300
SAMPLE_SECONDS = 0.2
WARM_UP_SECONDS = 0.5
NODE_WARM_UP_SECONDS = 5  # for its JIT compiler

Worker = subprocess.Popen[str]
Sample = dict[str, Any]


class Benchmark:
    """Takes samples from the contenders in shuffled turns, so that a busy moment hits them all alike."""

    def __init__(self, origins: dict[str, str], names: list[str], rounds: int) -> None:
        self.samples: report.Samples = defaultdict(lambda: defaultdict(list))
        self._origins = origins
        self._names = names
        self._rounds = rounds

    def measure_bare(self, workloads: list[str]) -> None:
        """One process for each contender runs all these workloads."""
        with ExitStack() as stack:
            workers = {name: stack.enter_context(start_worker(name, trusts_the_mock=True)) for name in self._names}
            for workload in workloads:
                self._take_turns(workers, workload)

    def measure_feature(self, workload: str) -> None:
        """Tracing changes a whole process, so each feature gets new processes. The floor runs `tools` beside them."""
        with ExitStack() as stack:
            workers = {}
            for name in self._names:
                is_floor = name == report.FLOOR and "floor" in WORKLOADS[workload]
                if is_floor or workload in CONTENDERS[name].get("features", ()):
                    workers[name] = stack.enter_context(start_worker(name, with_features=True))
            self._take_turns(workers, workload)

    def measure_cold(self) -> None:
        print("cold", file=sys.stderr)
        for _ in range(self._rounds):
            for name in shuffled(self._names):
                started = time.perf_counter()
                with start_worker(name) as worker:
                    sample = self._ask(worker, "text")
                    sample["wall_ms"] = (time.perf_counter() - started) * 1000
                self.samples[name]["cold"].append(sample)

    def measure_concurrent(self) -> None:
        print("concurrent", file=sys.stderr)
        for _ in range(math.ceil(self._rounds / 3)):  # A sample takes the slower contenders many seconds.
            for name in shuffled(self._names):
                with start_worker(name) as worker:
                    self._ask(worker, "concurrent")
                    self.samples[name]["concurrent"].append(self._ask(worker, "concurrent", parallel=CONCURRENCY))

    def _take_turns(self, workers: dict[str, Worker], workload: str) -> None:
        print(workload, file=sys.stderr)
        tasks = dict.fromkeys(workers, workload)
        if report.FLOOR in tasks:
            tasks[report.FLOOR] = WORKLOADS[workload].get("floor", workload)
        for name, worker in workers.items():
            self._ask(worker, tasks[name])  # lazy imports and the first connection
            self._ask(worker, tasks[name], seconds=NODE_WARM_UP_SECONDS if is_node(name) else WARM_UP_SECONDS)
        for _ in range(self._rounds):
            for name in shuffled(list(workers)):
                self.samples[name][workload].append(self._ask(workers[name], tasks[name], seconds=SAMPLE_SECONDS))

    def _ask(self, worker: Worker, workload: str, *, seconds: float = 0, parallel: int = 1) -> Sample:
        spec = WORKLOADS[workload]
        origin = self._origins[spec.get("scheme", "http")]
        command = {
            "name": workload,
            "spec": spec,
            "url": f"{origin}{spec.get('path', '')}/v1",
            "seconds": seconds,
            "parallel": parallel,
        }
        watchdog = threading.Timer(TIMEOUT_SECONDS, worker.kill)
        watchdog.start()
        try:
            print(json.dumps(command), file=worker.stdin, flush=True)
            reply = worker.stdout.readline()
        except BrokenPipeError:
            return {"error": "the worker is not running"}
        finally:
            watchdog.cancel()
        return json.loads(reply) if reply else {"error": "the worker died or timed out"}


def shuffled(names: list[str]) -> list[str]:
    return random.sample(names, len(names))


def measure(names: list[str], workloads: list[str], rounds: int) -> report.Samples:
    ENVS.mkdir(parents=True, exist_ok=True)
    with spawn([sys.executable, "server.py", CERTIFICATE]) as server:
        benchmark = Benchmark(json.loads(server.stdout.readline()), names, rounds)
        if bare := [workload for workload in workloads if workload in BARE]:
            benchmark.measure_bare(bare)
        for workload in workloads:
            if workload in FEATURES:
                benchmark.measure_feature(workload)
        if "concurrent" in workloads:
            benchmark.measure_concurrent()
        if "cold" in workloads:
            benchmark.measure_cold()
    for name in names:
        if not is_node(name):
            benchmark.samples[name]["size"].append(environments.installed(name))
    return benchmark.samples


def find_errors(samples: report.Samples) -> list[str]:
    errors = set()
    for name, cells in samples.items():
        for workload, cell in cells.items():
            errors.update(f"{name} {workload}: {sample['error']}" for sample in cell if "error" in sample)
    return sorted(errors)


def parse_arguments() -> argparse.Namespace:
    contenders = [name for name in CONTENDERS if name != "baseline"]
    workloads = [*BARE, *FEATURES, *FRESH]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-c", "--contenders", nargs="+", choices=contenders, default=contenders)
    parser.add_argument("-w", "--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--baseline", metavar="REVISION", help="also measure Legato as it was at this git revision")
    parser.add_argument("--rounds", type=int, default=7, help="interleaved samples for each cell")
    parser.add_argument("--setup", action="store_true", help="first make the environments (needs uv, and npm)")
    parser.add_argument("--json", type=Path, help="save the samples, with the versions")
    parser.add_argument("--chart", type=Path, help="draw the chart (needs matplotlib)")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    names = []
    for name in arguments.contenders:
        if not environments.can_run(name):
            print(f"{name} is left out: it needs Node.js.", file=sys.stderr)
            continue
        names.append(name)
        if arguments.setup:
            environments.set_up(name)
    if arguments.baseline:
        environments.set_up_baseline(arguments.baseline)
        names.append("baseline")

    samples = measure(names, arguments.workloads, arguments.rounds)
    if arguments.json:
        arguments.json.write_text(json.dumps(samples))
    if errors := find_errors(samples):
        print(*errors, sep="\n", file=sys.stderr)
        return 1
    print(report.tables(samples))
    if arguments.chart:
        report.draw(samples, arguments.chart)
    return 0


if __name__ == "__main__":
    sys.exit(main())
