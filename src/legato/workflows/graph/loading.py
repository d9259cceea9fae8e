"""Giving the values of a stored run their classes, from the steps that made those values."""

from __future__ import annotations

from collections.abc import Iterable

from legato.workflows.graph.nodes import Graph
from legato.workflows.records.keys import key_of_suspension
from legato.workflows.records.progress import Progress, StepAnswer
from legato.workflows.values.declared import find_class
from legato.workflows.values.value import Value


def bind_classes(graph: Graph, progress: Progress, answers: Iterable[StepAnswer] = ()) -> None:
    """Look for each class in the value's own step first, and then in the workflows around that step."""
    _bind(graph, "", [progress.start.input], is_input=True)
    _bind(graph, "", [*progress.start.state.values(), *progress.state.values()])
    for key, record in progress.records.items():
        payloads = [wait.payload for wait in record.waits]
        _bind(graph, key, [record.output, *payloads, *(each.answer.value for each in record.answered)])
    for answer in answers:
        _bind(graph, key_of_suspension(answer.id), [answer.value])


def _bind(graph: Graph, key: str, values: Iterable[Value | None], *, is_input: bool = False) -> None:
    shapes = [shape for value in values if value and value.shape for shape in value.shape.naming_classes()]
    unbound = [shape for shape in shapes if shape.named_class is None]
    if not unbound:
        return
    nearest_first = [graph.input_classes, graph.classes] if is_input else graph.classes_around(key)
    found = {name: find_class(name, nearest_first) for name in {shape.name or "" for shape in unbound}}
    for shape in unbound:
        shape.bind(found[shape.name or ""])
