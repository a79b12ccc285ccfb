"""Tallybit's own commands beside other programs that give the same answers."""

import csv
import json
import os
import random
import re
import sys
from datetime import UTC, datetime, timedelta

import pandas
import pytest
from generator import Generator
from pyroaring import BitMap
from servers import ROOT, connect, run


def test_pyroaring_reads_an_export_and_writes_an_import(server):
    rng, client = random.Random(1), connect(server)
    users = BitMap([2**32 - 1, *rng.sample(range(10**8), 5000), *rng.sample(range(200_000), 90_000)])
    users.add_range(3_000_000, 3_500_000)
    for has_runs in (False, True):
        if has_runs:
            users.run_optimize()
        assert client.execute_command("BITIMPORT", "users", users.serialize()) == len(users)
        assert (client.strlen("users"), client.getbit("users", 3_000_000)) == (2**29, 1)
        assert BitMap.deserialize(client.execute_command("BITEXPORT", "users")) == users
    client.expire("users", 100)
    more = BitMap(range(2_900_000, 3_100_000))
    assert client.execute_command("BITIMPORT", "users", more.serialize(), "OR") == len(users | more)
    assert client.ttl("users") > 0
    assert client.execute_command("BITIMPORT", "users", BitMap().serialize()) == client.exists("users") == 0


def test_ztop_and_zafter_give_what_redis_gives_the_long_way(start):
    ours, theirs = (start(kind).client for kind in ("tallybit", "redis"))
    generator, rng = Generator(1, mistakes=0), random.Random(1)
    for _ in range(600):
        change = generator.expand(rng.choice(["ZADD {z} {many}", "ZADD {z} {score} {member}", "SADD {set} {many}"]))
        for command in (change, generator.expand("DEL {key}")):
            assert ours.call(*command) == theirs.call(*command)
        inputs = generator.expand("3 z0 z1|set0 z2 [WEIGHTS {weight} {weight} 1] [AGGREGATE SUM|MIN|MAX|COUNT]")
        how, count, rising = rng.choice(["UNION", "INTER"]), rng.choice([1, 10, 5000]), rng.randrange(2)
        total = theirs.call(f"Z{how}STORE", "out", *inputs)
        best = theirs.call("ZRANGE", "out", 0, count - 1, *["REV"][rising:], "WITHSCORES")
        expected = total if total.startswith(b"-") else b"*2\r\n" + total + best
        assert ours.call("ZTOP", how, count, *inputs, *["ASC"][:rising], "WITHSCORES") == expected

        score, member = generator.draw("score"), generator.draw("member")
        theirs.call("ZUNIONSTORE", "out", 1, "z0")
        if not theirs.call("ZCARD", "z0").startswith(b"-") and theirs.call("ZSCORE", "z0", member) == b"$-1\r\n":
            theirs.call("ZADD", "out", score, member)
            rank = int(theirs.call("ZRANK" if rising else "ZREVRANK", "out", member)[1:])
            page = theirs.call("ZRANGE", "out", rank + 1, rank + count, *["REV"][rising:], "WITHSCORES")
            assert ours.call("ZAFTER", "z0", score, member, count, *["REV"][rising:], "WITHSCORES") == page


def report(server, folder, *arguments):
    environment = {**os.environ, "REDIS_PORT": str(server.port)}
    run(sys.executable, ROOT / "examples/activity.py", *arguments, "--no-open", cwd=folder, env=environment)
    page = (folder / "report.html").read_text()
    return page, json.loads(re.search(r'id="figures">(.*?)</script>', page)[1])


def steps_reached(events, steps, window):
    """How far one user gets, from the best beginning. Steps may share a day."""
    best = 0
    for first in events[events.event == steps[0]].day:
        day, reached = first, 0
        for step in steps:
            day = events[
                (events.event == step) & (events.day >= day) & ((events.day - first).dt.days < window)
            ].day.min()
            if pandas.isna(day):
                break
            reached += 1
        best = max(best, reached)
    return best


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8", ","), ("utf-8-sig", ";")])
def test_the_report_agrees_with_pandas(server, tmp_path, encoding, delimiter):
    rng, start, steps = random.Random(1), datetime(2026, 1, 20, tzinfo=UTC), ["view", "<b>cart</b>", "buy"]
    with (tmp_path / "events.csv").open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["time", "user", "event"])
        for _ in range(3000):
            time = start + timedelta(minutes=rng.randrange(70 * 24 * 60))
            writer.writerow([time.isoformat(), f"é, {rng.randrange(400)}", rng.choice([*steps, "view", "help"])])
    page, figures = report(server, tmp_path, "events.csv", "--funnel", *steps, "--window", 7)
    assert "<b>cart" not in page

    events = pandas.read_csv(tmp_path / "events.csv", sep=delimiter, encoding=encoding)
    events["day"] = pandas.to_datetime(events.time).dt.tz_localize(None).dt.normalize()
    for name, period in (("daily", "D"), ("weekly", "W"), ("monthly", "M")):
        assert list(figures[name].values()) == events.groupby(events.day.dt.to_period(period)).user.nunique().tolist()
    events["week"] = events.day.dt.to_period("W").astype("int64")
    events["cohort"] = events.groupby("user").week.transform("min")
    table = events.groupby(["cohort", "week"]).user.nunique()
    weeks = range(events.week.min(), events.week.max() + 1)
    expected = [[table.get((cohort, week), 0) for week in weeks if week >= cohort] for cohort in weeks]
    assert list(figures["retention"].values()) == expected
    reached = [steps_reached(own, steps, 7) for _, own in events.groupby("user")]
    assert figures["funnel"] == [[step, sum(far > at for far in reached)] for at, step in enumerate(steps)]


def test_the_report_runs_on_its_sample_and_names_a_bad_line(server, tmp_path):
    _, figures = report(server, tmp_path)
    assert [step for step, count in figures["funnel"] if count > 0] == ["visit", "sign up", "purchase"]
    (tmp_path / "events.csv").write_text("user,time,event\na,2026-01-01,visit\nb,soon,visit\n")
    with pytest.raises(AssertionError, match="line 3.*'soon'"):
        report(server, tmp_path, "events.csv")
    assert connect(server).keys() == []
