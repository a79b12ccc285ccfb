"""From a CSV of events to a report in the browser: active users, retention and a funnel.

The file needs a header with the columns user, time and event. A user is any text. A time is an ISO
date or time, or Unix seconds, and days are those of UTC. Without a file, a made-up sample is used.
"""

import argparse
import csv
import itertools
import random
import sys
import uuid
import webbrowser
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import redis
from activity_page import Figures, render
from local import connect
from tqdm import tqdm

COLUMNS = ("user", "time", "event")
BATCH = 10_000
LONGEST_SPAN = timedelta(days=3660)


class Event(NamedTuple):
    user: str
    day: date
    name: str


def sample() -> Iterator[Event]:
    rng = random.Random(1)
    for user in range(5000):
        joined = rng.randrange(84)
        for day in range(joined, 84):
            if rng.random() < 1 / (1 + day - joined):
                for name in ("visit", "sign up", "purchase")[: rng.choice((1, 1, 1, 1, 2, 2, 3))]:
                    yield Event(f"user-{user}", date(2026, 1, 5) + timedelta(day), name)


def day_of(text: str) -> date:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = datetime.fromtimestamp(float(text), UTC)
    return (time.astimezone(UTC) if time.tzinfo else time).date()


def read(path: Path) -> Iterator[Event]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        header = file.readline()
        delimiter = max(",;\t", key=header.count)
        names = [name.strip().lower() for name in next(csv.reader([header], delimiter=delimiter), [])]
        if missing := [column for column in COLUMNS if column not in names]:
            raise ValueError(f"the header has no column named {' or '.join(missing)}")
        rows = csv.DictReader(file, names, delimiter=delimiter, restval="", skipinitialspace=True)
        for row in rows:
            user, time, name = (row[column].strip() for column in COLUMNS)
            if not (user or time or name):
                continue
            if not (user and name):
                raise ValueError(f"line {rows.line_num + 1} has no user or no event")
            try:
                yield Event(user, day_of(time), name)
            except (ValueError, OverflowError, OSError):
                raise ValueError(f"line {rows.line_num + 1}: {time!r} is no ISO time or Unix seconds") from None


class History:
    """A bitmap for each day, and one for each kind of event on each day."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.prefix = f"example:report:{uuid.uuid4().hex}"
        self.counts: Counter[str] = Counter()
        self.days: list[date] = []

    def key(self, day: date, event: str = "") -> str:
        return f"{self.prefix}:{day}:{event}"

    def load(self, events: Iterator[Event]) -> None:
        seen: set[date] = set()
        with tqdm(desc="Loading", unit=" events", unit_scale=True) as progress:
            while batch := list(itertools.islice(events, BATCH)):
                offsets = self.client.execute_command("BITID", f"{self.prefix}:ids", *(event.user for event in batch))
                changes: defaultdict[str, list[str | int]] = defaultdict(list)
                for event, offset in zip(batch, offsets, strict=True):
                    for key in (self.key(event.day), self.key(event.day, event.name)):
                        changes[key] += ["SET", "u1", offset, 1]
                with self.client.pipeline(transaction=False) as pipe:
                    for key, fields in changes.items():
                        pipe.execute_command("BITFIELD", key, *fields)
                    pipe.execute()
                seen.update(event.day for event in batch)
                self.counts.update(event.name for event in batch)
                progress.update(len(batch))
        if not seen:
            raise ValueError("there are no events")
        if max(seen) - min(seen) > LONGEST_SPAN:
            raise ValueError(f"the events span more than ten years, from {min(seen)} to {max(seen)}")
        self.days = [min(seen) + timedelta(day) for day in range((max(seen) - min(seen)).days + 1)]

    def periods(self, name: Callable[[date], str]) -> dict[str, list[str]]:
        return {period: [self.key(day) for day in days] for period, days in itertools.groupby(self.days, name)}

    def actives(self, name: Callable[[date], str]) -> dict[str, int]:
        periods = self.periods(name).items()
        return {period: self.client.execute_command("BITOPCOUNT", "OR", *keys) for period, keys in periods}

    def retention(self) -> dict[str, list[int]]:
        """For those who first came in a week, how many came in that week and in each later one."""
        weeks = self.periods(week_of)
        keys = [f"{self.prefix}:week:{week}" for week in weeks]
        for key, days in zip(keys, weeks.values(), strict=True):
            self.client.bitop("OR", key, *days)
        table = {}
        for before, week in enumerate(weeks):
            new = f"k{before + 1} and not any(k1..k{before})" if before else "k1"
            so_far, later = keys[: before + 1], keys[before:]
            table[week] = self.client.execute_command("BITQUERY", new, len(so_far), *so_far, "BY", len(later), *later)
        return table

    def funnel(self, steps: list[str], window: int) -> list[tuple[str, int]]:
        if unknown := [step for step in steps if step not in self.counts]:
            raise ValueError(f"there is no event named {unknown[0]!r}")
        keys = [self.key(day, step) for step in steps for day in self.days]
        counts = self.client.execute_command("BITFUNNEL", len(steps), window, len(keys), *keys, "SAMEPERIOD")
        return list(zip(steps, counts, strict=True))

    def delete(self) -> None:
        for key in self.client.scan_iter(f"{self.prefix}:*", count=BATCH):
            self.client.unlink(key)


def week_of(day: date) -> str:
    return str(day - timedelta(day.weekday()))


def measure(events: Iterator[Event], steps: list[str] | None, window: int) -> Figures:
    history = History(connect())
    try:
        history.load(events)
        return Figures(
            daily=history.actives(str),
            weekly=history.actives(week_of),
            monthly=history.actives(lambda day: f"{day:%Y-%m}"),
            retention=history.retention(),
            funnel=history.funnel(steps or [name for name, _ in history.counts.most_common(3)], window),
            window=window,
        )
    finally:
        history.delete()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a CSV file in UTF-8")
    parser.add_argument("--funnel", nargs="+", metavar="EVENT", help="its steps; default: the three commonest events")
    parser.add_argument("--window", type=int, default=7, help="the days within which all steps must lie; default: 7")
    parser.add_argument("--output", type=Path, default=Path("report.html"))
    parser.add_argument("--no-open", action="store_true", help="do not start a browser")
    args = parser.parse_args()
    try:
        figures = measure(read(args.file) if args.file else sample(), args.funnel, args.window)
        args.output.write_text(render(figures), encoding="utf-8")
    except UnicodeDecodeError:
        sys.exit(f"{args.file} is not UTF-8 text. Save it as CSV in UTF-8.")
    except (OSError, ValueError, csv.Error, redis.RedisError) as error:
        sys.exit(f"Cannot report on {args.file or 'the sample'}: {error}")
    print("Wrote", args.output)
    if not args.no_open:
        webbrowser.open(args.output.resolve().as_uri())


if __name__ == "__main__":
    main()
