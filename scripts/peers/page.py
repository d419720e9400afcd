"""Puts measured tables, and a chart of their ratios, into the page of figures."""

import math
import re
from html import escape
from pathlib import Path


def replace_section(page: Path, name: str, lines: list[str]) -> None:
    """Replace what stands between the page's two comments of this name."""
    mark = f"<!-- {name} -->"
    before, _, after = re.split(re.escape(mark), page.read_text())
    page.write_text("\n".join([before + mark, "", *lines, "", mark + after]))


def chart(ratios: dict[str, tuple[float, float | None]]) -> str:
    """Return an SVG with a bar from 1x to each ratio, on a log scale, and a tick at its target."""
    left, row, width = 300, 20, 760
    top = 2 ** math.ceil(math.log2(max(8, *(ratio for ratio, _ in ratios.values()))))

    def x(ratio: float) -> float:
        return round(left + (width - left - 50) * math.log2(2 * ratio) / math.log2(2 * top), 1)

    height = row * len(ratios) + 45
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for tick in (2.0**n for n in range(-1, int(math.log2(top)) + 1)):
        parts.append(f'<path d="M{x(tick)} 0v{height - 40}" stroke="#ccc"/>')
        parts.append(f'<text x="{x(tick)}" y="{height - 26}" text-anchor="middle">{tick:g}x</text>')
    for i, (name, (ratio, target)) in enumerate(ratios.items()):
        y, colour = row * i + 4, "#d55e00" if ratio < (target or 1) else "#0072b2"
        parts.append(f'<text x="{left - 8}" y="{y + 11}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<path d="M{x(1)} {y + 7}H{x(ratio)}" stroke="{colour}" stroke-width="14"/>')
        parts.append(f'<text x="{x(max(ratio, target or 1)) + 5}" y="{y + 11}">{ratio:.2f}x</text>')
        if target:
            parts.append(f'<path d="M{x(target)} {y - 2}v18" stroke="black" stroke-width="2"/>')
    parts.append(f'<text x="{left}" y="{height - 6}">Speed over the fastest peer. A tick is a target, and orange a miss.</text>')
    frame = f'xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f"<svg {frame}>", *parts, "</svg>", ""])
