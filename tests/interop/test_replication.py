"""Replication with Redis and Valkey in both directions, and failover by Sentinel."""

import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import redis
from generator import LACKS, Generator
from servers import LIBRARY, PEERS, ROOT, binary, connect, contents, wait_for_link, wait_for_offset
from wire import Client, encode, free_port, peer, wait_until

PAIRS = [
    *((kind, "tallybit", diskless) for kind in PEERS for diskless in ("yes", "no")),
    *(("tallybit", kind, "yes") for kind in ["tallybit", *PEERS]),
]


def write(primary, seed, avoided):
    client, generator = Client(primary.port), Generator(seed)
    for step in range(1500):
        for command in generator.batch():
            # Redis 8.8 sends its replicas the wrong threshold for these.
            is_missent = {"MINID", "~"} <= {*command} and not {"DELREF", "ACKED"}.isdisjoint(command)
            if not any(word in command for word in avoided) and not (is_missent and "FAIL" in avoided):
                client.call(*command)
        client.call("SET", f"brief:{step % 50}", 1, "PX", 1 + step % 20)
        if step % 100 == 0:
            client.call("BITATLEAST", "most", 2, "s0", "s1", "s2")
            client.call("BITID", "ids", step, seed)
            if "FUNCTION" not in avoided:
                client.call("FUNCTION", "LOAD", "REPLACE", f"{LIBRARY} -- {step}")
                client.call("FCALL", "like", 1, "likes")
            client.call("BITQUERYSTORE", "asked", "streak(2, k1..k3) or not k1", 3, "s0", "s1", "s2")
            client.call("BITFROM", "audience", "ids", "MAP", "ids")
            client.call("SPOP", "set0", 2)


@pytest.mark.parametrize(("primary_kind", "replica_kind", "diskless"), PAIRS)
def test_a_pair_ends_equal_after_writes_and_a_cut_link(start, primary_kind, replica_kind, diskless):
    flags = ["--repl-diskless-sync", diskless, "--repl-diskless-sync-delay", 0, "--repl-backlog-size", "200mb"]
    if replica_kind == "redis62":
        flags += ["--rdb-version-limit", 9]
    primary, replica = start(primary_kind, *flags), start(replica_kind)
    # Redis and Valkey pad a string for a BITFIELD that fails, but do not tell their replicas.
    avoided = ["FAIL"] if primary_kind in PEERS else []
    avoided += [*LACKS[primary_kind], *LACKS[replica_kind]]
    # Redis 6.2.6, at either end, crashes when ZRANGESTORE starts with a long member.
    if "redis62" in (primary_kind, replica_kind):
        avoided += ["ZRANGESTORE", "FUNCTION"]
    # Redis 6.2 keeps a claim on a deleted entry, which any later server drops.
    if primary_kind == "redis62":
        avoided += ["XCLAIM", "XAUTOCLAIM"]
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, primary, seed, avoided) for seed in range(2)]
        wait_until(lambda: primary.client.call("DBSIZE") != b":0\r\n")
        replica.client.call("REPLICAOF", "127.0.0.1", primary.port)
        wait_for_link(replica)
        wait_until(lambda: "state=online" in primary.client.info().get("slave0", ""))
        assert primary.client.call("CLIENT", "KILL", "TYPE", "replica") != b":0\r\n"
        writers.append(pool.submit(write, primary, 2, avoided))
        for writer in writers:
            writer.result()
    time.sleep(0.05)
    expected = contents(primary)
    wait_until(lambda: primary.client.info()["sync_partial_ok"] == "1")
    wait_for_offset(primary, replica)
    assert contents(replica) == expected
    assert primary.client.info()["sync_full"] == "1"
    primary.client.call("SET", "last", 1)
    assert primary.client.call("WAIT", 1, 20_000) == b":1\r\n"


@pytest.mark.parametrize("kind", ["tallybit", "redis"])
def test_a_restarted_replica_goes_on_with_a_partial_sync(start, kind):
    primary = start(kind, "--repl-diskless-sync-delay", 0)
    replica = start("tallybit", "--replicaof", "127.0.0.1", primary.port)
    wait_for_link(replica)
    primary.client.load([encode("SELECT", 1), encode("INCR", "n")])
    wait_for_offset(primary, replica)
    replica.client.call("SAVE")
    replica.kill()
    primary.client.call("INCR", "n")
    replica.start()
    wait_for_offset(primary, replica)
    assert contents(replica) == {(1, b"n"): (b"2", False)}
    assert [primary.client.info()[name] for name in ("sync_full", "sync_partial_ok")] == ["1", "1"]


def test_another_type_stops_the_link_until_skipping_is_allowed(start):
    primary = start("redis", "--repl-diskless-sync-delay", 0)
    replica = start("tallybit", "--replicaof", "127.0.0.1", primary.port)
    wait_for_link(replica)
    for command in ("SET old 1", "ARSET array 0 a", "COPY array old REPLACE", "SET after 1"):
        primary.client.call(*command.split())
    wait_until(lambda: "ARSET" in replica.client.info().get("master_link_error", ""))
    assert connect(replica).keys() == [b"old"]
    replica.client.call("CONFIG", "SET", "skip-unsupported-types", "yes")
    wait_for_offset(primary, replica)
    assert connect(replica).keys() == [b"after"]


def test_sentinel_fails_over_without_losing_a_confirmed_write():
    ports = [free_port() for _ in range(6)]
    environment = {**os.environ, "PATH": f"{peer('redis')}:{os.environ['PATH']}"}
    command = [ROOT / "examples/sentinel.sh", *map(str, ports)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)]
    try:
        pid, config = re.search(r"process (\d+), config (.*)", processes[0].stdout.readline()).groups()
        sentinels = redis.Sentinel([("127.0.0.1", port) for port in ports[3:]], min_other_sentinels=2)

        def knows_everyone(sentinel):
            with suppress(redis.RedisError):
                state = sentinel.sentinel_masters()["tallybit"]
                return state["num-slaves"] == state["num-other-sentinels"] == 2

        wait_until(lambda: all(map(knows_everyone, sentinels.sentinels)), 60)
        client, confirmed = sentinels.master_for("tallybit", socket_timeout=5), []

        def writes(number, replicas):
            with suppress(redis.RedisError):
                if (
                    client.pipeline(transaction=False).zadd("log", {number: 1}).wait(replicas, 500).execute()[1]
                    >= replicas
                ):
                    confirmed.append(str(number).encode())
                    return True

        assert all(writes(number, 2) for number in range(200))
        os.kill(int(pid), signal.SIGKILL)
        wait_until(lambda: writes(200, 1), 90)
        assert sentinels.discover_master("tallybit")[1] in ports[1:3]
        assert set(client.zrange("log", 0, -1)) == set(confirmed)

        processes.append(subprocess.Popen([binary("tallybit"), config]))
        wait_until(lambda: writes(201, 2), 90)
        old_primary = redis.Redis(host="127.0.0.1", port=ports[0])
        assert (old_primary.info()["role"], old_primary.zcard("log")) == ("slave", 202)
    finally:
        for process in reversed(processes):
            process.terminate()
            process.communicate()
