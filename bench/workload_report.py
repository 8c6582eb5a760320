"""Turns the saved results of the workloads into a table and a chart."""

import statistics
from dataclasses import dataclass
from html import escape
from typing import Any

from bench.client import BenchmarkError
from bench.report import table
from bench.workload_scripts import WORKLOADS
from bench.workload_session import Totals

OURS, PLAIN, DEFAULTS = "reprise", "no-kernels", "defaults"

# Totals as JSON, by workload and then by server.
ModelResults = dict[str, dict[str, dict[str, Any]]]


@dataclass(frozen=True)
class Row:
    title: str
    runs: dict[str, Totals]  # by server, with llama-server's best setting also under "best"
    best: str

    def seconds(self, server: str) -> float:
        return sum(self.runs[server].seconds)

    def ratio(self, peer: str, ours: str) -> float:
        return self.seconds(peer) / self.seconds(ours)


def best_peer(runs: dict[str, Totals]) -> str | None:
    finished = [name for name, run in runs.items() if name not in (OURS, PLAIN) and not run.beaten]
    return min(finished, key=lambda name: sum(runs[name].seconds), default=None)


def rows_of(results: ModelResults) -> list[Row]:
    """The workloads that Reprise and llama-server's defaults have both run."""
    rows = []
    for key, workload in WORKLOADS.items():
        runs = {server: Totals(**totals) for server, totals in results.get(key, {}).items()}
        lengths = {server: run.first_prompt_tokens for server, run in runs.items()}
        if len(set(lengths.values())) > 1:
            raise BenchmarkError(f"the servers made different prompts of the first request of {key}: {lengths}")
        if (best := best_peer(runs)) and OURS in runs and DEFAULTS in runs:
            rows.append(Row(workload.title, runs | {"best": runs[best]}, best))
    return rows


def cell(row: Row, server: str) -> str:
    if server not in row.runs:
        return "-"
    run = row.runs[server]
    warmed = f" + {run.warmed}" if run.warmed else ""
    return f"{row.seconds(server):.3f} s ({sum(run.read)}{warmed})"


def mean_ratio(rows: list[Row], peer: str, ours: str) -> str:
    if not all(ours in row.runs for row in rows):
        return "-"
    return f"{statistics.geometric_mean(row.ratio(peer, ours) for row in rows):.1f}x"


def comparison(results: ModelResults) -> str:
    rows = rows_of(results)
    if not rows:
        return "No workload has results for both Reprise and llama-server's defaults yet."
    columns = (DEFAULTS, "best", OURS, PLAIN)
    ratios = [(peer, ours) for ours in (OURS, PLAIN) for peer in (DEFAULTS, "best")]
    lines = [["first tokens (read + warmed)", *columns, *(f"{peer} / {ours}" for peer, ours in ratios), "best is"]]
    for row in rows:
        figures = [mean_ratio([row], *ratio) for ratio in ratios]
        lines.append([row.title, *(cell(row, server) for server in columns), *figures, row.best])
    means = [mean_ratio(rows, *ratio) for ratio in ratios]
    lines.append([f"Geometric mean of {len(rows)}", *[""] * len(columns), *means, ""])
    return table(lines)


# The chart, in pixels. It has a background of its own, so that it reads on a dark page too.
MARGIN, TITLES_WIDTH, PANEL_WIDTH, BAR_WIDTH, BAR_HEIGHT, ROW_HEIGHT, TOP = 16, 210, 330, 230, 12, 50, 108
BARS = {
    DEFAULTS: ("llama-server", "#c4c9d0"),
    "best": ("llama-server, best settings", "#7d8590"),
    OURS: ("Reprise", "#0b6bcb"),
}


def label(x: float, y: float, text: str, size: int = 12, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}" font-weight="{weight}">{escape(text)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" fill="{colour}"/>'


def draw_row(row: Row, x: int, y: int) -> list[str]:
    shapes = []
    for index, (server, (_, colour)) in enumerate(BARS.items()):
        width = max(1, BAR_WIDTH * row.seconds(server) / max(map(row.seconds, BARS)))
        top = y + index * (BAR_HEIGHT + 1)
        seconds = label(x + width + 5, top + BAR_HEIGHT - 2, f"{row.seconds(server):.3g} s", 11)
        shapes += [box(x, top, width, BAR_HEIGHT, colour), seconds]
    return shapes


def chart(results: dict[str, ModelResults]) -> str:
    """An SVG with a panel for each model."""
    panels = {model: rows for model in results if (rows := rows_of(results[model]))}
    titles = list(dict.fromkeys(row.title for rows in panels.values() for row in rows))
    width = MARGIN + TITLES_WIDTH + PANEL_WIDTH * max(1, len(panels))
    height = TOP + ROW_HEIGHT * len(titles) + MARGIN
    shapes = [box(0, 0, width, height, "#ffffff"), label(MARGIN, 26, "Time to first token, summed", 16, "bold")]
    x = MARGIN
    for name, colour in BARS.values():
        shapes += [box(x, 38, BAR_HEIGHT, BAR_HEIGHT, colour), label(x + 17, 48, name)]
        x += 40 + 6 * len(name)
    shapes += [label(MARGIN, TOP + ROW_HEIGHT * index + 23, title) for index, title in enumerate(titles)]
    for index, (model, rows) in enumerate(panels.items()):
        x = MARGIN + TITLES_WIDTH + PANEL_WIDTH * index
        means = f"{mean_ratio(rows, DEFAULTS, OURS)} sooner than the defaults, {mean_ratio(rows, 'best', OURS)} than"
        shapes += [label(x, TOP - 28, model, 13, "bold"), label(x, TOP - 12, f"{means} the best", 11)]
        for row in rows:
            shapes += draw_row(row, x, TOP + ROW_HEIGHT * titles.index(row.title))
    shapes.append(label(MARGIN, height - 8, "Shorter is better. Each group of bars has its own scale.", 11))
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="#1f2328">'
    return "\n".join([opening, *shapes, "</svg>\n"])
