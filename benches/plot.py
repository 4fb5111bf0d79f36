"""Draws the figures of `matrix.py`: a panel for each proxy, with its bar beside its floor's."""

from __future__ import annotations

from xml.sax.saxutils import escape

LABELS, PANEL, ROW, TOP = 200, 290, 24, 58
BARS = PANEL - 60
# The file has its own background, since a page's theme may differ from the system's.
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 }
.paper { fill: #fff } .floor { fill: #afb8c1 } .own { fill: #0969da } line { stroke: #d8dee4 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } line { stroke: #30363d }
  .paper { fill: #0d1117 } .floor { fill: #6e7681 } .own { fill: #58a6ff }
}
"""


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, kind: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="14" class="{kind}"/>'


def svg(table: dict[str, dict[str, float]], floors: dict[str, str]) -> str:
    ratios = {
        door: [times[door] / times[floor] for times in table.values()]
        for door, floor in floors.items()
        if all(door in times for times in table.values())
    }
    most = int(max(map(max, ratios.values()))) + 1
    unit, bottom = BARS / most, TOP + ROW * len(table)
    width, height = LABELS + PANEL * len(ratios), bottom + 26
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" rx="6" class="paper"/>',
        text(12, 22, "A guarded round trip, as a multiple of an unguarded one", 'class="title"'),
    ]
    for row, name in enumerate(table):
        parts.append(text(LABELS - 10, TOP + ROW * row + 16, name, 'text-anchor="end"'))
    for panel, (door, own) in enumerate(ratios.items()):
        left = LABELS + PANEL * panel
        parts.append(text(left, TOP - 8, f"{door}, beside {floors[door].lower()} (grey)"))
        for tick in range(0, most + 1, 1 + most // 8):
            x = left + tick * unit
            parts.append(f'<line x1="{x:.0f}" x2="{x:.0f}" y1="{TOP}" y2="{bottom}"/>')
            parts.append(text(x, bottom + 15, f"{tick}×", 'text-anchor="middle"'))
        for row, ratio in enumerate(own):
            y = TOP + ROW * row + 5
            parts += [
                bar(left, y, ratio * unit, "own"),
                bar(left, y, min(ratio, 1) * unit, "floor"),
            ]
            parts.append(text(left + ratio * unit + 5, y + 11, f"{ratio:.1f}"))
    return "\n".join([*parts, "</svg>\n"])
