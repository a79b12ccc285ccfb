"""The programs under test, and comparing what two servers hold."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import redis
from wire import peer, wait_until

ROOT = Path(__file__).resolve().parents[2]
CLIENTS = Path(__file__).with_name("clients")
LIBRARY = "#!lua name=a_library\nredis.register_function('like', function(keys) return redis.call('INCR', keys[1]) end)"
PEERS = ["redis62", "redis", "valkey"]


def binary(kind):
    return Path(os.environ["TALLYBIT"]) if kind == "tallybit" else peer(kind) / "redis-server"


def connect(server, **options):
    return redis.Redis(host="127.0.0.1", port=server.port, **options)


def run(*command, **options):
    """The output of a program that has to succeed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=150, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def run_client(server, program, name):
    return run(program, CLIENTS / name, env={**os.environ, "REDIS_PORT": str(server.port)}).splitlines()


def value_of(client, key):
    match client.type(key):
        case b"string":
            return client.get(key)
        case b"zset":
            return client.zrange(key, 0, -1, withscores=True)
        case b"set":
            return client.smembers(key)
        case b"list":
            return client.lrange(key, 0, -1)
        case b"stream":
            groups = {
                (group["name"], group["last-delivered-id"]): [
                    (pending["message_id"], pending["consumer"])
                    for pending in client.xpending_range(key, group["name"], "-", "+", 10**6)
                ]
                for group in client.xinfo_groups(key)
            }
            return client.xrange(key), client.xrevrange(key), client.xinfo_stream(key)["last-generated-id"], groups
    fields = client.hgetall(key)
    # Redis before 7.4 has no deadlines for fields.
    has_deadlines = not client.info("server")["redis_version"].startswith("6.")
    deadlines = client.hpexpiretime(key, *fields) if has_deadlines else [-1] * len(fields)
    return dict(zip(fields, zip(fields.values(), deadlines, strict=True), strict=True))


def contents(server, databases=(0, 1, 2)):
    """Every key's value, and whether it expires. Also the function libraries."""
    found = {}
    if b"_library" in (libraries := server.client.call("FUNCTION", "LIST", "WITHCODE")):
        found["functions"] = re.findall(rb"#!lua.*\n.*", libraries)
    for db in databases:
        with connect(server, db=db, protocol=2) as client:
            for key in client.keys():
                found[db, key] = (value_of(client, key), client.ttl(key) > 0)
    return found


def wait_for_link(replica):
    wait_until(lambda: replica.client.info().get("master_link_status") == "up")


def wait_for_offset(primary, replica):
    wait_for_link(replica)
    offset = int(primary.client.info()["master_repl_offset"])
    wait_until(lambda: int(replica.client.info()["master_repl_offset"]) >= offset)
