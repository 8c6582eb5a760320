"""Turns rounds of speeds into a Markdown table of medians and ratios."""

import operator
import statistics

# One round's tokens per second, by what was measured.
Speeds = dict[str, float]


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in ruled)


def summary(samples: list[float]) -> str:
    spread = f" ({min(samples):.1f}-{max(samples):.1f})" if len(samples) > 1 else ""
    return f"{statistics.median(samples):.1f}{spread}"


def comparison(rounds: dict[str, list[Speeds]], families: dict[str, str]) -> str:
    """A row for each server, then the first one's ratio to the best of each other family, column by column."""
    ours, *others = rounds
    columns = list(rounds[ours][0])
    samples = {name: {c: [speeds[c] for speeds in rounds[name]] for c in columns} for name in rounds}
    rows = [["tokens/s", *columns]]
    rows += [[name, *(summary(samples[name][c]) for c in columns)] for name in rounds]
    for family in dict.fromkeys(families[name] for name in others):
        members = [name for name in others if families[name] == family]
        best = {c: max((samples[name][c] for name in members), key=statistics.median) for c in columns}
        # Speeds of one round were taken close together, so their ratio is spared most of the machine's drift.
        ratios = [statistics.median(map(operator.truediv, samples[ours][c], best[c])) for c in columns]
        rows.append([f"{ours} / {family}", *(f"{ratio:.2f}x" for ratio in ratios)])
    return table(rows)
