"""Ordinary work of every command family. No row should cost more than on the better peer."""

import functools
import itertools
import random
import re
from collections.abc import Callable, Iterator

from data import DAYS, EPOCH, USERS, dense_days, in_runs, scattered
from harness import Bench, main
from report import Row
from wire import Arg, Client, Server, encode

Listeners = dict[Server, list[Client]]

KEYS = 500
LARGE = "x" * 100_000
# What each placeholder in a command stands for.
FILLERS: dict[str, Callable[[random.Random], Arg]] = {
    "k": lambda rng: rng.randrange(KEYS),
    "n": lambda rng: rng.randrange(100_000),
    "small": lambda rng: rng.randrange(50),
    "day": lambda rng: rng.randrange(7),
    "fraction": lambda rng: repr(rng.random() * 1000),
    "degrees": lambda rng: f"{rng.random() * 10:.5f}",
    "time": lambda rng: EPOCH + rng.randrange(100_000),
    "thousand": lambda rng: rng.randrange(1000),
    "user": lambda rng: rng.randrange(USERS),
    # A 64-bit id that holds a time. Such ids lie far apart, and sets share some only because these are few.
    "snowflake": lambda rng: (EPOCH << 30) + rng.randrange(4_000_000) * 10**10,
    "price": lambda rng: rng.randrange(100_000) / 100,
    "line": lambda rng: rng.randbytes(50).hex(),
    "million": lambda rng: rng.randrange(1_000_000),
    "change": lambda rng: rng.randrange(-1000, 1000),
    "page": lambda rng: rng.randbytes(250).hex(),
    "large": lambda rng: LARGE,
}


def filled(rng: random.Random, template: str) -> bytes:
    """`(3 x words)` stands for those words three times, and each `<name>` for a draw of its own."""
    repeated = re.sub(r"\((\d+) x (.+?)\)", lambda group: f"{group[2]} " * int(group[1]), template)
    text = re.sub(r"<(\w+)>", lambda name: str(FILLERS[name[1]](rng)), repeated)
    return b"".join(encode(*command.split()) for command in text.split(";"))


def rows(b: Bench, setup: dict[str, int], templates: list[str], depth: int = 32, waves: int = 3) -> Iterator[Row]:
    """Connections race, so only the number of keys is compared. The interop tests compare replies."""
    with b.fresh():
        for template, count in setup.items():
            b.load([filled(b.rng, template) for _ in range(count)])
        for template in templates:

            def command(template: str = template) -> bytes:
                return filled(b.rng, template)

            yield b.stream(f"`{template}`", 1, command, depth, ("DBSIZE",), rounds=6, waves=waves)


def strings(b: Bench) -> Iterator[Row]:
    templates = [
        "GET s:<n>",
        "SET s:<n> value-<n>",
        "SET t:<n> v EX 1000",
        "MGET s:<n> s:<n> s:<n> s:<n>",
        "MSET s:<n> 1 s:<n> 2 s:<n> 3",
        "INCR c:<n>",
        "INCRBYFLOAT f:<k> <fraction>",
        "APPEND log:<k> line-<n>",
        "EXPIRE s:<n> 1000",
        "SET d 1; DEL d",
        "SCAN <small> COUNT 10",
        "SCAN 0 MATCH s:1* COUNT 200",
        "SCAN 0 MATCH *123* COUNT 200",
        "INFO",
        "INFO server",
        "INFO keyspace",
        "COMMAND COUNT",
        "LCS s:<n> s:<n>",
        "DBSIZE",
        "SET d 1; DBSIZE",
        "RANDOMKEY",
        "COMMAND INFO get",
        "EVAL return(<n>) 0",
        "EVAL return(cjson.decode(cjson.encode({id=ARGV[1],tags={'a','b'},share=1/3})).id) 0 <n>",
        "EVAL return(cmsgpack.unpack(cmsgpack.pack({id=ARGV[1],tags={'a','b'},share=1/3})).id) 0 <n>",
        "PUBLISH news <n>",
    ]
    yield from rows(b, {"SET s:<n> value-<n>": 100_000}, templates)
    yield from rows(b, {"SET big:<small> <large>": 300}, ["GET big:<small>", "SET big:<small> <large>"], 2, 2)
    yield from rows(b, {"SET article:<small> " + "<page>" * 20: 300}, ["GET article:<small>"], 200, 2)


def sorted_sets(b: Bench) -> Iterator[Row]:
    setup = {
        "ZADD text <fraction> user:<n>": 100_000,
        "ZADD other <fraction> user:<n>": 100_000,
        "ZADD tied 0 name:<n>": 100_000,
        "ZADD z:<k> <fraction> user:<n>": 25_000,
        "ZADD prices:<k> <price> user:<n>": 25_000,
        "ZADD week:<day> <fraction> user:<thousand>": 10_000,
        "SADD group:<day> user:<thousand>": 7_000,
        "GEOADD places <degrees> <degrees> place:<n>": 50_000,
    }
    templates = [
        "ZADD text <fraction> user:<n>",
        "ZADD tied 0 name:<n>",
        "ZSCORE text user:<n>",
        "ZRANK tied name:<n>",
        "ZRANGE text <fraction> +inf BYSCORE LIMIT 0 10 WITHSCORES",
        "ZRANGE tied [name:<n> + BYLEX LIMIT 0 10",
        "ZCOUNT text <fraction> +inf",
        "ZLEXCOUNT tied [name:<n> [name:<n>",
        "ZINCRBY week:<day> 1 user:<thousand>",
        "ZRANGE z:<k> 0 -1 WITHSCORES",
        "ZUNIONSTORE out:<k> 2 z:<k> z:<k>",
        "ZADD queue <time> job:<n>; ZPOPMIN queue",
        "ZRANDMEMBER text 5",
        "ZSCAN text 0 COUNT 100",
        "ZSCAN text 0 MATCH *123* COUNT 100",
        "ZSCAN z:<k> 0",
        "ZSCAN prices:<k> 0",
        "ZINTERSTORE out 2 group:<day> week:<day>",
        "ZINTERSTORE out 6 week:<day> (5 x group:<day>)",
        "ZDIFFSTORE out 2 week:<day> week:<day>",
        "ZDIFFSTORE out 6 week:<day> (5 x group:<day>)",
        "ZINTERCARD 2 week:<day> week:<day>",
        "ZINTERCARD 2 text text LIMIT 10",
        "ZINTERCARD 2 text other LIMIT 10",
        "SORT text BY nosort LIMIT 0 10",
        "GEOSEARCH places FROMLONLAT <degrees> <degrees> BYRADIUS 10 km ASC",
        "GEOSEARCH places FROMLONLAT <degrees> <degrees> BYRADIUS 300 km COUNT 5 ANY",
    ]
    yield from rows(b, setup, templates, 16)


def collections(b: Bench) -> Iterator[Row]:
    setup = {
        "SADD tags:<k> tag:<small>": 25_000,
        "SADD words word:<n>": 100_000,
        "SADD terms word:<n>": 100_000,
        "SADD group:<day> word:<thousand>": 7_000,
        "SADD ids <n>": 100_000,
        "SADD friends:<k> <thousand>": 100_000,
        "HSET h:<k> field:<small> value-<n>": 25_000,
        "HSET wide field:<n> value-<n>": 100_000,
        "HSETEX timed:<k> EX 1000 FIELDS 1 field:<small> value-<n>": 50_000,
        "HSET form:<small> (500 x field:<k> <n>)": 150,
        "HSETEX lease:<small> EX 1000 FIELDS 500 (500 x field:<k> <n>)": 150,
        "HSET item:<thousand> price <n> name value-<n>": 10_000,
        "RPUSH l:<k> item:<n>": 50_000,
        "LPUSH mail <page>": 1000,
        "XADD events * user <n> action like": 10_000,
        "XGROUP CREATE jobs workers $ MKSTREAM": 1,
    }
    templates = [
        "SISMEMBER words word:<n>",
        "SADD words word:<n>; SREM words word:<n>",
        "SMEMBERS tags:<k>",
        "SINTER tags:<k> tags:<k>",
        "SUNION tags:<k> tags:<k>",
        "SUNION (5 x tags:<k>)",
        "SINTER group:<day> group:<day>",
        "SINTERCARD 2 words words LIMIT 10",
        "SINTERCARD 2 words terms LIMIT 10",
        "SMISMEMBER tags:<k> (20 x tag:<small>)",
        "SINTER friends:<k> friends:<k>",
        "SINTERCARD 2 friends:<k> friends:<k> LIMIT 1",
        "SDIFF (5 x friends:<k>)",
        "SUNIONSTORE both friends:<k> friends:<k>",
        "SRANDMEMBER words",
        "SRANDMEMBER ids 20",
        "COPY tags:<k> drawn REPLACE; SPOP drawn 30; DEL drawn",
        "HGET h:<k> field:<small>",
        "HSET wide field:<n> value-<n>",
        "HGET timed:<k> field:<small>",
        "HGET form:<small> field:<k>",
        "HTTL lease:<small> FIELDS 1 field:<k>",
        "HMGET lease:<small> (20 x field:<k>)",
        "HSETEX lease:<small> EX 1000 FIELDS 20 (20 x field:<k> <n>)",
        "HGETDEL timed:<k> FIELDS 30 (30 x field:<n>)",
        "HGETALL h:<k>",
        "HRANDFIELD h:<k> -10",
        "HSCAN h:<k> 0",
        "HSCAN wide 0 MATCH *123* COUNT 100",
        "HEXPIRE wide 1000 FIELDS 1 field:<n>",
        "LINDEX l:<k> <small>",
        "RPUSH queue job:<n>; LPOP queue",
        "LPUSH mail (4 x <page>); RPOP mail 4",
        "LMOVE l:<k> l:<k> LEFT RIGHT",
        "LREM l:<k> 1 item:<n>",
        "SORT l:<k> ALPHA LIMIT 0 10",
        "SORT friends:<k> BY item:*->price GET item:*->name LIMIT 0 10",
        "XREVRANGE events + - COUNT 10",
        "XADD jobs MAXLEN ~ 1000 * job <n>; XREADGROUP GROUP workers one COUNT 1 STREAMS jobs >",
        "XREADGROUP GROUP workers one STREAMS jobs >",
        "XREADGROUP GROUP workers one COUNT 10 STREAMS jobs 0",
    ]
    yield from rows(b, setup, templates, 16)
    large = ["RPUSH queue <large>; LPOP queue", "HGET pages page:<day>", "XADD mail MAXLEN 10 * body <large>"]
    yield from rows(b, {"HSET pages page:<day> <large>": 50}, large, 2, 2)


def long_commands(b: Bench) -> Iterator[Row]:
    """Many keys or members at once, in data that does not fit the processor's nearer caches."""
    setup = {
        "MSET (100 x s:<million> value-<n>)": 5000,
        "SADD words (100 x word:<million>)": 5000,
        "HSET wide (100 x field:<million> <n>)": 5000,
        "ZADD board (100 x <fraction> user:<million>)": 5000,
        "BITFIELD active (100 x SET u1 <user> 1)": 10_000,
        "PFADD few:<small> (100 x <thousand>)": 500,
    }
    templates = [
        "MGET (100 x s:<million>)",
        "MSET (100 x s:<million> value-<n>)",
        "EXISTS (100 x s:<million>)",
        "SMISMEMBER words (100 x word:<million>)",
        "HMGET wide (100 x field:<million>)",
        "ZMSCORE board (100 x user:<million>)",
        "BITFIELD_RO active (100 x GET u1 <user>)",
        "BITFIELD active (100 x INCRBY u32 <user> <n>)",
        "PFADD few:<small> (20 x <thousand>)",
        "SADD new (1000 x word:<n>); DEL new",
        "HSET new (100 x field:<n> <n>); DEL new",
        "HSET new (1000 x field:<n> <n>); DEL new",
        "ZADD new (1000 x <fraction> user:<n>); DEL new",
    ]
    yield from rows(b, setup, templates, 2, 2)


def uncached(b: Bench) -> Iterator[Row]:
    """One member at a time, in values or among keys that do not fit the processor's nearer caches."""
    setup = {
        "SADD followers (100 x <snowflake>)": 20_000,
        "SADD fans:<day> (100 x <snowflake>)": 1400,
        "SADD friends (100 x <snowflake>)": 7,
        "PFADD visitors:<thousand> (100 x <user>)": 30_000,
        "HSETEX leases EX 1000 FIELDS 100 (100 x field:<million> <n>)": 10_000,
        "ZADD queue:<thousand> (100 x <fraction> job:<million>)": 10_000,
        "GEOADD places (100 x <degrees> <degrees> place:<million>)": 5000,
    }
    templates = [
        "SISMEMBER followers <snowflake>",
        "SADD followers <snowflake>",
        "HGET leases field:<million>",
        "HEXPIRE leases 1000 FIELDS 1 field:<million>",
        "ZPOPMIN queue:<thousand>",
        "GEOHASH places place:<million>",
        "PFADD visitors:<thousand> (20 x <user>)",
        "SINTERCARD 2 fans:0 fans:1",
        "SINTERCARD 2 friends followers",
    ]
    yield from rows(b, setup, templates, 16)


def backlogs(b: Bench) -> Iterator[Row]:
    """Queues of jobs, and commands that touch only an end of a long one."""
    setup = {
        "ZADD delayed <time> <page>": 20_000,
        "RPUSH taken <page>": 1000,
        "RPUSH waiting (100 x job:<million>)": 2000,
        "XADD events * user <n> action like": 200_000,
        "XGROUP CREATE events workers $": 1,
    }
    templates = [
        "ZADD delayed <time> <page><page><page><page><page>; ZPOPMIN delayed",
        "LREM taken -1 <page>",
        "LPUSH waiting again again; LREM waiting 2 again",
        "XREVRANGE events + - COUNT 1",
        "XTRIM events MINID <time>",
        "XREADGROUP GROUP workers one STREAMS events 0",
        "XADD events * user <n> action like; XREADGROUP GROUP workers two NOACK STREAMS events >",
    ]
    yield from rows(b, setup, templates, 8)


def counters(b: Bench) -> Iterator[Row]:
    week = " ".join(f"day:{day}" for day in range(7))
    templates = ["PFADD day:<day> <n>", "PFADD few:<k> <k>", f"PFCOUNT {week}", f"PFMERGE week {week}"]
    templates.append("PFMERGE both:<k> few:<k> few:<k>")
    yield from rows(b, {"PFADD day:<day> <n> <n> <n> <n>": 100_000, "PFADD few:<k> <k>": 50_000}, templates, 4, 5)


def short_bitmaps(b: Bench) -> Iterator[Row]:
    """These fit the processor's cache, even as plain bytes."""
    setup = {
        "SETBIT half-of-100k:<day> <n> 1": 500_000,
        "SETBIT 0.1%-of-1M:<day> <million> 1": 7_000,
        "SETBIT 1%-of-1M:<day> <million> 1": 70_000,
        "SETBIT 2%-of-1M:<day> <million> 1": 140_000,
        "SETBIT 12%-of-1M:<day> <million> 1": 900_000,
    }
    keys = [template.split()[1] for template in setup]
    commands = ("BITOP AND out {0} {0}", "BITOP OR out {0} {0}", "BITCOUNT {0}", "GET {0}")
    templates = [command.format(key) for key in keys for command in commands]
    week = " ".join(f"1%-of-1M:{day}" for day in range(7))
    yield from rows(b, setup, [*templates, f"BITOP OR out {week}", "SETRANGE 2%-of-1M:<day> <n> seventeen-letters"], 4)


def whole_day(b: Bench, name: str, command: str, key: str, *values: Arg) -> Row:
    """The round trip of 12.5 MB is mostly the client's own time, so this counts the server's."""

    def spent(server: Server) -> float:
        before = server.cpu_seconds()
        server.client.call(command, key, *values)
        return (server.cpu_seconds() - before) * 1e3

    return Row(name, "ms CPU", b.medians(spent, 9), 1, correct=b.agree("GET", key))


def parts_of_a_day(b: Bench, shape: str, day: bytes) -> Iterator[Row]:
    length = 4000

    def read() -> bytes:
        start = b.rng.randrange(len(day) - length)
        return encode("GETRANGE", "c", start, start + length - 1)

    def write() -> bytes:
        start = b.rng.randrange(len(day) - length)
        return encode("SETRANGE", "c", start, day[start : start + length])

    for name, command in (("GETRANGE", read), ("SETRANGE", write)):
        yield b.stream(f"{name} of {length:,} bytes, {shape}", 1, command, 16, ("GET", "c"), rounds=6, waves=3)


def bitmaps(b: Bench) -> Iterator[Row]:
    shapes = {f"{100 / 2**n:.2g}% on": functools.partial(scattered, b.rng, n) for n in (10, 7, 6, 5, 3, 1)}
    shapes |= {f"runs of {length}": functools.partial(in_runs, b.rng, length) for length in (20, 30, 100)}
    for shape, draw in shapes.items():
        with b.fresh():
            days = {key: draw().to_bytes(USERS // 8) for key in "abcdefg"}
            b.load([encode("SET", key, day) for key, day in days.items()])
            for operator in ("AND", "OR", "XOR"):
                yield b.single(
                    f"BITOP {operator}, {shape}", 1, "BITOP", operator, "out", "a", "b", check=("GET", "out")
                )
            for operator in ("OR", "ONE"):
                name = f"BITOP {operator} of a week, {shape}"
                yield b.single(name, 1, "BITOP", operator, "out", *days, check=("GET", "out"))
            yield whole_day(b, f"SET of a day, {shape}", "SET", "out", days["a"])
            yield whole_day(b, f"GET of a day, {shape}", "GET", "a")
            yield whole_day(b, f"DUMP of a day, {shape}", "DUMP", "a")

            def visit() -> bytes:
                return encode("SETBIT", "a", b.user(), 1) + encode("GETBIT", "b", b.user())

            yield b.stream(f"SETBIT and GETBIT, {shape}", 1, visit, 32, ("BITCOUNT", "a"), rounds=6, waves=3)
            yield from parts_of_a_day(b, shape, days["a"])


def unlike_bitmaps(b: Bench) -> Iterator[Row]:
    shapes = {f"{100 / 2**n:.2g}% on": scattered(b.rng, n) for n in (10, 6, 2)} | {"runs of 100": in_runs(b.rng, 100)}
    with b.fresh():
        b.load([encode("SET", shape, day.to_bytes(USERS // 8)) for shape, day in shapes.items()])
        for pair, operator in itertools.product(itertools.combinations(shapes, 2), ("AND", "XOR")):
            name = f"BITOP {operator}, {' and '.join(pair)}"
            yield b.single(name, 1, "BITOP", operator, "out", *pair, check=("GET", "out"))


def cohorts(b: Bench) -> Iterator[Row]:
    """Few users against a month of many."""
    months: dict[str, Callable[[], list[bytes]]] = {
        "dense days": functools.partial(dense_days, b.rng, len(DAYS)),
        "days at 3.1%": lambda: [encode("SET", day, scattered(b.rng, 5).to_bytes(USERS // 8)) for day in DAYS],
    }
    for month, draw in months.items():
        with b.fresh():
            b.load(draw())
            for halvings, operator in itertools.product((10, 7), ("AND", "DIFF")):
                b.load([encode("SET", "cohort", scattered(b.rng, halvings).to_bytes(USERS // 8))])
                name = f"BITOP {operator}, {100 / 2**halvings:.2g}% on and 30 {month}"
                yield b.single(name, 1, "BITOP", operator, "out", "cohort", *DAYS, check=("GET", "out"))


def settings(b: Bench) -> Iterator[Row]:
    """A cache that is full, where each new key evicts one, and writes that are logged or announced."""
    store = "SET s:<user> <line> EX 1000"
    caches = [f"--maxmemory 20mb --maxmemory-policy {name}" for name in ("allkeys-lru", "allkeys-lfu", "volatile-ttl")]
    for flags, depth in (
        *((cache, 16) for cache in caches),
        ("--notify-keyspace-events KEA", 16),
        ("--appendonly yes", 1),
    ):
        with b.fresh(*flags.split()):
            b.load([filled(b.rng, store) for _ in range(200_000)])
            name = f"`SET` at depth {depth} with `{flags}`"
            yield b.stream(name, 1, lambda: filled(b.rng, store), depth, ("PING",), rounds=12, waves=5)


def messages(b: Bench) -> Iterator[Row]:
    rounds = 100
    for length, depth in ((20, 32), (100_000, 1)):
        with b.fresh():
            listeners = {server: [Client(server.port) for _ in range(10)] for server in b.servers}
            for listener in itertools.chain(*listeners.values()):
                listener.call("SUBSCRIBE", "news")
            batch = [encode("PUBLISH", "news", "x" * length)] * depth

            def publish(server: Server, batch: list[bytes] = batch, listeners: Listeners = listeners) -> float:
                before = server.cpu_seconds()
                for _ in range(rounds):
                    server.client.load(batch)
                    for listener, _ in itertools.product(listeners[server], batch):
                        listener.read()
                return (server.cpu_seconds() - before) * 1e9 / (rounds * len(batch))

            yield Row(f"`PUBLISH` of {length:,} bytes to ten clients", "ns CPU", b.medians(publish), 1)


def crowds(b: Bench) -> Iterator[Row]:
    """Commands beside 200 other clients, which wait for something else."""
    for waiting, template in (
        ("PSUBSCRIBE room:<n>:*", "PUBLISH news:<n> <line>"),
        ("CLIENT TRACKING ON BCAST PREFIX user:", "SET s:<n> <line>"),
        ("BLMOVE jobs:<n> taken:<n> LEFT RIGHT 0", "SET s:<n> <line>"),
        ("BLPOP jobs:<n> 0", "SET d 1; INFO"),
    ):
        with b.fresh():
            crowd = [Client(server.port) for _ in range(200) for server in b.servers]
            for client in crowd:
                client.sock.sendall(filled(b.rng, waiting))
            name = f"`{template}` beside 200 of `{waiting}`"
            yield b.stream(name, 1, functools.partial(filled, b.rng, template), 16, ("DBSIZE",), rounds=6, waves=3)


def connections(b: Bench) -> Iterator[Row]:
    """As from a PHP application, which connects for each page."""
    visits = 300

    def visit(server: Server) -> float:
        before = server.cpu_seconds()
        for _ in range(visits):
            client = Client(server.port)
            client.call("GET", "session")
            client.close()
        return (server.cpu_seconds() - before) * 1e9 / visits

    with b.fresh():
        yield Row("Connect, `GET` and close", "ns CPU", b.medians(visit, 15), 1)


def scripts(b: Bench) -> Iterator[Row]:
    """Lua itself, without any commands."""
    with b.fresh():
        for step in ("s + math.floor(i / 3)", "s + #string.sub('letters', 2)", "bit.bxor(s, i)"):
            script = f"local function step(s, i) return {step} end local s = 0 for i = 1, 100 do s = step(s, i) end"
            command = functools.partial(encode, "EVAL", f"{script} return s", 0)
            yield b.stream(f"A script that computes `{step}` 100 times", 1, command, 16, rounds=6, waves=3)
        script = "for i = 1, 100 do struct.unpack('>I4', ARGV[1], 4 * i) end"
        command = functools.partial(encode, "EVAL", script, 0, "x" * 20_000)
        yield b.stream("A script that unpacks 100 numbers from 20 KB", 1, command, 2, rounds=6, waves=3)


def memory(b: Bench) -> Iterator[Row]:
    for template, count in {
        "SET s:<user> <line> EX 1000": 200_000,
        "ZADD z:<thousand> <fraction> user:<user>": 200_000,
        "SADD s:<n> tag:<small>": 300_000,
        "HSET post:<n> field:<day> <line>": 200_000,
        "RPUSH l:<thousand> <line>": 200_000,
        "RPUSH feed:<thousand> (100 x <n>)": 20_000,
        "SET s:<user> <page>": 100_000,
        "ZADD z:<n> <time> <line>": 200_000,
        "SADD s:<n> <line>": 200_000,
        "ZADD z:<n> (50 x <price> <million>)": 20_000,
        "ZADD z:<user> (20 x <thousand> user:<million>)": 50_000,
        "LPUSH jobs:<small> (10 x <page><page>)": 5000,
        "XADD readings * (3 x change <change>)": 500_000,
    }.items():
        yield b.footprint(f"`{template}`", 1, [filled(b.rng, template) for _ in range(count)], "DBSIZE")


if __name__ == "__main__":
    commands = strings, sorted_sets, collections, long_commands, uncached, backlogs, counters
    bits = short_bitmaps, bitmaps, unlike_bitmaps, cohorts
    others = settings, messages, crowds, connections, scripts, memory
    main(__doc__, *commands, *bits, *others, peers=("Redis", "Valkey"), pinned=True)
