"""What snapshots, the append-only log and a replica cost."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from data import MILLION, USERS, added, counters, dense_days, liked, posts, sparse_events, timelines
from harness import Bench, main, milliseconds
from load import LIKE, redis_benchmark, worst_wait
from report import Row
from wire import Server, encode, wait_until


def save(server: Server) -> float:
    return milliseconds(server.client.load, [encode("SAVE")])


def restart(server: Server) -> float:
    server.kill()
    return milliseconds(server.start)


def files(b: Bench) -> Iterator[Row]:
    def some_users(count: int) -> list[int]:
        return b.rng.sample(range(USERS), count)

    def job(number: int) -> str:
        data = {"user": b.user(), "token": b.rng.randbytes(16).hex()}
        return json.dumps({"id": number, "job": "SendMail", "attempts": 0, "data": data})

    sets: dict[str, Callable[[], list[bytes]]] = {
        "2M counters": lambda: counters(2 * MILLION),
        "2M likes": lambda: liked("hot", some_users(2 * MILLION)),
        "50,000 posts x 20 likes": lambda: [c for post in range(50_000) for c in liked(f"t:{post}", some_users(20))],
        "100,000 sets of 20 ids": lambda: [encode("SADD", f"fans:{post}", *some_users(20)) for post in range(100_000)],
        "200k hashes": lambda: posts(b.rng, 200_000),
        "5,000 hashes of 400 ids": lambda: [encode("HSET", f"owners:{n}", *some_users(800)) for n in range(5000)],
        "2,000 lists": lambda: timelines(b.rng, 2000),
        "300k queued jobs": lambda: [encode("RPUSH", f"queue:{n % 100}", job(n)) for n in range(300_000)],
        "a set of 1M ids": lambda: added("SADD", "fans", some_users(MILLION)),
        "500k stream entries": lambda: [encode("XADD", "events", 1 + n, "user", b.user()) for n in range(500_000)],
        "10 dense days": lambda: dense_days(b.rng, 10),
        "100 sparse events": lambda: sparse_events(b.rng, 100),
    }
    start_goals = {"2M likes": 3, "a set of 1M ids": 3, "100 sparse events": 3}
    for name, commands in sets.items():
        goal = start_goals.get(name, 1)
        with b.fresh():
            b.load(commands())
            yield Row(f"Save {name}", "ms", b.medians(save, 3), 1)
            yield Row(f"Start with {name}", "ms", b.medians(restart, 7), goal, correct=b.agree("DBSIZE"))
            yield Row(f"File of {name}", "MB", [(s.dir / "dump.rdb").stat().st_size / 1e6 for s in b.servers], 0.99)
            shutil.copy(b.servers[1].dir / "dump.rdb", b.servers[0].dir / "dump.rdb")
            costs = b.medians(restart, 7)
            yield Row(f"Start with Redis's file of {name}", "ms", costs, goal, correct=b.agree("DBSIZE"))


def is_saving(server: Server) -> bool:
    return server.client.info()["rdb_bgsave_in_progress"] == "1"


def background_save(b: Bench) -> Iterator[Row]:
    def pause(server: Server) -> float:
        def work() -> None:
            server.client.load([encode("BGSAVE")])
            while is_saving(server):
                time.sleep(0.02)

        return worst_wait(server, work)

    def extra_memory(server: Server) -> float:
        """The peak, under 10,000 writes a second to random keys. A child process counts too."""
        before = peak = server.proportional_bytes()
        server.client.load([encode("BGSAVE")])
        start, written = time.monotonic(), 0
        while is_saving(server):
            due = int((time.monotonic() - start) * 10_000)
            server.client.load(encode("INCR", f"views:{b.rng.randrange(10 * MILLION)}") for _ in range(written, due))
            peak, written = max(peak, server.proportional_bytes()), due
            time.sleep(0.02)
        time.sleep(3)
        return (peak - before) / 1e6

    with b.fresh():
        b.load(counters(10 * MILLION))
        yield Row("Worst wait during BGSAVE, 10M keys", "ms", b.medians(pause, 3), 1, limit=10)
        yield Row("Extra memory of that under writes", "MB", b.medians(extra_memory, 3), 1)


def log(b: Bench) -> Iterator[Row]:
    """Many short rounds, since the servers differ by less than one second of a machine does from the next."""
    for mode in ("everysec", "always"):
        for depth, requests in ((1, 20_000), (16, 100_000)):
            with b.fresh("--appendonly", "yes", "--appendfsync", mode):
                costs = b.medians(liking(requests, depth), rounds=60)
                yield Row(f"ZADD, appendfsync {mode}, depth {depth}", "ns each", costs, 1)


def liking(requests: int, depth: int) -> Callable[[Server], float]:
    return lambda server: redis_benchmark(server, requests, depth, *LIKE)["ns"]


def replica(b: Bench) -> Iterator[Row]:
    """CPU time of the primary, since on few cores the replica competes with it for wall time."""

    def cpu(server: Server) -> float:
        return redis_benchmark(server, MILLION, 16, *LIKE)["cpu_ns"]

    def follow(binary: Path, primary: Server) -> Server:
        follower = Server(binary, "--replicaof", "127.0.0.1", primary.port)
        wait_until(lambda: follower.client.info()["master_link_status"] == "up")
        return follower

    with b.fresh("--repl-diskless-sync-delay", 0), ExitStack() as followers:
        alone = b.medians(cpu)
        yield Row("ZADD, depth 16, no replica", "ns CPU", alone)
        for binary, primary in zip(b.binaries, b.servers, strict=True):
            followers.enter_context(follow(binary, primary))
        followed = b.medians(cpu)
        yield Row("ZADD, depth 16, one replica", "ns CPU", followed, 1)
        yield Row("The replica's share", "ns CPU", [x - y for x, y in zip(followed, alone, strict=True)], 1)
        yield Row("ZADD, depth 16, one replica", "ns each", b.medians(liking(MILLION, 16)), 1)


if __name__ == "__main__":
    main(__doc__, files, background_save, log, replica)
