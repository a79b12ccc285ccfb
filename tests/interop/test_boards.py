"""Sorted sets that are long enough for every way of searching them, beside Redis 8.8."""

import random
import uuid

import pytest
from wire import encode

MEMBERS = {
    "ids": lambda number: number * 977,
    "names": lambda number: f"user:{number}",
    "uuids": lambda number: str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))),
    "links": lambda number: f"https://example.org/{'x' * (number % 70)}{number}",
}


def commands(rng, size, member, score):
    def pairs(count):
        return [word for _ in range(count) for word in (score(), member())]

    def ranks(start):
        return start, start + rng.randrange(8)

    return [
        lambda: ("ZADD", "board", *pairs(1)),
        lambda: ("ZADD", "board", rng.choice(["GT", "LT", "NX", "XX"]), "CH", *pairs(1)),
        lambda: ("ZADD", "board", *pairs(rng.randrange(2, 50))),
        lambda: ("ZINCRBY", "board", score(), member()),
        lambda: ("ZREM", "board", member()),
        lambda: (rng.choice(["ZPOPMIN", "ZPOPMAX"]), "board", rng.randrange(1, 5)),
        lambda: ("ZREMRANGEBYRANK", "board", *ranks(rng.choice([0, rng.randrange(size)]))),
        lambda: ("ZRANK", "board", member(), "WITHSCORE"),
        lambda: ("ZRANGE", "board", *ranks(rng.randrange(size)), "WITHSCORES"),
        lambda: ("ZCOUNT", "board", score(), score()),
    ]


@pytest.mark.parametrize("kind", MEMBERS)
@pytest.mark.parametrize(("size", "scores"), [(8_000, 1), (8_000, 30), (100_000, 10**7)])
def test_pipelines_on_a_long_board_get_the_same_replies(start, kind, size, scores):
    clients = [start(name).client for name in ("tallybit", "redis")]
    rng = random.Random(size + scores)

    def member():
        return MEMBERS[kind](rng.randrange(2 * size))

    def score():
        return rng.randrange(scores)

    def agree(pipeline):
        for client in clients:
            client.sock.sendall(b"".join(encode(*command) for command in pipeline))
        for command in pipeline:
            ours, theirs = (client.read() for client in clients)
            assert ours == theirs, command[:6]

    for _ in range(size // 500):
        agree([("ZADD", "board", *(word for _ in range(500) for word in (score(), member())))])
    drawers = commands(rng, size, member, score)
    if scores == 1:
        drawers.append(lambda: ("ZLEXCOUNT", "board", f"[{member()}", f"({member()}"))
    for _ in range(200):
        draw = rng.choice(drawers)
        agree([draw() for _ in range(rng.randrange(1, 100))])
    agree([("ZRANGE", "board", 0, -1, "WITHSCORES")])
