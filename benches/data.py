"""Seeded data sets, as encoded commands."""

import functools
import operator
import random
from collections.abc import Sequence

from wire import encode

MILLION = 1_000_000
USERS = 100 * MILLION
EPOCH = 1_700_000_000
DAYS = [f"dau:{day}" for day in range(30)]
EVENTS = [f"event:{event}" for event in range(30)]


def liked(key: str, members: Sequence[int | str], step: int = 100) -> list[bytes]:
    """Adds `members` in time order, three a second."""
    pairs = [x for i, member in enumerate(members) for x in (EPOCH + i // 3, member)]
    return [encode("ZADD", key, *pairs[i : i + 2 * step]) for i in range(0, len(pairs), 2 * step)]


def counters(count: int, step: int = 100) -> list[bytes]:
    return [
        encode("MSET", *(x for i in range(first, first + step) for x in (f"views:{i}", i)))
        for first in range(0, count, step)
    ]


def dense_days(rng: random.Random, days: int) -> list[bytes]:
    """An eighth of the users come daily, and another quarter at random."""

    def half() -> int:
        return rng.getrandbits(USERS)

    regulars = half() & half() & half()
    return [encode("SET", f"dau:{d}", (regulars | half() & half()).to_bytes(USERS // 8)) for d in range(days)]


def sparse_events(rng: random.Random, events: int) -> list[bytes]:
    return [encode("SETBIT", f"event:{e}", rng.randrange(USERS), 1) for e in range(events) for _ in range(10_000)]


def scattered(rng: random.Random, halvings: int) -> int:
    """A bit for each user, of whom one in 2 ** halvings is on."""
    return functools.reduce(operator.and_, (rng.getrandbits(USERS) for _ in range(halvings)))


def in_runs(rng: random.Random, length: int) -> int:
    """A tenth of the users on, in runs of about `length`."""
    runs = ("0" * rng.randint(1, 18 * length) + "1" * rng.randint(1, 2 * length) for _ in range(USERS // length // 9))
    return int("".join(runs)[:USERS], 2)


def added(command: str, key: str, items: list[int] | list[str]) -> list[bytes]:
    return [encode(command, key, *items[i : i + 500]) for i in range(0, len(items), 500)]


def posts(rng: random.Random, count: int) -> list[bytes]:
    def fields(post: int) -> list[str | int]:
        about: list[str | int] = [
            "author",
            rng.randrange(USERS),
            "created",
            EPOCH + post,
            "title",
            f"Post number {post}",
            "state",
            "published",
        ]
        return about + [x for counter in ("likes", "views", "shares", "comments") for x in (counter, post % 997)]

    return [encode("HSET", f"post:{post}", *fields(post)) for post in range(count)]


def timelines(rng: random.Random, count: int) -> list[bytes]:
    return [encode("RPUSH", f"feed:{user}", *rng.sample(range(USERS), 500)) for user in range(count)]
