"""Draws docs/headline.svg from the scoreboard's table in docs/performance.md."""

import math
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
HEADLINES = {
    "Time": [
        "ZSCORE, 1M likes",
        "ZREVRANGE page of 20",
        "ZADD, 5,000 posts",
        "ZADD, no pipeline",
        "ZUNIONSTORE 2 x 200k",
        "SETBIT, 100M users",
        "BITOP AND, 30 dense days",
        "BITOP OR, 30 sparse",
        "SINTERSTORE 2 x 1M",
        "HGETALL, 8 fields",
        "a like by EVALSHA",
    ],
    "Memory": [
        "one post, 1M likes",
        "50,000 posts x 20 likes",
        "4 sets of 1M ids",
        "10 dense days, 100M users",
        "10 days, runs of 1,000",
        "100 events, 10k of 100M users",
    ],
}
COLOURS = {"Time": "#2563a8", "Memory": "#1f8a62"}
WIDTH, AXIS, DECADE, ROW, TOP = 720, 240, 165, 22, 52


def ratios() -> dict[str, float]:
    table = (DOCS / "performance.md").read_text().split("## Scoreboard")[1].split("\n## ")[0]
    rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines() if line.startswith("| ")]
    column = rows[0].index("Ratio")
    return {row[1]: float(row[column].replace(",", "")) for row in rows[1:]}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(measured: dict[str, float]) -> str:
    bars, y = [], TOP
    for kind, names in HEADLINES.items():
        bars.append(text(16, y + 14, kind, f'font-weight="bold" fill="{COLOURS[kind]}"'))
        for name in names:
            end = AXIS + DECADE * math.log10(measured[name])
            size = f'width="{max(abs(end - AXIS), 1):.0f}" height="15"'
            bars += [
                text(AXIS - 10, y + 14, name, 'text-anchor="end"'),
                f'<rect x="{min(end, AXIS):.0f}" y="{y + 2}" {size} fill="{COLOURS[kind]}"/>',
                text(max(end, AXIS) + 6, y + 14, f"{measured[name]:.3g}×"),
            ]
            y += ROW
        y += ROW // 2
    grid = []
    for power in range(3):
        x = AXIS + DECADE * power
        grid += [
            f'<path d="M{x} {TOP - 6}V{y - 6}" stroke="#ccc"/>',
            text(x, y + 8, f"{10**power}×", 'text-anchor="middle"'),
        ]
    title = "Times better than the better of Redis 8.8 and Valkey 9.1 (one core, log scale)"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 20}" width="{WIDTH}"',
            ' font-family="sans-serif" font-size="12" fill="#222">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            text(16, 26, title, 'font-size="14" font-weight="bold"'),
            *grid,
            *bars,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (DOCS / "headline.svg").write_text(draw(ratios()))
