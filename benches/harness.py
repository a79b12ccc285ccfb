"""Tallybit and its peers side by side, given the same work in turn."""

import argparse
import gc
import math
import os
import random
import statistics
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from data import USERS
from report import Row, print_table
from wire import Arg, Client, Server, encode, peer

ROUNDS = 5
# Short turns, so that a slow second of the machine falls on every server.
STREAM_ROUNDS = 20
CONNECTIONS = 16
END = encode("ECHO", "end-of-batch")
END_REPLY = b"$12\r\nend-of-batch\r\n"
CORES = sorted(os.sched_getaffinity(0))


class Bench:
    """With `pinned`, every server has the first core and the load has the last."""

    def __init__(self, binaries: Sequence[Path], seed: int, pinned: bool) -> None:
        self.binaries = binaries
        self.rng = random.Random(seed)
        self.servers: list[Server] = []
        self.server_core = CORES[0] if pinned else None
        if pinned:
            os.sched_setaffinity(0, {CORES[-1]})

    @contextmanager
    def fresh(self, *flags: Arg) -> Iterator[None]:
        with ExitStack() as stack:
            self.servers = [stack.enter_context(Server(b, *flags, cpu=self.server_core)) for b in self.binaries]
            yield

    def load(self, commands: list[bytes]) -> None:
        for server in self.servers:
            server.client.load(commands)

    def user(self) -> int:
        return self.rng.randrange(USERS)

    def medians(self, measure: Callable[[Server], float], rounds: int = ROUNDS) -> list[float]:
        """Measures the servers in turn, so that a noisy moment falls on all of them. They take turns at going first."""
        samples: list[list[float]] = [[] for _ in self.servers]
        for turn in range(rounds):
            for place in range(len(self.servers)):
                i = (turn + place) % len(self.servers)
                samples[i].append(measure(self.servers[i]))
        return [statistics.median(column) for column in samples]

    def agree(self, *command: Arg) -> bool:
        return self.servers[0].client.call(*command) == self.servers[1].client.call(*command)

    def stream(
        self,
        name: str,
        target: float,
        command: Callable[[], bytes],
        depth: int = 64,
        check: tuple[str, ...] = (),
        rounds: int = STREAM_ROUNDS,
        waves: int = 10,
    ) -> Row:
        """Server CPU per command, user and kernel, with `depth` commands in flight per connection.

        Connections race, so writes are checked by the `check` command and not by their replies.
        """
        waves, end = (waves, END) if depth > 1 else (15 * waves, b"")
        pools = [[Client(s.port) for _ in range(CONNECTIONS)] for s in self.servers]
        samples: list[list[float]] = [[] for _ in self.servers]
        digests = [0 for _ in self.servers]
        for turn in range(rounds):
            batches = [b"".join(command() for _ in range(depth)) + end for _ in range(waves * CONNECTIONS)]
            # Whichever server goes first meets cold caches and a slower client, so they take that in turns.
            for place in range(len(self.servers)):
                i = (turn + place) % len(self.servers)
                server, pool = self.servers[i], pools[i]
                before = server.cpu_seconds()
                for wave in range(waves):
                    for client, batch in zip(pool, batches[wave * CONNECTIONS : (wave + 1) * CONNECTIONS], strict=True):
                        client.sock.sendall(batch)
                    for client in pool:
                        digests[i] = zlib.crc32(read_batch(client) if end else client.read(), digests[i])
                samples[i].append((server.cpu_seconds() - before) / (len(batches) * depth) * 1e9)
        correct = self.agree(*check) if check else digests[0] == digests[1]
        return Row(name, "ns CPU", [statistics.median(s) for s in samples], target, correct=correct)

    def single(
        self,
        name: str,
        target: float,
        *command: Arg,
        prepare: Callable[[], list[bytes]] = list,
        check: tuple[str, ...] = ("PING",),
    ) -> Row:
        """Wall time of one heavy command; `prepare` changes its input before every run."""
        samples: list[list[float]] = [[] for _ in self.servers]
        replies = [b"" for _ in self.servers]
        for _ in range(ROUNDS + 1):
            self.load(prepare())
            for i, server in enumerate(self.servers):
                time.sleep(0.02)
                server.client.call("PING")
                start = time.perf_counter()
                replies[i] += server.client.call(*command)
                samples[i].append((time.perf_counter() - start) * 1e3)
        correct = replies[0] == replies[1] and self.agree(*check)
        # A peer that lacks the command has no time.
        costs = [
            math.inf if reply.startswith(b"-") else statistics.median(times[1:])
            for times, reply in zip(samples, replies, strict=True)
        ]
        return Row(name, "ms", costs, target, correct=correct)

    def footprint(self, name: str, target: float, commands: list[bytes], *check: Arg) -> Row:
        """Growth of resident memory, two seconds after the load."""
        with self.fresh():
            grown = self.watch_memory()
            self.load(commands)
            return Row(name, "MB", grown(2), target, correct=self.agree(*check))

    def watch_memory(self) -> Callable[[float], list[float]]:
        """Returns a function that waits some seconds, and gives the megabytes gained since now."""
        before = [server.resident_bytes() for server in self.servers]

        def grown(seconds: float) -> list[float]:
            time.sleep(seconds)
            return [(s.resident_bytes() - b) / 1e6 for s, b in zip(self.servers, before, strict=True)]

        return grown


def read_batch(client: Client) -> bytes:
    replies = b""
    while not replies.endswith(END_REPLY):
        if not (more := client.sock.recv(1 << 17)):
            raise ConnectionError("the server closed the connection")
        replies += more
    return replies


def milliseconds(work: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    work(*args)
    return (time.perf_counter() - start) * 1e3


def main(
    about: str | None,
    *groups: Callable[[Bench], Iterator[Row]],
    peers: Sequence[str] = ("Redis",),
    pinned: bool = False,
) -> None:
    """Runs the groups named on the command line. Exit status 0 means that every goal was reached."""
    named = {group.__name__.replace("_", "-"): group for group in groups}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("server", type=Path, help="the server binary, a release build")
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(named)}; default: all")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if unknown := set(args.groups) - set(named):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    # A collection takes tens of milliseconds with these data sets, and would count as a server's.
    gc.disable()
    bench = Bench([args.server, *(peer(name.lower()) / "redis-server" for name in peers)], args.seed, pinned)
    rows = (row for name in args.groups or named for row in named[name](bench))
    sys.exit(0 if print_table(["Tallybit", *peers], rows) else 1)
