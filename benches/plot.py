#!/usr/bin/env python3
"""Draws the JSON lines of the benchmarks as an SVG: each service's CPU time per delivery, and its rate.

plot.py iiop.jsonl native.jsonl > docs/performance.svg
"""

import fileinput
import json
from html import escape
from typing import Any

Row = dict[str, Any]

WORKLOADS = {
    "single": "IIOP, single",
    "fanout": "IIOP, fan-out",
    "batched": "IIOP, batched",
    "filtered": "IIOP, filtered",
    "latency": "IIOP, one at a time",
    "durable": "IIOP, durable",
    "one-consumer": "Native, 1 consumer",
    "four-consumers": "Native, 4 consumers",
}
PANELS = {"cpu_us": "CPU µs per delivery (less is better)", "per_s": "Deliveries a second (more is better)"}
OURS, OUR_COLOUR, PEER_COLOUR = "cosnotify", "#1f6fb2", "#a9b1b8"
NAMES_WIDTH, PANEL_WIDTH, BAR_WIDTH = 230, 320, 235
TOP, ROW_HEIGHT, GROUP_GAP = 44, 17, 13


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def shown(value: float) -> str:
    return (
        f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.2g}" if value < 1 else f"{value:.1f}"
    )


def group(title: str, rows: list[Row], top: int) -> list[str]:
    """The bars of a workload share a scale, on which the longest fills the panel."""
    shapes = [text(12, top + 11, title, ' font-weight="bold"')]
    for index, row in enumerate(rows):
        y, colour = top + index * ROW_HEIGHT, OUR_COLOUR if row["service"] == OURS else PEER_COLOUR
        shapes.append(text(NAMES_WIDTH - 8, y + 11, row["service"], ' text-anchor="end"'))
        for column, key in enumerate(PANELS):
            x, width = NAMES_WIDTH + column * PANEL_WIDTH, BAR_WIDTH * row[key] / max(r[key] for r in rows)
            shapes.append(f'<rect x="{x}" y="{y}" width="{max(width, 1):.1f}" height="13" fill="{colour}"/>')
            shapes.append(text(x + width + 6, y + 11, shown(row[key])))
    return shapes


def main() -> None:
    rows = [json.loads(line) for line in fileinput.input() if line.strip()]
    shapes = [
        text(NAMES_WIDTH + column * PANEL_WIDTH, 26, title, ' font-weight="bold"')
        for column, title in enumerate(PANELS.values())
    ]
    top = TOP
    for workload, title in WORKLOADS.items():
        own = [row for row in rows if row["workload"] == workload]
        completed = [row for row in own if "failed" not in row and "/" not in row["service"]]
        if len(completed) > 1:
            shapes += group(title, completed, top)
            top += len(completed) * ROW_HEIGHT + GROUP_GAP
    size = f'width="{NAMES_WIDTH + len(PANELS) * PANEL_WIDTH}" height="{top}"'
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11" fill="#222">'
    )
    print(f'<rect {size} fill="#fff"/>', *shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
