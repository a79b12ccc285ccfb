"""Moving data to and from Redis and Valkey."""

import shutil

import pytest
from generator import Generator
from servers import PEERS, connect, contents, run
from wire import encode, peer


def fill(server, field_deadlines=False):
    generator = Generator(1, mistakes=0)
    for _ in range(4000):
        command = generator.command()
        if field_deadlines or command[0] not in ("HEXPIREAT", "HGETEX", "HSETEX"):
            server.client.call(*command)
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


@pytest.mark.parametrize("kind", ["redis", "valkey"])
def test_deadlines_of_fields_move_in(start, kind):
    source = start(kind)
    fill(source, field_deadlines=True)
    source.client.call("SAVE")
    ours = load_from(start, "tallybit", source.dir / "dump.rdb", "--snapshot-format", "redis")
    assert contents(ours) == contents(source)
    ours.client.call("SAVE")
    assert (ours.dir / "dump.rdb").read_bytes().startswith(b"REDIS0012")
    assert contents(load_from(start, "redis", ours.dir / "dump.rdb")) == contents(source)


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
