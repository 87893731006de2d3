"""Panels of lines, or a row of bars, as an SVG file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from math import ceil
from pathlib import Path

from isobar_bench.harness.display import progress

# A panel and its margins, in pixels.
WIDTH = 290
HEIGHT = 190
LEFT = 52
TOP = 26
BOTTOM = 24
RIGHT = 18
BAR_SPACING = 40
COLUMNS = 4


@dataclass(frozen=True)
class Line:
    points: Sequence[tuple[float, float]]
    is_baseline: bool = False


@dataclass(frozen=True)
class Panel:
    title: str
    limits: tuple[float, float]
    lines: Sequence[Line]
    unit: str = " s"
    stepped: bool = True


def draw(panel: Panel) -> str:
    end = max(line.points[-1][0] for line in panel.lines)
    (low, high) = panel.limits
    width = WIDTH - LEFT - RIGHT
    height = HEIGHT - TOP - BOTTOM
    parts = [
        f'<text x="{LEFT}" y="-8" font-weight="bold">{escape(panel.title)}</text>',
        f'<path d="M{LEFT} 0v{height}h{width}" fill="none" stroke="#999"/>',
    ]
    for share in (0, 0.5, 1):
        y = height * (1 - share) + 4
        value = low + share * (high - low)
        parts.append(f'<text x="{LEFT - 5}" y="{y}" text-anchor="end">{value:g}</text>')
        place = f'x="{LEFT + share * width}" y="{height + 15}" text-anchor="middle"'
        parts.append(f"<text {place}>{share * end:.0f}{panel.unit}</text>")
    for line in panel.lines:
        pixels = [
            (
                round(LEFT + across / end * width),
                round(max(0, high - value) / (high - low) * height),
            )
            for across, value in line.points
        ]
        x, y = pixels[0]
        segment = "H{}V{}" if panel.stepped else "L{} {}"
        path = "".join(segment.format(*pixel) for pixel in pixels[1:])
        style = '"#d95f02" stroke-dasharray="4 3"' if line.is_baseline else '"#1f6fb2"'
        parts.append(f'<path d="M{x} {y}{path}" fill="none" stroke={style}/>')
    return "\n".join(parts)


def write(path: Path, panels: Sequence[Panel]) -> None:
    groups = [
        f'<g transform="translate({index % COLUMNS * WIDTH} {index // COLUMNS * HEIGHT + TOP})">'
        f"{draw(panel)}</g>"
        for index, panel in enumerate(panels)
    ]
    columns = min(len(panels), COLUMNS)
    rows = ceil(len(panels) / COLUMNS)
    save(path, columns * WIDTH, rows * HEIGHT, groups)


def bars(path: Path, title: str, values: Mapping[str, float], target: float) -> None:
    floor = HEIGHT - BOTTOM
    scale = (floor - 2 * TOP) / max(*values.values(), target)
    width = BAR_SPACING * (len(values) + 1)
    parts = [f'<text x="20" y="18" font-weight="bold">{escape(title)}; target dashed</text>']
    for index, (name, value) in enumerate(values.items(), start=1):
        x = index * BAR_SPACING
        top = round(floor - value * scale)
        parts.append(
            f'<path d="M{x} {floor}V{top}" stroke="#1f6fb2" stroke-width="{BAR_SPACING - 10}"/>'
        )
        for y, text in ((top - 4, f"{value:.1f}"), (floor + 15, escape(name))):
            parts.append(f'<text x="{x}" y="{y}" text-anchor="middle">{text}</text>')
    line = f"M10 {floor - target * scale:.0f}H{width - 10}"
    parts.append(f'<path d="{line}" stroke="#d95f02" stroke-dasharray="4 3"/>')
    save(path, width, HEIGHT, parts)


def save(path: Path, width: int, height: int, parts: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="white"/>'
        f"{''.join(parts)}</svg>\n",
        encoding="utf-8",
    )
    progress(f"The plot is in {path}")
