"""Commands on values that are long enough to take paths of their own, beside Redis 8.8."""

import itertools
import random
import struct
import uuid

import pytest
from servers import connect, contents
from wire import encode


@pytest.fixture
def servers(start):
    return [start("tallybit"), start("redis")]


def load(servers, commands):
    encoded = [encode(*command) for command in commands]
    for server in servers:
        server.client.load(encoded)


def assert_same(servers, *command, order=list):
    ours, theirs = (order(server.client.call(*command).split(b"\r\n")) for server in servers)
    assert ours == theirs, command


def member(number, kinds):
    kind = kinds[number % len(kinds)]
    return {
        "id": number,
        "negative": -number,
        "wide": 2**63 - 40 + number,
        "text": f"user:{number}",
        "uuid": str(uuid.UUID(int=number)),
    }[kind]


@pytest.mark.parametrize("kinds", [["id"], ["text"], ["id", "negative", "wide", "text", "uuid"]], ids="-".join)
def test_sets_and_sorted_sets_of_every_size_combine_alike(servers, kinds):
    rng = random.Random(1)
    keys = ["missing"]
    for size in (40, 700, 9000):
        members, scored = ([member(n, kinds) for n in rng.sample(range(2 * size), size)] for _ in range(2))
        pairs = [word for name in scored for word in (rng.randrange(100) / 4, name)]
        load(servers, [("SADD", f"s{size}", *members), ("ZADD", f"z{size}", *pairs)])
        keys += [f"s{size}", f"z{size}"]
    groups = [*itertools.product(keys, repeat=2), *(rng.sample(keys, 3) for _ in range(20))]
    for group in groups:
        counted = (len(group), *group)
        weights = ("WEIGHTS", *(rng.choice([1, -2, 0.1]) for _ in group))
        for limit in (0, 1, 10, 100, 3000):
            assert_same(servers, "ZINTERCARD", *counted, "LIMIT", limit)
        assert_same(servers, "ZINTER", *counted, *weights, "WITHSCORES")
        assert_same(servers, "ZUNION", *counted, *weights, "AGGREGATE", rng.choice(["SUM", "MAX"]), "WITHSCORES")
        assert_same(servers, "ZDIFF", *counted, "WITHSCORES")
        if not any(key.startswith("z") for key in group):
            for limit in (0, 1, 10, 100, 3000):
                assert_same(servers, "SINTERCARD", *counted, "LIMIT", limit)
            for operator in ("SINTER", "SDIFF"):
                assert_same(servers, operator, *group, order=sorted)
                assert_same(servers, f"{operator}STORE", "out", *group)
                assert_same(servers, "SMEMBERS", "out", order=sorted)


@pytest.mark.parametrize("distinct", [1, 100, 100_000])
@pytest.mark.parametrize("kinds", [["id"], ["text"], ["text", "id", "uuid"]], ids="-".join)
def test_long_commands_fill_missing_and_small_keys_alike(servers, kinds, distinct):
    rng = random.Random(1)
    for count, had in itertools.product((128, 129, 512, 513, 3000), (None, 7, "word")):
        names = [member(rng.randrange(distinct), kinds) for _ in range(count)]
        fields = [word for name in names for word in (name, rng.randrange(1000))]
        scored = [word for name in names for word in (rng.choice(["-0", "inf", 0.5, rng.randrange(9)]), name)]
        for first, command in (
            (("SADD", "k", had), ("SADD", "k", *names)),
            (("HSET", "k", had, 1), ("HSET", "k", *fields)),
            (("HSET", "k", had, 1), ("HSETEX", "k", "PXAT", 2**42, "FIELDS", count, *fields)),
        ):
            load(servers, [("FLUSHALL",), first] if had else [("FLUSHALL",)])
            assert_same(servers, *command)
            assert_same(servers, "OBJECT", "ENCODING", "k")
            assert contents(servers[0]) == contents(servers[1])
        for flags in ("", "CH", "NX CH", "XX CH", "GT CH"):
            load(servers, [("DEL", "k"), ("ZADD", "k", 1, had)] if had else [("DEL", "k")])
            assert_same(servers, "ZADD", "k", *flags.split(), *scored)
            assert_same(servers, "ZRANGE", "k", 0, -1, "WITHSCORES")


def test_long_commands_read_and_empty_large_values_alike(servers):
    rng = random.Random(1)
    names = [member(number, ["id", "text", "uuid"]) for number in range(12_000)]
    pairs = [word for name in names for word in (name, 1)]
    scored = [word for name in names for word in (rng.randrange(5000), name)]
    load(servers, [("MSET", *pairs), ("HSET", "h", *pairs), ("SADD", "s", *names), ("ZADD", "z", *scored)])
    load(servers, [("COPY", "z", "top")])
    assert_same(servers, "ZREMRANGEBYRANK", "top", 100, -201)
    leavers = rng.sample(names, 11_900)
    for at in range(0, len(leavers), 170):
        sought = rng.sample(names, rng.randrange(1, 60))
        for read in ("MGET", "EXISTS", "HMGET h", "SMISMEMBER s", "ZMSCORE z", "ZMSCORE top"):
            assert_same(servers, *read.split(), *sought)
        for removal in ("DEL", "HDEL h", "SREM s", "ZREM z"):
            assert_same(servers, *removal.split(), *leavers[at : at + 170])
    assert contents(servers[0]) == contents(servers[1])


def test_a_scan_finds_every_member_that_stays_while_its_set_is_rebuilt(servers):
    client = connect(servers[0])
    client.zadd("z", {number: number for number in range(20_000)})
    cursor, found = client.zscan("z", 0, count=5000)
    assert cursor != 0
    assert client.zremrangebyrank("z", 500, -1) == 19_500
    while cursor != 0:
        cursor, page = client.zscan("z", cursor, count=20)
        found += page
    assert {score for _, score in found} >= set(range(500))


def test_searches_in_a_long_list_end_near_or_far(servers):
    length = 150_000
    items = [f"item{number % 140_000}" for number in range(length)]
    load(servers, [("RPUSH", "list", *items)])
    for item in ("item5", "item9999", "item10000", "item139999", "none"):
        for options in ("", "RANK 2", "RANK -1", "COUNT 0", "COUNT 2", "COUNT 1 MAXLEN 9999", "RANK 2 MAXLEN 145000"):
            assert_same(servers, "LPOS", "list", item, *options.split())
        assert_same(servers, "LINSERT", "list", "AFTER", item, "new")
        assert_same(servers, "LREM", "list", 1, item)
    for options in ("ALPHA LIMIT 10 20", "ALPHA DESC LIMIT 0 5", "BY nosort LIMIT 149000 10", "ALPHA LIMIT 0 0"):
        assert_same(servers, "SORT", "list", *options.split())
    assert contents(servers[0]) == contents(servers[1])


def test_doubles_of_every_size_are_printed_alike(servers):
    rng = random.Random(1)
    draws = [
        lambda: struct.unpack("d", struct.pack("Q", rng.randrange(0x7FF << 52)))[0],
        lambda: struct.unpack("d", struct.pack("Q", rng.getrandbits(rng.randrange(1, 54))))[0],
        lambda: rng.random() * 10 ** rng.randrange(-9, 26),
        lambda: round(rng.random() * 10 ** rng.randrange(12), rng.randrange(1, 8)),
        lambda: float(f"{rng.randrange(1, 10 ** rng.randrange(1, 18))}e{rng.randrange(-30, 30)}"),
        lambda: -(2.0 ** rng.randrange(-1074, 1024)),
    ]
    pairs = [word for number in range(60_000) for word in (repr(rng.choice(draws)()), number)]
    load(servers, [("ZADD", "z", *pairs)])
    assert_same(servers, "ZRANGE", "z", 0, -1, "WITHSCORES")


def test_large_sets_and_hashes_move_both_ways(servers):
    sets = {"ids": ["id"], "texts": ["text"], "uuids": ["uuid"], "mixed": ["id", "text", "uuid"]}
    load(servers, [("SADD", key, *(member(n, kinds) for n in range(5003))) for key, kinds in sets.items()])
    fields = [word for number in range(5003) for word in (member(number, sets["mixed"]), "v" * (number % 300))]
    load(servers, [("HSET", "hash", *fields), ("HPEXPIREAT", "hash", 2**42, "FIELDS", 2, 0, "user:1")])
    load(servers, [("HSET", "post", "body", "x" * 1000, "likes", 3)])
    expected = contents(servers[1])
    clients = [connect(server) for server in servers]
    for key in (*sets, "hash", "post"):
        for target, payload in zip(clients, [client.dump(key) for client in clients[::-1]], strict=True):
            target.restore(key, 0, payload, replace=True)
        assert_same(servers, "OBJECT", "ENCODING", key)
    servers[0].client.call("SAVE")
    servers[0].kill()
    servers[0].start()
    assert contents(servers[0]) == contents(servers[1]) == expected


@pytest.mark.parametrize("kinds", [["id"], ["text"], ["text", "id", "uuid"]], ids="-".join)
def test_a_popped_set_is_left_in_the_same_form(servers, kinds):
    for size, count in ((100, 2), (100, 90), (600, 100), (600, 499), (600, 500), (600, 600), (900, 771), (900, 772)):
        members = [member(number, kinds) for number in range(size)]
        load(servers, [("DEL", "k"), ("SADD", "k", *members), ("SPOP", "k", count)])
        assert_same(servers, "SCARD", "k")
        assert_same(servers, "OBJECT", "ENCODING", "k")


@pytest.mark.parametrize("longest", [65, 700, 5000])
def test_small_values_with_long_names_behave_as_unpacked_ones(servers, longest):
    rng = random.Random(1)
    for _ in range(40):
        names = [*range(rng.choice([2, 20, 200])), "word", *(f"{n:x<{rng.randint(64, longest)}}" for n in range(4))]
        load(servers, [("DEL", "s", "z", "h")])
        for _ in range(3 * len(names)):
            name = rng.choice(names)
            additions = [("SADD", "s", name), ("ZADD", "z", rng.choice(["-0", 0.5, rng.randrange(999)]), name)]
            additions.append(("HINCRBY", "h", name, rng.choice([-1, -2000, -(2**25)])))
            removals = [("SREM", "s", name), ("ZREM", "z", name), ("HDEL", "h", name)]
            for command in additions if rng.random() < 0.8 else removals:
                assert_same(servers, *command)
                assert_same(servers, "OBJECT", "ENCODING", command[1])
        for _ in ("as built", "as loaded"):
            assert_same(servers, "SMEMBERS", "s", order=sorted)
            assert_same(servers, "HMGET", "h", *names)
            assert_same(servers, "ZRANGE", "z", 0, -1, "WITHSCORES")
            assert_same(servers, "OBJECT", "ENCODING", "z")
            for server in servers:
                with connect(server) as client:
                    for key in client.keys():
                        client.restore(key, 0, client.dump(key), replace=True)


@pytest.mark.parametrize("size", [100, 3000])
@pytest.mark.parametrize("cents", [(-120, 120), (0, 60_000), (-(10**9), 10**9), (10**14 - 500, 10**14 + 500)])
def test_prices_keep_their_exact_scores(servers, size, cents):
    rng = random.Random(1)

    def price():
        return rng.randint(*cents) / 100

    load(servers, [("ZADD", "z", price(), rng.randrange(size)) for _ in range(2 * size)])
    for _ in range(100):
        low = rng.choice(["", "("]) + str(price() + rng.choice([0, 0, 0.005, 1e-9]))
        assert_same(servers, "ZRANGE", "z", low, "+inf", "BYSCORE", "LIMIT", 0, 3, "WITHSCORES")
    for _ in range(100):
        assert_same(servers, "ZINCRBY", "z", rng.choice([1, 0.1, -0.25]), rng.randrange(size))
    assert_same(servers, "ZRANGE", "z", 0, -1, "WITHSCORES")


@pytest.mark.parametrize("universe", [70, 600])
def test_long_hashes_with_deadlines_change_alike(servers, universe):
    rng = random.Random(1)
    for _ in range(3000):
        names = [member(rng.randrange(universe), ["id", "text", "uuid"]) for _ in range(rng.randint(1, 8))]
        pairs = [word for name in names for word in (name, rng.randrange(1000))]
        fields = ("FIELDS", len(names))
        time = rng.choice([1, *range(2**42, 2**42 + 9)])
        commands = [
            ("HSET", "k", *pairs),
            ("HSETEX", "k", *rng.choice([(), ("FXX",), ("FNX",)]), "PXAT", time, *fields, *pairs),
            ("HSETEX", "k", "KEEPTTL", *fields, *pairs),
            ("HPEXPIREAT", "k", time, *fields, *names),
            ("HPERSIST", "k", *fields, *names),
            ("HGETDEL", "k", *fields, *names),
        ]
        assert_same(servers, *rng.choice(commands))
        assert_same(servers, "HPEXPIRETIME", "k", *fields, *names)
    assert contents(servers[0]) == contents(servers[1])
    with connect(servers[0], protocol=2) as client:
        names = set(client.hkeys("k"))
        assert set(client.hrandfield("k", -50 * len(names))) == names
        assert {name for _ in range(5 * len(names)) for name in client.hrandfield("k", 5)} == names
