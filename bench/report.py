"""From samples to the tables and the chart."""

from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

Cells = dict[str, list[dict[str, Any]]]  # one contender's samples, by workload
Samples = dict[str, Cells]
Figures = dict[str, float]  # one contender's figures, by the name of their row

SIX = ["text", "tools", "structured", "history", "loop50", "stream"]
MEAN = "geometric mean"
FLOOR = "floor_aiohttp"
PYTHON_PEERS = ["agno", "openai_agents", "langchain", "pydantic_ai"]
LABELS = {
    FLOOR: "Hand-written aiohttp loop",
    "legato": "Legato",
    "baseline": "Legato at the baseline",
    "agno": "Agno",
    "openai_agents": "OpenAI Agents SDK",
    "langchain": "LangChain",
    "pydantic_ai": "Pydantic AI",
    "mastra": "Mastra generate()",
    "mastra_legacy": "Mastra generateLegacy()",
}
# The rows of the workloads that give more than CPU for a run, each with its key in a sample.
MEASURES = {
    "concurrent": {"concurrent, wall": "wall_ms", "concurrent, CPU": "cpu_ms", "concurrent, MB": "rss_mb"},
    "cold": {"cold, CPU": "process_cpu_ms", "cold, wall": "wall_ms"},
    "size": {"distributions": "dists"},
}
PANELS = {
    MEAN: "The bare loop (geometric mean of six workloads)",
    "memory": "A tool turn on a SQLite thread",
    "traced": "A tool turn with spans",
    "served": "A streamed turn over HTTP",
}


def medians(cells: Cells) -> Figures:
    figures = {}
    for workload, samples in cells.items():
        for row, key in MEASURES.get(workload, {workload: "cpu_ms"}).items():
            figures[row] = median(sample[key] for sample in samples)
    if not figures.keys() >= set(SIX):
        return figures
    six = {name: figures[name] for name in SIX}
    return {**six, MEAN: geometric_mean(six.values()), **figures}


def tables(samples: Samples) -> str:
    """Milliseconds for each contender, and then Legato's ratios."""
    figures = {name: medians(samples[name]) for name in LABELS if name in samples}
    return f"{_markdown(_milliseconds(figures))}\n\n{_markdown(_ratios(figures))}"


def _milliseconds(figures: dict[str, Figures]) -> list[list[str]]:
    rows = dict(figures.get("legato", {}))
    for own in figures.values():
        rows |= own
    table = [["ms", *(LABELS[name] for name in figures)]]
    for row in rows:
        table.append([row, *(_number(own.get(row)) for own in figures.values())])
    return table


def _ratios(figures: dict[str, Figures]) -> list[list[str]]:
    def figure_of(name: str, row: str) -> float | None:
        return figures.get(name, {}).get(row)

    table = [["Legato", "Times the floor", "Ahead of the best Python peer", "Ahead of generateLegacy()"]]
    if "baseline" in figures:
        table[0].append("Times the baseline")
    for row, ours in figures.get("legato", {}).items():
        peers = [figure_of(name, row) for name in PYTHON_PEERS]
        best_peer = min(filter(None, peers), default=None)
        cells = [
            _ratio(ours, figure_of(FLOOR, row)),
            _ratio(best_peer, ours),
            _ratio(figure_of("mastra_legacy", row), ours),
        ]
        if "baseline" in figures:
            cells.append(_ratio(ours, figure_of("baseline", row)))
        table.append([row, *cells])
    return table


def _ratio(numerator: float | None, denominator: float | None) -> str:
    return f"{numerator / denominator:.2f}" if numerator and denominator else ""


def _number(value: float | None) -> str:
    if value is None:
        return ""
    if value >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.3g}"


def _markdown(table: list[list[str]]) -> str:
    heading, *rows = table
    rule = ["---"] * len(heading)
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, rule, *rows])


def draw(samples: Samples, path: Path) -> None:
    """A bar for each contender's CPU, in one panel for the bare loop and one for each feature."""
    import matplotlib.pyplot as plt

    figures = {name: medians(cells) for name, cells in samples.items() if name != "baseline"}
    panels = {}
    for row, title in PANELS.items():
        bars = {name: own[row] for name, own in figures.items() if row in own}
        if row != MEAN:
            bars.pop(FLOOR, None)  # The floor has no features.
        if bars:
            panels[title] = bars

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "legato", "font.family": "sans-serif"}
    heights = [len(bars) for bars in panels.values()]
    figure, grid = plt.subplots(
        nrows=len(panels),
        height_ratios=heights,
        figsize=(7.5, 1 + 0.3 * sum(heights)),
        layout="constrained",
        squeeze=False,
    )
    figure.suptitle("CPU for one run, in milliseconds. Less is better.", fontsize=12)
    for axes, (title, bars) in zip(grid.flat, panels.items(), strict=True):
        names = sorted(bars, key=bars.get, reverse=True)
        colours = ["#3558d6" if name == "legato" else "#aab1bf" for name in names]
        drawn = axes.barh([LABELS[name] for name in names], [bars[name] for name in names], color=colours)
        axes.bar_label(drawn, fmt="%.1f", padding=3)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_xticks([])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
