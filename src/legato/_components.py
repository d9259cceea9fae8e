"""The parts of Legato that have tables. `legato migrate` and `forget` both go through this list."""

COMPONENTS = {
    "memory": "legato.memory.tables.schema:MEMORY",
    "runlog": "legato.observing.log.schema:RUN_LOG",
    "knowledge": "legato.knowledge.schema:KNOWLEDGE",
    "runs": "legato.runs.store.schema:RUNS",
    "budget": "legato.processors.spending.tables:BUDGET",
}
"""Each `storage.Component` by its import path, so that a program does not pay for importing them all."""
