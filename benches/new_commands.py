"""Tallybit's own commands beside the best way to get the same answer from Redis 8.8."""

import itertools
import uuid
from collections.abc import Callable, Iterator

import numpy
from data import DAYS, EVENTS, USERS, added, dense_days, sparse_events
from harness import END, END_REPLY, Bench, main, milliseconds, read_batch
from report import Row
from wire import Arg, Client, Server, encode

Way = Callable[[Client], object]

ID_SCRIPT = """
local offsets, size = {}, redis.call('ZCARD', KEYS[1])
for index, id in ipairs(ARGV) do
  local offset = redis.call('ZSCORE', KEYS[1], id)
  if not offset then
    offset, size = size, size + 1
    redis.call('ZADD', KEYS[1], offset, id)
  end
  offsets[index] = tonumber(offset)
end
return offsets
"""
SCAN_SCRIPT = """
local offsets, next = {}, redis.call('BITPOS', KEYS[1], 1, ARGV[1], -1, 'BIT')
while next >= 0 and #offsets < tonumber(ARGV[2]) do
  offsets[#offsets + 1] = next
  next = redis.call('BITPOS', KEYS[1], 1, next + 1, -1, 'BIT')
end
return {tostring(math.max(next, 0)), offsets}
"""


def race(b: Bench, name: str, target: float, ours: Way, *theirs: Way, check: tuple[Arg, ...] = ("PING",)) -> Row:
    """Every way has to give the same answer. The fastest of Redis's counts."""
    answers: list[object] = []

    def measure(server: Server) -> float:
        ways = [ours] if server is b.servers[0] else theirs
        return min(milliseconds(lambda way: answers.append(way(server.client)), way) for way in ways)

    costs = b.medians(measure, 3)
    return Row(name, "ms", costs, target, correct=all(a == answers[0] for a in answers) and b.agree(*check))


def fetch(client: Client, key: str) -> numpy.ndarray:
    reply = client.call("GET", key)
    return numpy.frombuffer(memoryview(reply)[reply.index(b"\n") + 1 : -2], numpy.uint8)


def sum_in_redis(keys: list[str]) -> tuple[list[tuple[str, ...]], list[str]]:
    """The BITOPs that add the bitmaps with carry-save adders, and the keys of the sums' digits."""
    steps: list[tuple[str, ...]] = []
    digits: list[str] = []
    column = list(keys)
    while column:
        carries: list[str] = []
        while len(column) > 1:
            taken, column = column[-3:], column[:-3]
            total, carry = f"sum:{len(digits)}", f"carry:{len(digits)}:{len(carries)}"
            # Of three bits, at least two are set when some are but not exactly one.
            if len(taken) == 3:
                steps += [("ONE", "one", *taken), ("DIFF1", carry, "one", *taken)]
            else:
                steps += [("AND", carry, *taken)]
            steps += [("XOR", total, *taken)]
            column.append(total)
            carries.append(carry)
        digits.append(column[0])
        column = carries
    return steps, digits


def adding_in_redis(wanted: int, keys: list[str]) -> list[bytes]:
    """Adds the bitmaps, and compares the sums' digits with `wanted`."""
    steps, digits = sum_in_redis(keys)
    lowest = (wanted & -wanted).bit_length() - 1
    result = digits[lowest]
    for place in range(lowest + 1, len(digits)):
        steps += [("AND" if wanted >> place & 1 else "OR", "out", result, digits[place])]
        result = "out"
    return [encode("BITOP", *step) for step in steps]


def offsets_in(flat: numpy.ndarray) -> numpy.ndarray:
    occupied = numpy.flatnonzero(flat)
    rows, columns = numpy.unpackbits(flat[occupied]).reshape(-1, 8).nonzero()
    return numpy.asarray(occupied[rows] * 8 + columns)


def audiences(b: Bench, kind: str, keys: list[str], wanted: int) -> Iterator[Row]:
    def count_in_two_steps(operator: str, sources: list[str]) -> Row:
        def theirs(client: Client) -> bytes:
            client.call("BITOP", operator, "scratch", *sources)
            return client.call("BITCOUNT", "scratch")

        name = f"BITOPCOUNT {operator}, {len(sources)} {kind} days"
        return race(b, name, 2, lambda client: client.call("BITOPCOUNT", operator, *sources), theirs)

    yield count_in_two_steps("AND", keys[:2])
    yield count_in_two_steps("AND", keys)
    yield count_in_two_steps("OR", keys)
    yield race(
        b,
        f"BITATLEAST {wanted} of 30 {kind} days",
        10,
        lambda client: client.load([encode("BITATLEAST", "out", wanted, *keys)]),
        lambda client: client.load(adding_in_redis(wanted, keys)),
        check=("GET", "out"),
    )


def listing(b: Bench, name: str, key: str) -> Row:
    """Lists every set bit into an array in the client."""

    def ours(client: Client) -> bytes:
        pages, cursor = [], b""
        while cursor != b"0":
            client.sock.sendall(encode("BITSCAN", key, cursor or 0, "COUNT", 100_000) + END)
            _, _, cursor, _, lines = read_batch(client)[: -len(END_REPLY)].split(b"\r\n", 4)
            pages.append(numpy.fromstring(lines.replace(b":", b" "), numpy.int64, sep=" "))
        return numpy.concatenate(pages).tobytes()

    return race(b, name, 10, ours, lambda client: offsets_in(fetch(client, key)).tobytes())


def page(b: Bench, name: str, key: str) -> Row:
    """One page, for a client that wants offsets and not bytes."""

    def way(*command: Arg) -> Way:
        return lambda client: exchange(client, encode(*command) + END)

    start, count = USERS // 10, 5000
    return race(b, name, 10, way("BITSCAN", key, start, "COUNT", count), way("EVAL", SCAN_SCRIPT, 1, key, start, count))


def bitmaps(b: Bench) -> Iterator[Row]:
    with b.fresh():
        b.load(dense_days(b.rng, 30) + sparse_events(b.rng, 30))
        yield from audiences(b, "dense", DAYS, 20)
        yield from audiences(b, "sparse", EVENTS, 2)
        yield page(b, "BITSCAN, 5,000 of a sparse day, beside Lua", EVENTS[0])
        yield page(b, "BITSCAN, 5,000 of a dense day, beside Lua", DAYS[0])
        yield listing(b, "BITSCAN, all of a sparse day, beside GET", EVENTS[0])
        yield listing(b, "BITSCAN, all of a dense day, beside GET", DAYS[0])


def count_after(client: Client, operator: str, *sources: str, result: str = "scratch") -> int:
    client.call("BITOP", operator, result, *sources)
    return int(client.call("BITCOUNT", result)[1:])


def integers(client: Client, *command: Arg) -> list[int]:
    return [int(line[1:]) for line in client.call(*command).split()[1:]]


def cohorts(b: Bench, kind: str, keys: list[str]) -> Iterator[Row]:
    def retention(client: Client) -> list[int]:
        return [count_after(client, "AND", keys[0], day) for day in keys[1:]]

    def first_days(client: Client) -> list[int]:
        client.call("DEL", "seen")
        totals = [0, *(count_after(client, "OR", "seen", day, result="seen") for day in keys)]
        return [0, *(after - before for before, after in itertools.pairwise(totals))]

    def days_active(client: Client) -> list[int]:
        steps, digits = sum_in_redis(keys)
        client.load([encode("BITOP", *step) for step in steps])
        counts = [0]
        for total in range(1, len(keys) + 1):
            ones = [digit for place, digit in enumerate(digits) if total >> place & 1]
            zeros = [digit for digit in digits if digit not in ones]
            if len(ones) > 1:
                client.call("BITOP", "AND", "ones", *ones)
            counts.append(count_after(client, "DIFF", "ones" if len(ones) > 1 else ones[0], *zeros))
        return counts

    def funnel(client: Client) -> list[int]:
        """The window is as long as the periods, which is Redis's cheapest case."""
        client.call("DEL", "reached:0", "reached:1", "reached:2")
        for period in range(10):
            for step in (2, 1):
                client.call("BITOP", "AND", "scratch", f"reached:{step - 1}", keys[step * 10 + period])
                client.call("BITOP", "OR", f"reached:{step}", f"reached:{step}", "scratch")
            client.call("BITOP", "OR", "reached:0", "reached:0", keys[period])
        return [int(client.call("BITCOUNT", f"reached:{step}")[1:]) for step in range(3)]

    def ours(*command: Arg) -> Way:
        return lambda client: integers(client, *command)

    yield race(b, f"BITQUERY BY 29 {kind} days", 10, ours("BITQUERY", "k1", 1, keys[0], "BY", 29, *keys[1:]), retention)
    yield race(b, f"BITHIST COUNT, 30 {kind} days", 10, ours("BITHIST", "COUNT", 30, *keys), days_active)
    yield race(b, f"BITHIST FIRST, 30 {kind} days", 10, ours("BITHIST", "FIRST", 30, *keys), first_days)
    yield race(b, f"BITFUNNEL, 3 steps of 10 {kind} days", 10, ours("BITFUNNEL", 3, 10, 30, *keys), funnel)


def analytics(b: Bench) -> Iterator[Row]:
    hours = [f"hour:{hour}" for hour in range(24)]

    def trending(client: Client) -> bytes:
        total = client.call("ZUNIONSTORE", "scratch", 24, *hours)
        return b"*2\r\n" + total + client.call("ZRANGE", "scratch", 0, 9, "REV")

    with b.fresh():
        b.load(dense_days(b.rng, 30) + sparse_events(b.rng, 30))
        yield from cohorts(b, "dense", DAYS)
        yield from cohorts(b, "sparse", EVENTS)
    with b.fresh():
        for hour in hours:
            pairs = [x for post in b.rng.sample(range(200_000), 20_000) for x in (b.rng.randrange(1, 100), post)]
            b.load(added("ZADD", hour, pairs))
        ours: tuple[Arg, ...] = ("ZTOP", "UNION", 10, 24, *hours)
        yield race(b, "ZTOP 10 of 24 hours of 20k posts", 15, lambda client: client.call(*ours), trending)


def ids(b: Bench) -> Iterator[Row]:
    users = [str(uuid.UUID(int=b.rng.getrandbits(128))) for _ in range(200_000)]
    with b.fresh():
        digest = b.servers[1].client.call("SCRIPT", "LOAD", ID_SCRIPT).split()[1]
        for each in (1, 100):
            asked = [b.rng.sample(users, each) for _ in range(200_000 // each)]

            def way(*prefix: Arg, asked: list[list[str]] = asked, depth: int = 2000 // each) -> Way:
                commands = [encode(*prefix, *some) for some in asked]
                batches = [b"".join(commands[at : at + depth]) + END for at in range(0, len(commands), depth)]

                def run(client: Client) -> list[bytes]:
                    client.call("UNLINK", "ids")
                    return [exchange(client, batch) for batch in batches]

                return run

            yield race(
                b, f"BITID, 200k ids, {each} a command", 2, way("BITID", "ids"), way("EVALSHA", digest, 1, "ids")
            )


def exchange(client: Client, batch: bytes) -> bytes:
    client.sock.sendall(batch)
    return read_batch(client)


if __name__ == "__main__":
    main(__doc__, analytics, bitmaps, ids)
