"""From samples to the tables and the chart."""

from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from workloads import WORKLOADS

Samples = dict[str, dict[str, list[dict[str, Any]]]]
SIX = ["text", "tools", "structured", "history", "loop50", "stream"]
FLOOR, PYTHON_PEERS = "floor_aiohttp", ["agno", "openai_agents", "langchain", "pydantic_ai"]
LABELS = {
    FLOOR: "Hand-written aiohttp loop",
    "legato": "Legato",
    "agno": "Agno",
    "openai_agents": "OpenAI Agents SDK",
    "langchain": "LangChain",
    "pydantic_ai": "Pydantic AI",
    "mastra": "Mastra generate()",
    "mastra_legacy": "Mastra generateLegacy()",
}
MEASURES = {
    "concurrent": {"concurrent, wall": "wall_ms", "concurrent, CPU": "cpu_ms", "concurrent, MB": "rss_mb"},
    "cold": {"cold, CPU": "process_cpu_ms", "cold, wall": "wall_ms"},
    "size": {"distributions": "dists"},
}


def medians(cells: dict[str, list[dict[str, Any]]]) -> dict[str, float]:
    """One contender's figures, by the name of their row."""
    figures = {
        row: median(sample[key] for sample in samples)
        for workload, samples in cells.items()
        for row, key in MEASURES.get(workload, {workload: "cpu_ms"}).items()
    }
    if figures.keys() >= set(SIX):
        six = {name: figures[name] for name in SIX}
        return six | {"geometric mean": geometric_mean(six.values())} | figures
    return figures


def _markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def tables(samples: Samples) -> str:
    """Milliseconds for each contender, and then Legato's ratios."""
    figures = {name: medians(samples[name]) for name in LABELS if name in samples}
    rows = list(dict.fromkeys(row for own in (figures.get("legato", {}), *figures.values()) for row in own))
    absolute = [
        ["ms", *map(LABELS.get, figures)],
        *([row, *(_number(own.get(row)) for own in figures.values())] for row in rows),
    ]
    ratios = [["Legato", "Times the floor", "Ahead of the best Python peer", "Ahead of generateLegacy()"]]
    for row, ours in figures.get("legato", {}).items():
        floor = figures.get(FLOOR, {}).get(WORKLOADS.get(row, {}).get("floor", row))
        best = min((figures[name][row] for name in PYTHON_PEERS if row in figures.get(name, ())), default=None)
        node = figures.get("mastra_legacy", {}).get(row)
        shown = floor and ours / floor, best and best / ours, node and node / ours
        ratios.append([row, *(f"{ratio:.2f}" if ratio else "" for ratio in shown)])
    return f"{_markdown(absolute)}\n\n{_markdown(ratios)}"


def draw(samples: Samples, path: Path) -> None:
    """Each contender's CPU as a multiple of the floor's."""
    import matplotlib.pyplot as plt

    means = {name: medians(cells)["geometric mean"] for name, cells in samples.items()}
    names = sorted(means, key=means.get, reverse=True)
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "legato", "font.family": "sans-serif"}
    figure, axes = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
    colours = ["#3558d6" if name == "legato" else "#aab1bf" for name in names]
    bars = axes.barh([LABELS[name] for name in names], [means[name] / means[FLOOR] for name in names], color=colours)
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set_title("Client CPU per run, in multiples of a hand-written loop", loc="left", fontsize=11)
    axes.set_xlabel("Geometric mean of six workloads. Less is better.")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
