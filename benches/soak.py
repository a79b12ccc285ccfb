"""Mixed traffic on a primary with a replica, while snapshots and rewrites run.

It fails if a request hangs or gets an error, if memory keeps rising, or if the replica or the
restarted primary ends with other data than the primary. A second part mixes heavy writes with a
thousand clients on one key, under maxmemory, and fails if throughput does not come back.
"""

import argparse
import hashlib
import random
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from wire import Arg, Client, Server, encode, wait_until

CLIENTS = 4
ACCOUNTS = [f"account:{number}" for number in range(16)]
TOGGLE = "if redis.call('ZREM', KEYS[1], ARGV[1]) == 0 then redis.call('ZADD', KEYS[1], ARGV[2], ARGV[1]) end"
LONGEST_TTL_MS = 2000
# The last third of the run may take this much more memory than the middle third.
LEVEL = 1.15
CROWD = 1000
MAXMEMORY = 64 << 20
# The share of its earlier throughput that the crowd has to get back.
RECOVERED = 0.8

Command = tuple[Arg, ...]
READERS: dict[str, Command] = {
    "string": ("GET",),
    "zset": ("ZRANGE", 0, -1, "WITHSCORES"),
    "set": ("SORT_RO",),
    "hash": ("HGETALL",),
    "list": ("LRANGE", 0, -1),
    "stream": ("XRANGE", "-", "+"),
}


def draw(rng: random.Random) -> list[Command]:
    """One unit of work. Keys and members come from bounded sets, so the data stops growing."""
    post, other = (f"post:{rng.randrange(rng.choice((4, 400)))}" for _ in range(2))
    day, eve = (f"day:{rng.randrange(8)}" for _ in range(2))
    user, score, offset = rng.randrange(5000), rng.randrange(100_000), rng.randrange(rng.choice((10**5, 10**7)))
    brief, ttl = f"brief:{rng.randrange(5000)}", rng.randrange(1, LONGEST_TTL_MS)
    payer, payee = rng.sample(ACCOUNTS, 2)
    common: list[list[Command]] = [
        [("ZADD", post, score, user), ("ZREVRANGE", post, 0, 9, "WITHSCORES")],
        [("ZINCRBY", post, 0.5, f"user:{user}"), ("ZREM", post, f"user:{rng.randrange(5000)}")],
        [("SETBIT", day, offset, rng.randrange(2)), ("BITFIELD", eve, "INCRBY", "u5", offset, 3)],
        [("SET", brief, rng.randbytes(rng.randrange(200)), "PX", ttl)],
        [("ZADD", f"{brief}:set", score, user), ("PEXPIRE", f"{brief}:set", ttl)],
        [("MULTI",), ("DECRBY", payer, user), ("INCRBY", payee, user), ("EXEC",)],
        [("EVAL", TOGGLE, 1, post, user, score)],
        [("BITID", "ids", f"id:{user}"), ("PFADD", f"seen:{user % 4}", offset), ("PUBLISH", "news", user)],
        [("ZADD", "jobs", score, user), ("BZPOPMIN", "jobs", 0.01)],
        [("SADD", f"fans:{post}", offset % 50_000), ("SREM", f"fans:{other}", user), ("SPOP", f"fans:{other}")],
        [("HINCRBY", f"about:{post}", user % 300, 1), ("HPEXPIRE", f"about:{post}", ttl, "FIELDS", 1, score % 300)],
        [("XADD", f"events:{user % 8}", "MAXLEN", "~", 2000, "*", "user", user), ("XLEN", "events:0")],
        [("LPUSH", f"feed:{post}", user), ("LTRIM", f"feed:{post}", 0, 499)],
        [
            ("RPUSH", "queue", user),
            ("BLMOVE", "queue", "taken", "LEFT", "RIGHT", 0.01),
            ("LREM", "taken", 0, user),
            ("LTRIM", "taken", -99, -1),
        ],
    ]
    rare: list[list[Command]] = [
        [("BITOP", rng.choice(("AND", "OR", "XOR", "DIFF")), "combined", day, eve)],
        [("BITATLEAST", "regulars", 2, day, eve, "combined"), ("BITOPCOUNT", "OR", day, eve)],
        [("ZUNIONSTORE", "union", 2, post, other), ("COPY", "union", "copy", "REPLACE")],
        [("BITQUERYSTORE", "asked", "k1 and not k2", 2, day, eve), ("BITHIST", "STREAK", 3, day, eve, "asked")],
        [("SUNIONSTORE", "audience", f"fans:{post}", f"fans:{other}"), ("BITFROM", "reached", "audience")],
        [("ZREMRANGEBYSCORE", post, score, score + 20_000)],
        [("SETRANGE", day, offset // 8, rng.choice((bytes(20_000), rng.randbytes(20_000))))],
        [(rng.choice(("DEL", "UNLINK")), rng.choice((post, day)))],
    ]
    return rng.choice(rare if rng.random() < 0.005 else common)


def traffic(port: int, seed: int, stop: float) -> int:
    """Sends pipelines of any depth, over connections that come and go, and counts the commands."""
    rng, sent = random.Random(seed), 0
    while time.time() < stop:
        client = Client(port)
        for _ in range(20):
            commands = [command for _ in range(rng.choice((1, 10, 100))) for command in draw(rng)]
            client.load(encode(*command) for command in commands)
            sent += len(commands)
        if sum(int(word) for word in client.call("MGET", *ACCOUNTS).split()[2::2]) != 0:
            raise AssertionError("a reader saw half a transaction")
        client.close()
    return sent


def contents(server: Server) -> dict[bytes, bytes]:
    """A digest of each key's value."""
    client, digests = server.client, {}
    for key in client.call("KEYS", "*").split()[2::2]:
        kind = client.call("TYPE", key).strip(b"+\r\n").decode()
        name, *rest = READERS[kind]
        value = client.call(name, key, *rest)
        if kind == "hash":
            value = repr(sorted(zip(value.split()[2::4], value.split()[4::4], strict=True))).encode()
        digests[key] = hashlib.sha256(value).digest()
    return digests


def soak(primary: Server, replica: Server, seconds: float) -> dict[str, bool]:
    primary.client.load(encode("SET", account, 0) for account in ACCOUNTS)
    stop, rng = time.time() + seconds, random.Random(0)
    samples: list[tuple[int, int]] = []
    with ProcessPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(traffic, primary.port, seed, stop) for seed in range(CLIENTS)]
        while not any(client.done() for client in clients):
            time.sleep(1)
            samples.append((primary.resident_bytes(), replica.resident_bytes()))
            # Either job may be running already, which is no fault.
            rng.choice((primary, replica)).client.call(rng.choice(("BGSAVE", "BGREWRITEAOF")))
            if rng.random() < 0.05:
                primary.client.call("CLIENT", "KILL", "TYPE", "replica")
        print(f"{sum(client.result() for client in clients):,} commands")

    time.sleep(LONGEST_TTL_MS / 1000)
    wait_until(lambda: primary.client.info()["db0"].split(",")[1] == "expires=0")
    wait_until(lambda: primary.client.info()["db0"].endswith("subexpiry=0"))
    wait_until(lambda: replica.client.info()["master_repl_offset"] == primary.client.info()["master_repl_offset"])
    info, expected = primary.client.info(), contents(primary)
    print(*(f"{name}={info[name]}" for name in ("expired_keys", "rdb_saves", "aof_rewrites", "sync_partial_ok")))
    verdicts = {f"The replica has the same {len(expected)} keys": contents(replica) == expected}
    primary.kill()
    primary.start()
    verdicts["So has the primary after kill -9"] = contents(primary) == expected
    for name, column in zip(("primary", "replica"), zip(*samples, strict=True), strict=True):
        third = len(column) // 3
        middle, last = (statistics.median(part) / 1e6 for part in (column[third:-third], column[-third:]))
        verdicts[f"The {name}'s memory is level: {middle:.0f} MB, then {last:.0f} MB"] = last <= middle * LEVEL
    return verdicts


def crowd(server: Server, seconds: float) -> dict[str, bool]:
    """Only the filler has deadlines, so only that is evicted."""
    rng, clients, heavy = random.Random(0), [Client(server.port) for _ in range(CROWD)], Client(server.port)
    server.client.load(encode("ZADD", "hot", user, user) for user in range(200_000))

    def throughput(seconds: float, is_disturbed: bool) -> float:
        started, done = time.time(), 0
        while time.time() < started + seconds:
            if is_disturbed:
                heavy.sock.sendall(encode("ZUNIONSTORE", "hot", 1, "hot"))
                server.client.load(encode("SET", rng.random(), rng.randbytes(50_000), "EX", 3600) for _ in range(100))
            for client in clients:
                client.sock.sendall(encode("ZADD", "hot", rng.randrange(100_000), rng.randrange(200_000)))
            if not all(client.read().startswith(b":") for client in [*clients, heavy][: CROWD + is_disturbed]):
                raise AssertionError("a write was refused")
            done += CROWD
        return done / (time.time() - started)

    before = throughput(seconds / 4, False)
    throughput(seconds / 2, True)
    after = throughput(seconds / 4, False)
    info = server.client.info()
    used, evicted = int(info["used_memory"]), int(info["evicted_keys"])
    return {
        f"The crowd made {before:,.0f} writes a second before, and {after:,.0f} after": after >= before * RECOVERED,
        f"Evicting {evicted:,} keys kept memory at {used >> 20} MiB": evicted > 0 and used < MAXMEMORY * LEVEL,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", type=Path, help="the server binary, a release build")
    parser.add_argument("--seconds", type=float, default=600)
    args = parser.parse_args()
    flags = ("--appendonly", "yes", "--auto-aof-rewrite-min-size", "8mb", "--repl-backlog-size", "16mb")
    with (
        Server(args.server, *flags) as primary,
        Server(args.server, *flags, "--replicaof", "127.0.0.1", primary.port) as replica,
    ):
        verdicts = soak(primary, replica, args.seconds * 0.9)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Server(args.server, "--maxmemory", MAXMEMORY, "--maxmemory-policy", "volatile-lru") as server:
        verdicts |= crowd(server, args.seconds * 0.1)
    for claim, holds in verdicts.items():
        print("ok    " if holds else "FAILED", claim)
    sys.exit(0 if all(verdicts.values()) else 1)


if __name__ == "__main__":
    main()
