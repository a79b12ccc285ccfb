"""Traffic from other processes: redis-benchmark, and a client that notes its longest wait."""

import csv
import multiprocessing
import subprocess
import time
from collections.abc import Callable
from itertools import cycle
from multiprocessing.connection import Connection

from wire import Arg, Client, Server, encode, peer

# Enough keys to fall in every shard.
PROBED_KEYS = 1000
LIKE = ("ZADD", "post:liked", "__rand_int__", "__rand_int__")


def redis_benchmark(server: Server, requests: int, depth: int, *command: Arg, keys: int = 100_000) -> dict[str, float]:
    """Its figures for 50 connections. For each request, `ns` is the wall time and `cpu_ns` the server's own."""
    options = ["-p", server.port, "-n", requests, "-P", depth, "-r", keys, "--csv", *command]
    before = server.cpu_seconds()
    output = subprocess.check_output([peer("redis") / "redis-benchmark", *map(str, options)], text=True)
    figures = {name: float(text) for name, text in next(csv.DictReader(output.splitlines())).items() if name != "test"}
    return figures | {"ns": 1e9 / figures["rps"], "cpu_ns": (server.cpu_seconds() - before) * 1e9 / requests}


def probe(port: int, orders: Connection) -> None:
    client, worst = Client(port), 0.0
    requests = cycle([encode("INCR", f"probe:{key}") for key in range(PROBED_KEYS)])
    orders.send("ready")
    while not orders.poll(0.0002):
        start = time.perf_counter()
        client.load([next(requests)])
        worst = max(worst, time.perf_counter() - start)
    orders.send(worst * 1e3)


def worst_wait(server: Server, work: Callable[[], object]) -> float:
    """The longest that a client on other keys waits during `work`, in milliseconds."""
    # Forking would share this process's pages, and the probe would pay for copying them.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=probe, args=(server.port, theirs), daemon=True)
    process.start()
    ours.recv()
    work()
    time.sleep(0.05)
    ours.send("stop")
    worst = float(ours.recv())
    process.join()
    return worst
