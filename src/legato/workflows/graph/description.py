"""A graph as plain data, and as a Mermaid diagram."""

from __future__ import annotations

import re
from typing import Any

from legato.workflows.actions.functions import UserFunction
from legato.workflows.graph.nodes import ForEach, Fork, Graph, Loop, Node, Sleep, WorkflowStep, kind_of, steps_of


def describe(graph: Graph) -> dict[str, Any]:
    """The graph as JSON data."""
    return {
        "id": graph.id,
        "description": graph.description,
        "input_schema": graph.input_type.json_schema,
        "output_schema": graph.output_type.json_schema,
        "nodes": [_describe_node(node) for node in graph.nodes],
    }


def _describe_node(node: Node) -> dict[str, Any]:
    described: dict[str, Any] = {"type": kind_of(node), "steps": [_describe_step(step) for step in steps_of(node)]}
    match node:
        case Fork(conditions=conditions) if conditions is not None:
            described["conditions"] = [condition.name for condition in conditions]
        case Loop():
            described["conditions"] = [node.condition.name]
            described["max_iterations"] = node.max_iterations
        case ForEach():
            described["concurrency"] = node.concurrency
        case Sleep():
            described["id"] = node.id
            described["seconds"] = None if isinstance(node.when, UserFunction) else node.when
    return described


def _describe_step(step: WorkflowStep) -> dict[str, Any]:
    body = step.body
    return {
        "id": step.id,
        "kind": body.kind,
        "description": step.description,
        "input_schema": body.input_type.json_schema,
        "output_schema": body.output_type.json_schema,
        "resume_schema": step.resume_type.json_schema if step.resume_type else None,
        "workflow": describe(body) if isinstance(body, Graph) else None,
    }


def to_mermaid(graph: Graph) -> str:
    """The graph as a Mermaid flowchart."""
    chart = _Chart()
    first = chart.add_box("start", "([{}])")
    ends = chart.add_graph(graph, [first])
    chart.connect(ends, chart.add_box("end", "([{}])"))
    return "\n".join(["flowchart TD", *(f"    {line}" for line in chart.lines)]) + "\n"


class _Chart:
    """Each `add_` method draws after the boxes `sources`, and gives the boxes from which the flow goes on."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._count = 0

    def add_box(self, label: str, form: str = "[{}]") -> str:
        name = self._new_name()
        self.lines.append(name + form.format(_quoted(label)))
        return name

    def connect(self, sources: list[str], target: str, label: str | None = None) -> None:
        arrow = f"-->|{_quoted(label)}|" if label else "-->"
        self.lines += [f"{source} {arrow} {target}" for source in sources]

    def add_graph(self, graph: Graph, sources: list[str]) -> list[str]:
        for node in graph.nodes:
            sources = self._add_node(node, sources)
        return sources

    def _add_node(self, node: Node, sources: list[str]) -> list[str]:
        if isinstance(node, Sleep):
            box = self.add_box(node.id, "[/{}/]")
            self.connect(sources, box)
            return [box]
        if isinstance(node, Fork):
            return self._add_fork(node, sources)
        box = self._add_step(node.step)
        self.connect(sources, box, "each item" if isinstance(node, ForEach) else None)
        if isinstance(node, Loop):
            self.connect([box], box, f"{node.kind.removeprefix('do')} {node.condition.name or 'condition'}")
        return [box]

    def _add_fork(self, node: Fork, sources: list[str]) -> list[str]:
        labels: list[str | None] = [None] * len(node.steps)
        if node.conditions is not None:
            labels = [condition.name for condition in node.conditions]
            decision = self.add_box("branch", "{{{}}}")
            self.connect(sources, decision)
            sources = [decision]
        boxes = [self._add_step(step) for step in node.steps]
        for box, label in zip(boxes, labels, strict=True):
            self.connect(sources, box, label)
        return boxes

    def _add_step(self, step: WorkflowStep) -> str:
        if not isinstance(step.body, Graph):
            return self.add_box(step.id)
        name = self._new_name()
        self.lines.append(f"subgraph {name} [{_quoted(step.id)}]")
        self.add_graph(step.body, sources=[])
        self.lines.append("end")
        return name

    def _new_name(self) -> str:
        self._count += 1
        return f"n{self._count}"


def _quoted(text: str) -> str:
    """A label that stays text: whatever Mermaid or HTML might read as syntax becomes a character code."""
    return '"' + re.sub(r"[^\w .,-]", lambda match: f"#{ord(match[0])};", text) + '"'
