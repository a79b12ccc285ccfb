"""How long one client's heavy command makes the others wait, and redis-benchmark's opinion."""

import statistics
from collections.abc import Iterator, Sequence

from data import DAYS, MILLION, USERS, dense_days, liked
from harness import Bench, main
from load import LIKE, redis_benchmark, worst_wait
from report import Row
from wire import Arg, Server, encode

LARGE = 512 << 20


def drain(server: Server, key: str, length: int) -> None:
    """Reads a string as fast as the server sends it."""
    server.client.sock.sendall(encode("GET", key))
    buffer, left = bytearray(1 << 20), len(b"$%d\r\n\r\n" % length) + length
    while left:
        if not (count := server.client.sock.recv_into(buffer)):
            raise ConnectionError("the server closed the connection")
        left -= count


def stalls(b: Bench) -> Iterator[Row]:
    def during(name: str, *command: Arg, prepare: Sequence[bytes] = ()) -> Row:
        def measure(server: Server) -> float:
            server.client.load(prepare)
            return worst_wait(server, lambda: server.client.load([encode(*command)]))

        return Row(f"Worst wait during {name}", "ms", b.medians(measure), 5)

    fans = b.rng.sample(range(USERS), MILLION)
    with b.fresh():
        b.load(dense_days(b.rng, 30) + liked("a", fans[: MILLION // 2]) + liked("b", fans[MILLION // 2 :]))
        b.load([encode("SET", "large", b.rng.randbytes(LARGE // 512) * 512)])
        union = ("ZUNIONSTORE", "out", 2, "a", "b")
        yield during("BITOP OR, 30 dense days", "BITOP", "OR", "out", *DAYS)
        yield during("ZUNIONSTORE, 1M members", *union, prepare=[encode("DEL", "out")])
        yield during("DEL, 1M members", "DEL", "out", prepare=[encode(*union)])
        yield during("GET, 512 MB, client keeps it", "GET", "large")
        drained = b.medians(lambda server: worst_wait(server, lambda: drain(server, "large", LARGE)))
        yield Row("Worst wait during GET, 512 MB, client discards it", "ms", drained, 5)


def median_rows(name: str, runs: list[list[dict[str, float]]], units: dict[str, str]) -> Iterator[Row]:
    """A row for each figure that has a unit. Each run has the figures of every server."""
    for field, unit in units.items():
        yield Row(name, unit, [statistics.median(run[field] for run in column) for column in zip(*runs, strict=True)])


def second_opinion(b: Bench) -> Iterator[Row]:
    units = {"ns": "ns each", "p50_latency_ms": "p50 ms", "p99_latency_ms": "p99 ms"}
    commands = [LIKE, ("ZSCORE", "post:liked", "__rand_int__"), ("SET", "k:__rand_int__", 1), ("GET", "k:__rand_int__")]
    with b.fresh():
        for command in commands:
            for depth, requests in ((1, 100_000), (16, MILLION)):
                runs = [[redis_benchmark(s, requests, depth, *command) for s in b.servers] for _ in range(3)]
                yield from median_rows(f"{command[0]}, depth {depth}", runs, units)


def spare_threads(b: Bench) -> Iterator[Row]:
    """With the default threads, and loads that a second one helps or does not."""
    count = "local sum = 0 for i = 1, 3000 do sum = sum + i end return sum"
    loads: dict[str, tuple[int, int, tuple[Arg, ...]]] = {
        "GET, depth 1": (100_000, 1, ("GET", "k:__rand_int__")),
        "ZADD to one key, depth 64": (MILLION, 64, LIKE),
        "Scripts that take turns, depth 16": (100_000, 16, ("EVAL", f"return (function() {count} end)()", 0)),
        "Scripts side by side, depth 16": (100_000, 16, ("EVAL", count, 1, "k:__rand_int__")),
    }

    with b.fresh():
        for name, (requests, depth, command) in loads.items():
            runs = [[redis_benchmark(s, requests, depth, *command) for s in b.servers] for _ in range(5)]
            yield from median_rows(name, runs, {"ns": "ns each", "cpu_ns": "ns CPU"})


if __name__ == "__main__":
    main(__doc__, stalls, second_opinion, spare_threads)
