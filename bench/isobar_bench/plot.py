"""Panels of lines over time, as one SVG file."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

WIDTH, HEIGHT, LEFT, TOP, BOTTOM, RIGHT = 290, 190, 52, 26, 24, 18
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


def draw(panel: Panel) -> str:
    end = max(line.points[-1][0] for line in panel.lines)
    (low, high), width, height = panel.limits, WIDTH - LEFT - RIGHT, HEIGHT - TOP - BOTTOM
    parts = [
        f'<text x="{LEFT}" y="-8" font-weight="bold">{escape(panel.title)}</text>',
        f'<path d="M{LEFT} 0v{height}h{width}" fill="none" stroke="#999"/>',
    ]
    for share in (0, 0.5, 1):
        y, value = height * (1 - share) + 4, low + share * (high - low)
        parts.append(f'<text x="{LEFT - 5}" y="{y}" text-anchor="end">{value:g}</text>')
        place = f'x="{LEFT + share * width}" y="{height + 15}" text-anchor="middle"'
        parts.append(f"<text {place}>{share * end:.0f} s</text>")
    for line in panel.lines:
        path = "".join(
            f"H{LEFT + time / end * width:.0f}V{(high - value) / (high - low) * height:.0f}"
            for time, value in line.points
        )
        start = (high - line.points[0][1]) / (high - low) * height
        style = '"#d95f02" stroke-dasharray="4 3"' if line.is_baseline else '"#1f6fb2"'
        parts.append(f'<path d="M{LEFT} {start:.0f}{path}" fill="none" stroke={style}/>')
    return "\n".join(parts)


def write(path: Path, panels: Sequence[Panel]) -> None:
    groups = [
        f'<g transform="translate({at % COLUMNS * WIDTH} {at // COLUMNS * HEIGHT + TOP})">'
        f"{draw(panel)}</g>"
        for at, panel in enumerate(panels)
    ]
    box = f"0 0 {COLUMNS * WIDTH} {-(-len(panels) // COLUMNS) * HEIGHT}"
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" font-family="sans-serif" '
        f'font-size="11"><rect width="100%" height="100%" fill="white"/>{"".join(groups)}</svg>\n',
        encoding="utf-8",
    )
