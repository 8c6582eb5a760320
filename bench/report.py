"""Turns rounds of speeds into a Markdown table of medians and ratios."""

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
        best = {c: max(statistics.median(samples[name][c]) for name in members) for c in columns}
        rows.append([f"{ours} / {family}", *(f"{statistics.median(samples[ours][c]) / best[c]:.2f}x" for c in columns)])
    return table(rows)
