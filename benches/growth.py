"""What happens to memory and time when the data grows tenfold, and when it shrinks again."""

import resource
from collections.abc import Iterator

from data import MILLION, USERS, counters, liked
from harness import Bench, main, milliseconds
from report import Row
from wire import Client, Server, encode

BILLION = 1000 * MILLION
LONGEST_PAUSE = 10
# Allocators return freed memory gradually.
SETTLING_SECONDS = 15


def pauses(b: Bench, name: str, commands: list[bytes]) -> Row:
    """The slowest round trip among the commands. The machine pauses too, so this takes three loads."""

    def slowest(server: Server) -> float:
        server.kill()
        server.start()
        return max(milliseconds(server.client.load, [command]) for command in commands)

    return Row(f"Longest pause on the way to {name}", "ms", b.medians(slowest, 3), limit=LONGEST_PAUSE)


def likes(b: Bench) -> Iterator[Row]:
    level = None
    for millions in (1, 10):
        fans = b.rng.sample(range(USERS), millions * MILLION)
        with b.fresh():
            commands, grown = liked("hot", fans), b.watch_memory()
            yield pauses(b, f"{millions}M likes", commands)
            each = [megabytes / millions for megabytes in grown(2)]
            level = level or each[0] * 1.1
            yield Row(f"Memory for each of {millions}M likes", "B", each, limit=level)
            for name in ("ZSCORE", "ZREVRANK"):
                asked = iter([encode(name, "hot", b.rng.choice(fans)) for _ in range(250_000)])
                yield b.stream(f"{name}, {millions}M likes", 1, asked.__next__)


def keys(b: Bench) -> Iterator[Row]:
    with b.fresh():
        commands, grown = counters(10 * MILLION), b.watch_memory()
        yield pauses(b, "10M keys", commands)
        full = grown(2)
        yield Row("Memory for each of 10M counters", "B", [megabytes / 10 for megabytes in full], 1)
        b.load([encode("FLUSHALL")])
        yield Row("Left after FLUSHALL", "MB", grown(SETTLING_SECONDS), limit=full[0] / 20)


def bitmaps(b: Bench) -> Iterator[Row]:
    for users, name in ((USERS, "100M"), (BILLION, "1B")):
        with b.fresh():
            grown = b.watch_memory()
            b.load([encode("SETRANGE", "online", at, b.rng.randbytes(500_000)) for at in range(0, users // 8, 500_000)])
            mebibytes = [megabytes * 1e6 / 2**20 for megabytes in grown(2)]
            yield Row(f"{name} users, half online", "MiB", mebibytes, limit=125 if users == BILLION else float("inf"))
            yield b.single(f"BITCOUNT, {name} users", 1, "BITCOUNT", "online")
            yield b.single(f"BITOP NOT, {name} users", 1, "BITOP", "NOT", "out", "online", check=("BITCOUNT", "out"))
    everybody = [encode("SETRANGE", "online", at, b"\xff" * 500_000) for at in range(0, BILLION // 8, 500_000)]
    yield b.footprint("1B users, all online", 10, everybody, "BITCOUNT", "online")


def churn(b: Bench) -> Iterator[Row]:
    def shrink(name: str, fill: list[bytes], thin: list[bytes], *check: str) -> Iterator[Row]:
        with b.fresh():
            grown = b.watch_memory()
            b.load(fill)
            full = grown(2)
            yield Row(name, "MB", full)
            b.load(thin)
            left = grown(SETTLING_SECONDS)
            yield Row("…after removing 90% at random", "MB", left, limit=full[0] / 3, correct=b.agree(*check))

    fans = b.rng.sample(range(USERS), 5 * MILLION)
    leavers = b.rng.sample(fans, len(fans) * 9 // 10)
    removals = [encode("ZREM", "hot", *leavers[at : at + 100]) for at in range(0, len(leavers), 100)]
    yield from shrink("5M likes", liked("hot", fans), removals, "ZCARD", "hot")

    def share(halvings: int) -> int:
        bits = b.rng.getrandbits(BILLION)
        return bits if halvings == 1 else bits & share(halvings - 1)

    # One user in 16, of whom 3 in 32 stay.
    online = share(4)
    staying = online & share(3) & ~share(2)
    fill, thin = (
        [encode("SETRANGE", "online", at, flat[at : at + 500_000]) for at in range(0, len(flat), 500_000)]
        for flat in (online.to_bytes(BILLION // 8), staying.to_bytes(BILLION // 8))
    )
    yield from shrink("1B users, 6% online", fill, thin, "BITCOUNT", "online")


def connections(b: Bench) -> Iterator[Row]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with b.fresh("--maxclients", 10_100):
        grown, costs = b.watch_memory(), []
        for index, server in enumerate(b.servers):
            clients = []
            for _ in range(10_000):
                clients.append(Client(server.port))
                clients[-1].call("GET", "key")
            costs.append(grown(SETTLING_SECONDS)[index])
            for client in clients:
                client.close()
        yield Row("10,000 idle connections", "MB", costs, 1)


if __name__ == "__main__":
    main(__doc__, likes, keys, bitmaps, churn, connections)
