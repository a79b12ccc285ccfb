"""Results as rows of a Markdown table, the form in which docs/performance.md holds them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass
class Row:
    """What one job costs Tallybit and each peer. Less is better."""

    name: str
    unit: str
    costs: Sequence[float]
    target: float = 0  # the least acceptable ratio
    limit: float = math.inf  # the most that Tallybit's own cost may be
    correct: bool = True

    @property
    def ratio(self) -> float:
        return min(self.costs[1:]) / max(self.costs[0], 1e-9)

    @property
    def verdict(self) -> str:
        if not self.correct:
            return "WRONG"
        return "ok" if self.ratio >= self.target and self.costs[0] <= self.limit else "short"

    def cells(self) -> list[str]:
        goals = [f"{self.target:g}×"] if self.target else []
        if self.limit < math.inf:
            goals.append(f"≤ {figure(self.limit)} {self.unit}")
        verdict = self.verdict if goals or not self.correct else ""
        return [self.name, self.unit, *map(figure, self.costs), figure(self.ratio), ", ".join(goals), verdict]


def figure(number: float) -> str:
    if number == math.inf:
        return "none"
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def print_table(servers: Sequence[str], rows: Iterable[Row]) -> bool:
    """Prints each row as it arrives, and says whether all reached their goals."""
    print("| Work | Unit |", " | ".join(servers), "| Ratio | Goal | |")
    print("|---|---|" + "--:|" * (len(servers) + 2) + "---|")
    verdicts = []
    for row in rows:
        print("|", " | ".join(row.cells()), "|", flush=True)
        verdicts.append(row.verdict)
    print(f"\n{verdicts.count('ok')} of {len(verdicts)} rows are in order")
    return set(verdicts) == {"ok"}
