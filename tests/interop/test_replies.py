"""Replies, byte for byte beside Redis 8.8."""

import os
import re

import pytest
from generator import UNORDERED, Generator
from servers import ROOT, connect, contents
from wire import Client, encode

SEEDS = range(int(os.environ.get("SEEDS", "6")))
# Their key specifications are "unknown", so clients ask COMMAND GETKEYS.
KEYS_AFTER_A_KEYWORD = {"xread", "xreadgroup", "georadius", "georadiusbymember", "migrate"}
OWN_COMMANDS = {"ztop", "zafter"} | {
    f"bit{name}" for name in "opcount atleast scan id query querystore hist funnel from export import".split()
}


def comparable(command, reply):
    """The reply itself, or its elements sorted where the manual says that their order may differ."""
    width = UNORDERED.get(command[0])
    if not width or reply.startswith(b"-"):
        return reply
    header, *lines = reply.split(b"\r\n")
    return header, sorted(zip(*[iter(lines)] * 2 * width, strict=False))


def without_padding_events(batch, events):
    """As the manual says, a BITFIELD that pads a string and then fails has an event only here."""
    may_fail = any(command[0] == "BITFIELD" and "FAIL" in command for command in batch)
    return [event for event in events if not (may_fail and b":setbit" in event)]


def delete_streams_with_an_empty_node(batch, servers):
    """As the manual says, only Redis keeps a node that trimming has emptied, and later trims then differ."""
    for key in {command[1] for command in batch if command[0] == "XTRIM" and "MINID" in command}:
        replies = [server.client.call("XINFO", "STREAM", key) for server in servers]
        ours, theirs = (re.findall(rb"radix-tree-keys\r\n:(\d+)", reply) for reply in replies)
        if ours and int(ours[0]) + 1 == int(theirs[0]):
            for server in servers:
                server.client.call("DEL", key)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_commands_get_the_same_replies_and_events(start, seed):
    flags = ("--notify-keyspace-events", "EAnoc", "--stream-node-max-entries", 5)
    servers = [start(kind, *flags) for kind in ("tallybit", "redis")]
    listeners = [Client(server.port) for server in servers]
    for server, listener in zip(servers, listeners, strict=True):
        server.client.call("HELLO", 2 + seed % 2)
        listener.call("PSUBSCRIBE", "*")
    generator = Generator(seed)
    for _ in range(15_000):
        batch = generator.batch()
        for command in batch:
            ours, theirs = (server.client.call(*command) for server in servers)
            assert comparable(command, ours) == comparable(command, theirs), (str(command)[:300], str(batch)[:600])
        delete_streams_with_an_empty_node(batch, servers)
        ours, theirs = (list(iter(lambda c=c: c.read(), PONG)) for c in map(pinged, listeners))
        assert without_padding_events(batch, ours) == without_padding_events(batch, theirs), str(batch)[:600]
    assert contents(servers[0]) == contents(servers[1])


@pytest.mark.parametrize("seed", SEEDS)
def test_pipelined_stretches_get_the_same_replies(start, seed):
    servers = [start(kind) for kind in ("tallybit", "redis")]
    generator = Generator(seed)
    for _ in range(600):
        pipeline = [*generator.stretch(), ["DEL", generator.draw("key")]]
        # One that has sent an odd request would go without glances for a while.
        clients = [Client(server.port) for server in servers]
        for client in clients:
            client.call("HELLO", 2 + seed % 2)
            client.sock.sendall(b"".join(encode(*command) for command in pipeline))
        for command in pipeline:
            ours, theirs = (client.read() for client in clients)
            assert comparable(command, ours) == comparable(command, theirs), str(command)[:300]
        for client in clients:
            client.close()
    assert contents(servers[0]) == contents(servers[1])


PONG = b"*2\r\n$4\r\npong\r\n$0\r\n\r\n"


def pinged(client):
    client.sock.sendall(encode("PING"))
    return client


@pytest.mark.parametrize("path", sorted((ROOT / "tests/cases").glob("*.txt")), ids=lambda path: path.name)
def test_the_case_files_hold_what_redis_replies(start, path):
    """Except in cases whose name starts with "own:"."""
    redis = start("redis")
    for case in re.split(r"^## ", path.read_text(), flags=re.M)[1:]:
        name, *lines = case.splitlines()
        client = Client(redis.port)
        client.load([encode("FLUSHALL"), encode("FUNCTION", "FLUSH")])
        for line in filter(None, lines) if not name.startswith("own:") else []:
            request, arrow, expected = line.partition(" => ")
            client.sock.sendall(request.encode() + b"\r\n")
            reply = shown(client.read())
            assert reply == expected or not arrow, (name, request)


def shown(reply):
    """A reply as the case files spell it."""
    return "".join(chr(b) if 32 <= b < 127 else f"\\x{b:02x}" for b in reply[:-2].replace(b"\r\n", b" ")).rstrip()


def test_the_command_table_agrees_with_redis(start):
    def rows(server):
        with connect(server, protocol=2, decode_responses=True) as client:
            client.response_callbacks.clear()
            table = client.execute_command("COMMAND")
        return {row[0].lower(): row for top in table for row in [top, *top[9]]}

    server = start("tallybit")
    ours, theirs = rows(server), rows(start("redis"))
    assert ours.keys() - theirs.keys() == OWN_COMMANDS
    for name in ours.keys() - OWN_COMMANDS:
        assert ours[name][1:3] == theirs[name][1:3], name
        assert {*ours[name][6], "@admin"} == {*theirs[name][6], "@admin"} or name.endswith("|help"), name
        if name not in ("spublish", "ssubscribe", "sunsubscribe", *KEYS_AFTER_A_KEYWORD):
            assert ours[name][3:6] == theirs[name][3:6], name
            assert [spec[-6:] for spec in ours[name][8]] == [spec[-6:] for spec in theirs[name][8]], name
    for name in (name for name in theirs.keys() - ours.keys() if "|" not in name):
        assert server.client.call(name).startswith(b"-ERR unknown command")
        assert server.client.info()[f"unsupported_{name}"] == "calls=1"


def test_hyperloglog_agrees_on_a_million_ids_and_moves_both_ways(start):
    servers = [start("tallybit"), start("redis")]
    for size in (10, 1000, 1_000_000):
        for server in servers:
            server.client.load(encode("PFADD", size, *range(at, min(at + 500, size))) for at in range(0, size, 500))
        counts = [server.client.call("PFCOUNT", size) for server in servers]
        assert counts[0] == counts[1]
        for source, target in (servers, servers[::-1]):
            connect(target).set("moved", connect(source).get(size))
            assert target.client.call("PFCOUNT", "moved", "none") == counts[0]
