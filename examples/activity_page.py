"""The page that activity.py writes. It needs no script and no network."""

import json
from dataclasses import asdict, dataclass
from html import escape

STYLE = """
body { font: 15px system-ui, sans-serif; color: #222; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
p, small { color: #555 }
.bars { display: flex; align-items: end; height: 8rem; border-bottom: 1px solid #888 }
.bars div { flex: 1; background: #2563a8; box-shadow: inset -1px 0 #fff }
.ends { display: flex; justify-content: space-between }
.wide { overflow-x: auto }
table { border-collapse: collapse }
td, th { padding: .3rem .6rem; text-align: right; white-space: nowrap }
meter { width: 20rem }
"""


@dataclass
class Figures:
    daily: dict[str, int]
    weekly: dict[str, int]
    monthly: dict[str, int]
    retention: dict[str, list[int]]
    funnel: list[tuple[str, int]]
    window: int


def chart(title: str, counts: dict[str, int]) -> str:
    peak, periods = max(counts.values()), list(counts)
    bars = "".join(
        f'<div title="{period}: {count:,}" style="height: {count / peak:.1%}"></div>'
        for period, count in counts.items()
    )
    ends = "".join(f"<small>{period}: {counts[period]:,}</small>" for period in (periods[0], periods[-1]))
    return f'<h2>{title}</h2><p>Peak: {peak:,}</p><div class="bars">{bars}</div><div class="ends">{ends}</div>'


def heat_map(cohorts: dict[str, list[int]]) -> str:
    rows = ["<th>Week of</th><th>New users</th>" + "".join(f"<th>+{age}</th>" for age in range(1, len(cohorts)))]
    for week, (size, *later) in cohorts.items():
        cells = "".join(
            f'<td title="{count:,}" style="background: rgb(31 138 98 / {count / size * 0.8:.2f})">'
            f"{count / size:.0%}</td>"
            for count in (later if size else [])
        )
        rows.append(f"<th>{week}</th><td>{size:,}</td>{cells}")
    table = "".join(f"<tr>{row}</tr>" for row in rows)
    about = "Of the users who first came in a week, the share who came back so many weeks later."
    return f'<h2>Retention</h2><p>{about}</p><div class="wide"><table>{table}</table></div>'


def funnel(steps: list[tuple[str, int]], window: int) -> str:
    first = steps[0][1]
    rows = "".join(
        f'<tr><th>{escape(step)}</th><td><meter value="{count / first}"></meter></td>'
        f"<td>{count:,}</td><td>{count / first:.0%}</td></tr>"
        for step, count in steps
    )
    about = f"Users who took these steps in order, within {window} days. Steps on one day count in any order."
    return f"<h2>Funnel</h2><p>{about}</p><table>{rows}</table>"


def render(figures: Figures) -> str:
    data = json.dumps(asdict(figures)).replace("<", "\\u003c")
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Activity</title><style>{STYLE}</style>',
        "<h1>Activity</h1>",
        chart("Daily active users", figures.daily),
        chart("Weekly active users", figures.weekly),
        chart("Monthly active users", figures.monthly),
        heat_map(figures.retention),
        funnel(figures.funnel, figures.window),
        f'<script type="application/json" id="figures">{data}</script></html>\n',
    ]
    return "\n".join(parts)
