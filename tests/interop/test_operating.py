"""Users, caches, cluster clients, a proxy and failover, through real clients."""

import subprocess
import syslog
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import redis
from redis.cache import CacheConfig
from servers import ROOT, connect, run_client, running, wait_for_link, wait_for_offset
from wire import free_port, wait_until


def test_a_confined_user(server):
    admin = connect(server)
    admin.acl_setuser("app", enabled=True, passwords=["+secret"], categories=["+@all", "-@dangerous"], keys=["app:*"])
    app = connect(server, username="app", password="secret")
    assert app.zadd("app:likes", {"ann": 1}) == 1
    for refused in (lambda: app.get("other"), app.flushall, lambda: app.publish("news", "x")):
        with pytest.raises(redis.exceptions.NoPermissionError):
            refused()
    assert [entry["reason"] for entry in admin.acl_log()] == ["channel", "command", "key"]
    assert admin.acl_getuser("app")["keys"] == ["~app:*"]


def test_redis_py_caches_until_it_is_told(server):
    writer = connect(server)
    reader = connect(server, protocol=3, cache_config=CacheConfig())
    writer.set("k", "old")
    assert [reader.get("k") for _ in range(5)] == [b"old"] * 5
    assert writer.info("commandstats")["cmdstat_get"]["calls"] == 1
    writer.set("k", "new")
    wait_until(lambda: reader.get("k") == b"new")


def test_cluster_clients(start):
    primary = start("tallybit", "--cluster-enabled", "yes")
    replica = start("tallybit", "--cluster-enabled", "yes", "--replicaof", "127.0.0.1", primary.port)
    wait_for_link(replica)
    wait_until(lambda: "state=online" in primary.client.info().get("slave0", ""))
    with redis.RedisCluster(host="127.0.0.1", port=replica.port) as cluster:
        assert [node.port for node in cluster.get_primaries() + cluster.get_replicas()] == [primary.port, replica.port]
        assert cluster.pipeline().setbit("{a}1", 7, 1).zadd("b", {"ann": 1}).execute() == [0, 1]
        assert cluster.execute_command("BITQUERY", "k1 or k2", 2, "{a}1", "{a}2") == 1
    assert run_client(primary, "node", "cluster.js") == ["1"]
    assert run_client(primary, "php", "cluster.php") == ["2"]


def test_twemproxy_keeps_a_range_of_users_together(start, tmp_path):
    """Runs the configuration that the manual shows."""
    servers = [start("tallybit"), start("tallybit")]
    port = free_port()
    text = (ROOT / "docs/scaling.md").read_text().split("```yaml\n")[1].split("```")[0]
    text = text.replace("127.0.0.1:22121", f"127.0.0.1:{port}")
    for number, server in enumerate(servers, 1):
        text = text.replace(f"10.0.0.{number}:6379", f"127.0.0.1:{server.port}")
    (tmp_path / "proxy.yml").write_text(text)
    proxy = redis.Redis(host="127.0.0.1", port=port, protocol=2, driver_info=None)

    def answers():
        with suppress(redis.ConnectionError):
            return proxy.ping()

    statistics = ["--stats-addr", "127.0.0.1", "--stats-port", str(free_port())]
    with running(["/usr/sbin/nutcracker", "-c", tmp_path / "proxy.yml", *statistics]):
        wait_until(answers)
        retained = 0
        for part in range(16):
            days = [f"active:{{users:{part}}}:{day}" for day in ("mon", "tue")]
            for day in days:
                proxy.setbit(day, part, 1)
            retained += proxy.eval("return redis.call('BITQUERY', 'k1 and k2', 2, KEYS[1], KEYS[2])", 2, *days)
    assert retained == 16
    assert all(connect(server).dbsize() > 0 for server in servers)


@pytest.mark.parametrize("kinds", [("redis", "tallybit"), ("tallybit", "redis")])
def test_a_failover_under_writes_loses_none(start, kinds):
    old = start(kinds[0], "--repl-diskless-sync-delay", 0)
    new = start(kinds[1], "--repl-diskless-sync-delay", 0, "--replicaof", "127.0.0.1", old.port)
    wait_for_link(new)
    wait_until(lambda: "state=online" in old.client.info().get("slave0", ""))

    def write(key):
        client = connect(old)
        acknowledged = 0
        with suppress(redis.ReadOnlyError):
            while True:
                acknowledged = client.incr(key)
        return acknowledged

    with ThreadPoolExecutor() as pool:
        writers = {key: pool.submit(write, key) for key in "abcd"}
        wait_until(lambda: all(int(count or 0) > 200 for count in connect(old).mget(*writers)))
        assert old.client.call("FAILOVER") == b"+OK\r\n"
    wait_until(lambda: new.client.info()["role"] == "master")
    assert {key: connect(new).incr(key) - 1 for key in writers} == {key: it.result() for key, it in writers.items()}
    wait_for_offset(new, old)
    assert connect(old).mget(*writers) == connect(new).mget(*writers)
    assert new.client.info()["sync_full"] == "0"


@pytest.mark.parametrize("kinds", [("redis", "tallybit"), ("tallybit", "redis")])
def test_migrate_works_both_ways(start, kinds):
    source, target = (start(kind) for kind in kinds)
    connect(source).pipeline().zadd("z", {"ann": 1}).set("s", "x", ex=100).execute()
    connect(source).migrate("127.0.0.1", target.port, ["z", "s"], 0, 10_000)
    assert (connect(source).dbsize(), connect(target).zscore("z", "ann")) == (0, 1)
    assert connect(target).ttl("s") > 0


def test_the_system_hears_of_the_log_and_the_socket_mark(start, tmp_path, monkeypatch):
    recorder = tmp_path / "record_calls.so"
    source = ROOT / "tests/interop/clients/record_calls.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", recorder, source], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(recorder))
    flags = ["--syslog-enabled", "yes", "--syslog-ident", "likes", "--syslog-facility", "local3"]
    server = start("tallybit", *flags, "--socket-mark-id", 42)
    server.client.call("EVAL", "redis.log(redis.LOG_WARNING, '100%s')", 0)
    lines = server.log.read_text().splitlines()
    assert f"openlog likes {syslog.LOG_LOCAL3}" in lines
    assert f'syslog {syslog.LOG_WARNING} Script: "100%s"' in lines
    assert "mark 42" in lines
