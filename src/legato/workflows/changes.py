"""Whether a stored run still fits its workflow."""

from __future__ import annotations

from legato.errors import WorkflowChangedError
from legato.workflows.graph import Graph
from legato.workflows.keys import escape, parse_key
from legato.workflows.progress import Progress


def check_fit(graph: Graph, progress: Progress) -> None:
    """Refuse a graph that differs at a node that the run has reached. The nodes after that may change freely."""
    start = progress.start
    if start.workflow_id != graph.id:
        raise WorkflowChangedError(f"This run belongs to the workflow {start.workflow_id!r}, not to {graph.id!r}.")
    if progress.outline == graph.outline:
        return
    for key in progress.records:
        prefix = ""
        path = [graph.id]
        for part in parse_key(key):
            place = f"{prefix}{part.position}"
            was, now = progress.outline.get(place), graph.outline.get(place)
            if was != now:
                raise WorkflowChangedError(
                    f"The workflow has changed since the run {start.run_id!r} began: node {part.position + 1} of "
                    f"{'.'.join(path)!r} was {was}, and is now {now or 'missing'}. Nothing was run. "
                    "Finish the run with the earlier code, or start a new run."
                )
            prefix = f"{place}:{escape(part.step_id)}/"
            path.append(part.step_id)
