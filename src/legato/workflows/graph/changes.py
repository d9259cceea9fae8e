"""Whether a stored run still fits its workflow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from legato.errors import WorkflowChangedError
from legato.workflows.graph.nodes import Graph
from legato.workflows.records.keys import escape, parse_key, path_of
from legato.workflows.records.progress import Progress


def check_fit(graph: Graph, progress: Progress) -> None:
    """Refuse a graph that differs at a node that the run has reached. The nodes after that may change freely."""
    start = progress.start
    if start.workflow_id != graph.id:
        raise WorkflowChangedError(f"This run belongs to the workflow {start.workflow_id!r}, not to {graph.id!r}.")
    if progress.outline == graph.outline:
        return
    for place in _fixed_places(graph, progress):
        was, now = progress.outline.get(place), graph.outline.get(place)
        if was != now:
            nesting, _, position = place.rpartition("/")
            workflow = ".".join([graph.id, *path_of(nesting)] if nesting else [graph.id])
            raise WorkflowChangedError(
                f"The workflow has changed since the run {start.run_id!r} began: node {int(position) + 1} of "
                f"{workflow!r} was {was or 'missing'}, and is now {now or 'missing'}. Nothing was run. "
                "Finish the run with the earlier code, or start a new run."
            )


def fits(graph: Graph, progress: Progress) -> bool:
    """Whether `check_fit` lets the graph pass."""
    try:
        check_fit(graph, progress)
    except WorkflowChangedError:
        return False
    return True


def _fixed_places(graph: Graph, progress: Progress) -> Iterator[str]:
    """The nodes that the run has reached, and all nodes of a nested workflow that may have ended once."""
    last_reached: dict[str, int] = {}  # By the prefix of each workflow that the run has entered.
    for key in progress.records:
        prefix = ""
        for part in parse_key(key):
            last_reached[prefix] = max(last_reached.get(prefix, 0), part.position)
            prefix += f"{part.position}:{escape(part.step_id)}/"

    for prefix, last in last_reached.items():
        yield from (f"{prefix}{position}" for position in range(last + 1))
        if prefix and _may_have_ended(prefix, last_reached, progress):
            yield from (place for place in progress.outline | graph.outline if place.startswith(prefix))


def _may_have_ended(prefix: str, last_reached: Mapping[str, int], progress: Progress) -> bool:
    """Whether a nested workflow runs more than once, or the workflow around it has gone past it."""
    outer, slash, own = prefix.removesuffix("/").rpartition("/")
    position = parse_key(own)[0].position
    is_repeated = progress.outline.get(f"{outer}{slash}{position}", "").startswith(("foreach", "dowhile", "dountil"))
    return is_repeated or position < last_reached[outer + slash]
