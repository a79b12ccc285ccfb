"""Client libraries, with their default options."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import bitmapist
import pytest
import redis.asyncio
from servers import connect, run_client


def test_phpredis_pconnect_and_predis(server):
    assert run_client(server, "php", "clients.php") == ["true", '[2,{"ann":"1.5","bob":"2"},0]']


def test_php_sessions_are_locked(server):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: run_client(server, "php", "session.php"), range(3))) == [[]] * 3
    client = connect(server)
    assert client.keys() == [b"PHPREDIS_SESSION:shared"]
    assert client.get("PHPREDIS_SESSION:shared") == b"count|i:75;"


def test_node_redis_and_ioredis(server):
    assert run_client(server, "node", "node.js") == ['[[1,0,1],1.5,"hello"]', '[1,2,["a","bob","2"]]']


@pytest.mark.parametrize("options", [{}, {"protocol": 2}, {"protocol": 3}])
def test_redis_py(server, options):
    client = connect(server, client_name="tests", **options)
    assert client.pipeline().zadd("z", {"ann": 1.5}).zscore("z", "ann").setbit("b", 9, 1).execute() == [1, 1.5, 0]
    assert list(client.scan_iter("z*")) == [b"z"]
    assert client.info()["db0"]["keys"] == 2
    assert client.client_list()[-1]["name"] == client.client_info()["name"] == "tests"
    assert client.command()["zadd"]["arity"] == -4
    with client.lock("lock", timeout=10) as lock:
        assert not client.lock("lock").acquire(blocking=False)
        assert lock.extend(100) and client.ttl("lock") > 100
    assert not client.exists("lock")


def test_redis_py_asyncio(server):
    async def converse():
        async with redis.asyncio.Redis(host="127.0.0.1", port=server.port) as client:
            popped, _ = await asyncio.gather(client.bzpopmin("jobs", 30), client.zadd("jobs", {"first": 1}))
            return tuple(popped)

    assert asyncio.run(converse()) == (b"jobs", b"first", 1.0)


def test_bitmapist(server):
    bitmapist.setup_redis("default", "127.0.0.1", server.port)
    today = datetime(2026, 3, 10, tzinfo=UTC)
    yesterday = today - timedelta(days=1)
    for user, day in [(1, today), (70_000, today), (70_000, yesterday), (5, yesterday)]:
        bitmapist.mark_event("active", user, now=day)
    days = [bitmapist.DayEvents.from_date("active", day) for day in (today, yesterday)]
    assert list(days[0] & days[1]) == [70_000]
    assert len(bitmapist.MonthEvents.from_date("active", today)) == 3
    assert 5 in ~days[0]
    assert bitmapist.get_event_names() == ["active"]
