"""Draws each row that has a target against jupyter_server, as an SVG bar on a logarithmic scale."""

import math
from html import escape

LABEL_WIDTH, PLOT_WIDTH, ROW_HEIGHT, TOP = 290, 420, 28, 44
TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100]


def place(gain):
    share = math.log(gain / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return LABEL_WIDTH + PLOT_WIDTH * min(max(share, 0), 1)


def text(x, y, words, anchor):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(row, y):
    gain = row.values["jupyter_server"] / row.values["cellblock"]
    left, right = sorted([place(1), place(gain)])
    target = place(row.min_gain_on_peer)
    colour = "#2a7ab0" if gain >= row.min_gain_on_peer else "#d98a2b"
    title = row.title.partition(" (")[0].removesuffix(", median")
    yield text(LABEL_WIDTH - 8, y + 14, title, "end")
    yield f'<rect x="{left:.0f}" y="{y}" width="{right - left:.0f}" height="18" fill="{colour}"/>'
    yield f'<path d="M{target:.0f} {y - 3}v24" stroke="#000" stroke-width="2"/>'
    yield text(max(right, target) + 6, y + 14, f"{gain:.1f}×", "start")


def draw(rows):
    rows = [row for row in rows if row.min_gain_on_peer]
    width, bottom = LABEL_WIDTH + PLOT_WIDTH + 60, TOP + ROW_HEIGHT * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 28}" '
        f'width="{width}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(width / 2, 22, "Times better than jupyter_server; a line marks each target", "middle"),
    ]
    for tick in TICKS:
        parts.append(f'<path d="M{place(tick):.0f} {TOP - 6}V{bottom}" stroke="#ddd"/>')
        parts.append(text(place(tick), bottom + 16, f"{tick}×", "middle"))
    for index, row in enumerate(rows):
        parts.extend(bar(row, TOP + ROW_HEIGHT * index))
    return "\n".join([*parts, "</svg>\n"])
