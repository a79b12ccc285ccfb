"""Moving data to and from Redis and Valkey."""

import shutil

import pytest
from generator import Generator
from servers import PEERS, connect, contents, run
from wire import encode, peer


def fill(server):
    generator = Generator(1, mistakes=0)
    for _ in range(4000):
        server.client.call(*generator.command())
    server.client.call("SELECT", 0)
    server.client.load(encode("ZADD", "large", member / 7, f"m{member}") for member in range(3000))
    server.client.call("SETBIT", "sparse", 80_000_000, 1)
    server.client.call("SET", "expiring", 1, "EX", 1000)


def load_from(start, kind, path, *flags):
    target = start(kind, *flags, start=False)
    shutil.copy(path, target.dir / "dump.rdb")
    target.start()
    return target


@pytest.mark.parametrize("kind", PEERS)
def test_a_dump_moves_in_and_back_out(start, tmp_path, kind):
    source = start(kind)
    fill(source)
    source.client.call("SAVE")
    expected = contents(source)
    ours = load_from(start, "tallybit", source.dir / "dump.rdb", "--snapshot-format", "redis")
    assert contents(ours) == expected
    ours.client.call("SAVE")
    assert contents(load_from(start, kind, ours.dir / "dump.rdb")) == expected
    ours.client.call("CONFIG", "SET", "snapshot-format", "compact")
    run(peer("redis62" if kind == "redis62" else "redis") / "redis-cli", "-p", ours.port, "--rdb", tmp_path / "out.rdb")
    assert (tmp_path / "out.rdb").read_bytes().startswith(b"REDIS0009")
    assert contents(load_from(start, kind, tmp_path / "out.rdb")) == expected


@pytest.mark.parametrize("kind", PEERS)
def test_dump_and_restore_work_both_ways(start, kind):
    servers = [start(kind), start("tallybit"), start(kind)]
    fill(servers[0])
    for source, target in zip(servers, servers[1:], strict=False):
        reader, writer = connect(source, protocol=2), connect(target, protocol=2)
        for key in reader.keys():
            writer.restore(key, max(reader.pttl(key), 0), reader.dump(key), replace=True, idletime=5)
        assert contents(target, [0]) == contents(servers[0], [0])


@pytest.mark.parametrize("kind", PEERS)
def test_other_types_are_named_or_skipped(start, kind):
    source = start(kind)
    for size in (2, 2000):
        words = [f"{number:040}" for number in range(size)]
        source.client.load(encode(name, f"{name}{size}", *words) for name in ("RPUSH", "SADD", "HSET"))
        source.client.call("SADD", f"numbers{size}", *range(size))
        source.client.call("HEXPIRE", f"HSET{size}", 1000, "FIELDS", 1, words[0])
    source.client.load([encode("SET", "kept", 1), encode("SAVE")])
    with pytest.raises(RuntimeError, match=r'key "\w+" holds a (list|set|hash)'):
        load_from(start, "tallybit", source.dir / "dump.rdb")
    ours = load_from(start, "tallybit", source.dir / "dump.rdb", "--skip-unsupported-types", "yes")
    assert connect(ours).keys() == [b"kept"]
    assert "Skipped 8 keys" in ours.log.read_text()


def test_a_gigabyte_of_sparse_bitmaps_loads_in_little_memory(start):
    source = start("redis")
    source.client.load([*(encode("SETBIT", key, 2**32 - 1, 1) for key in "ab"), encode("SAVE")])
    ours = load_from(start, "tallybit", source.dir / "dump.rdb")
    assert ours.client.call("BITPOS", "b", 1) == b":4294967295\r\n"
    assert ours.peak_bytes() < 100e6
