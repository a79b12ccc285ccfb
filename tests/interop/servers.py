"""The programs under test, and comparing what two servers hold."""

import os
import subprocess
from pathlib import Path

import redis
from wire import peer, wait_until

ROOT = Path(__file__).resolve().parents[2]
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


def contents(server, databases=(0, 1, 2)):
    """Every key's value, and whether it expires."""
    found = {}
    for db in databases:
        with connect(server, db=db, protocol=2) as client:
            for key in client.keys():
                value = client.get(key) if client.type(key) == b"string" else client.zrange(key, 0, -1, withscores=True)
                found[db, key] = (value, client.ttl(key) > 0)
    return found


def wait_for_link(replica):
    wait_until(lambda: replica.client.info().get("master_link_status") == "up")


def wait_for_offset(primary, replica):
    wait_for_link(replica)
    offset = int(primary.client.info()["master_repl_offset"])
    wait_until(lambda: int(replica.client.info()["master_repl_offset"]) >= offset)
