"""Moving data to and from Redis and Valkey."""

import shutil

import pytest
from generator import LACKS, Generator
from servers import LIBRARY, PEERS, connect, contents, run
from wire import encode, peer, wait_until


def fill(server, kind, seed=1, avoided=()):
    generator = Generator(seed, mistakes=0)
    # Redis 6.2.6 crashes when ZRANGESTORE starts with a long member.
    avoided = (*avoided, *LACKS[kind], *["ZRANGESTORE"] * (kind == "redis62"))
    for _ in range(4000):
        command = generator.command()
        if not any(word in command for word in avoided):
            server.client.call(*command)
    server.client.call("SELECT", 0)
    server.client.load(encode("ZADD", "large", member / 7, f"m{member}") for member in range(3000))
    server.client.load(encode("XADD", "long", "*", "n", number, "text", "x" * number) for number in range(300))
    server.client.call("SETBIT", "sparse", 80_000_000, 1)
    server.client.call("SET", "expiring", 1, "EX", 1000)
    server.client.call("FUNCTION", "LOAD", LIBRARY)


def load_from(start, kind, path, *flags):
    target = start(kind, *flags, start=False)
    shutil.copy(path, target.dir / "dump.rdb")
    target.start()
    return target


def way_back(kind):
    """The flags that make a dump which that server loads."""
    return ("--snapshot-format", kind.removesuffix("62"), *("--rdb-version-limit", 9) * (kind == "redis62"))


@pytest.mark.parametrize("kind", PEERS)
def test_a_dump_moves_in_and_back_out(start, tmp_path, kind):
    source = start(kind)
    fill(source, kind)
    source.client.call("SAVE")
    expected = contents(source)
    ours = load_from(start, "tallybit", source.dir / "dump.rdb", "--snapshot-format", kind.removesuffix("62"))
    assert contents(ours) == expected
    ours.client.call("SAVE")
    assert contents(load_from(start, kind, ours.dir / "dump.rdb")) == expected
    ours.client.call("CONFIG", "SET", "snapshot-format", "compact")
    cli = peer(kind) / ("valkey-cli" if kind == "valkey" else "redis-cli")
    run(cli, "-p", ours.port, "--rdb", tmp_path / "out.rdb")
    assert contents(load_from(start, "tallybit" if kind == "valkey" else kind, tmp_path / "out.rdb")) == expected


@pytest.mark.parametrize("preamble", ["yes", "no"])
@pytest.mark.parametrize("kind", PEERS)
def test_an_append_only_log_moves_in_untouched_and_its_data_back_out(start, kind, preamble):
    timestamps = ("--aof-timestamp-enabled", "yes") * (kind != "redis62")
    source = start(kind, "--appendonly", "yes", "--aof-use-rdb-preamble", preamble, *timestamps)
    fill(source, kind, avoided=["FAIL"])
    source.client.call("BGREWRITEAOF")
    wait_until(lambda: source.client.info()["aof_rewrite_in_progress"] == "0")
    fill(source, kind, seed=2, avoided=["FAIL"])
    source.kill()
    source.start()
    expected = contents(source)
    source.kill()

    ours = start("tallybit", "--appendonly", "yes", *way_back(kind), start=False)
    shutil.copytree(source.dir, ours.dir, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.log"))
    with max(ours.dir.rglob("*.aof"), key=lambda path: "incr" in path.name).open("ab") as last:
        last.write(encode("MULTI") + encode("SET", "torn", 1) + encode("EXEC")[:-3])
    originals = {path: path.read_bytes() for path in ours.dir.rglob("*") if path.is_file()}
    ours.start()
    assert contents(ours) == expected
    ours.client.load([encode("SET", "since", 1)])
    ours.kill()
    ours.start()
    assert ours.client.call("GETDEL", "since") == b"$1\r\n1\r\n"
    assert all(path.read_bytes() == content for path, content in originals.items())
    ours.client.call("SAVE")
    assert contents(load_from(start, kind, ours.dir / "dump.rdb")) == expected


@pytest.mark.parametrize(
    ("version", "commands"),
    [
        (9, ["SADD s 1", "XADD x 1-1 a b"]),
        (10, ["XADD x 1-1 a b", "XDEL x 1-1"]),
        (11, ["XGROUP CREATE x g 0 MKSTREAM", "XGROUP CREATECONSUMER x g idle"]),
        (12, ["HSETEX h EX 100 FIELDS 1 a b"]),
        (13, ["XADD x IDMPAUTO p * name value other 12"]),
        (14, ["XADD x 1-1 a b", "XGROUP CREATE x g 0", "XNACK x g FAIL IDS 1 1-1 FORCE"]),
    ],
)
def test_a_dump_has_the_oldest_version_that_holds_it(start, version, commands):
    ours = start("tallybit", "--snapshot-format", "redis")
    replies = [ours.client.call(*command.split()) for command in [*commands, "SAVE"]]
    assert (ours.dir / "dump.rdb").read_bytes().startswith(b"REDIS%04d" % version)
    theirs = load_from(start, "redis", ours.dir / "dump.rdb")
    # The manual says that the count of a tree's nodes is each server's own.
    described = [
        server.client.call("XINFO", "STREAM", "x", "FULL").split(b"last-generated")[-1] for server in (ours, theirs)
    ]
    assert described[0] == described[1]
    if version == 13:
        assert theirs.client.call(*commands[0].split()) == replies[0]


def test_frequencies_and_idle_times_move_both_ways(start):
    for policy, option in (("allkeys-lfu", "FREQ"), ("allkeys-lru", "IDLETIME")):
        flags = ("--maxmemory-policy", policy, "--lfu-decay-time", 0)
        server = start("redis", *flags)
        client = connect(server)
        client.set("k", 1)
        server.client.load([encode("RESTORE", "used", 0, client.dump("k"), option, 200), encode("SAVE")])
        for kind, more in (("tallybit", ("--snapshot-format", "redis")), ("redis", ())):
            server = load_from(start, kind, server.dir / "dump.rdb", *flags, *more)
            assert 200 <= int(server.client.call("OBJECT", option, "used")[1:]) < 230
            server.client.call("SAVE")


@pytest.mark.parametrize("kind", PEERS)
def test_dump_and_restore_work_both_ways(start, kind):
    servers = [start(kind), start("tallybit"), start(kind)]
    # A payload with the deadlines of fields has Redis's form, which Valkey does not read.
    fill(servers[0], kind, avoided=("HEXPIREAT", "HGETEX", "HSETEX") * (kind == "valkey"))
    servers[0].client.call("FUNCTION", "FLUSH")
    for source, target in zip(servers, servers[1:], strict=False):
        reader, writer = connect(source, protocol=2), connect(target, protocol=2)
        for key in reader.keys():
            writer.restore(key, max(reader.pttl(key), 0), reader.dump(key), replace=True, idletime=5)
        assert contents(target, [0]) == contents(servers[0], [0])


@pytest.mark.parametrize(
    ("command", "kind"), [("ARSET odd 5 a 1.5 7", "an array"), ("VADD odd VALUES 2 1 0 a", "a vector set")]
)
def test_other_types_are_named_or_skipped(start, command, kind):
    source = start("redis")
    source.client.load([encode(*command.split()), encode("SET", "kept", 1), encode("SAVE")])
    with pytest.raises(RuntimeError, match=f'key "odd" holds {kind}'):
        load_from(start, "tallybit", source.dir / "dump.rdb")
    ours = load_from(start, "tallybit", source.dir / "dump.rdb", "--skip-unsupported-types", "yes")
    assert connect(ours).keys() == [b"kept"]
    assert "Skipped 1 key" in ours.log.read_text()


def test_a_gigabyte_of_sparse_bitmaps_loads_in_little_memory(start):
    source = start("redis")
    source.client.load([*(encode("SETBIT", key, 2**32 - 1, 1) for key in "ab"), encode("SAVE")])
    ours = load_from(start, "tallybit", source.dir / "dump.rdb")
    assert ours.client.call("BITPOS", "b", 1) == b":4294967295\r\n"
    assert ours.peak_bytes() < 100e6
