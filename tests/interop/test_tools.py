"""redis-cli, redis-benchmark, the Prometheus exporter, and TLS."""

import os
import pty
import re
import select
import subprocess
import termios
import urllib.request
from contextlib import contextmanager, suppress

import pytest
from servers import run, running, wait_for_offset
from wire import encode, free_port, peer, wait_until


def cli(port, *words):
    return [str(word) for word in (peer("redis") / "redis-cli", "-p", port, *words)]


@contextmanager
def terminal(command):
    """Yields a function that types some text and waits for other text to appear."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 200))

    def exchange(typed, expected):
        os.write(ours, typed)
        screen = b""
        while expected not in screen:
            assert select.select([ours], [], [], 20)[0], screen
            screen += os.read(ours, 65536)

    environment = {**os.environ, "TERM": "xterm", "REDISCLI_HISTFILE": os.devnull}
    with running(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        yield exchange


def test_redis_cli_modes(server):
    commands = b"".join(encode("ZADD", "likes", user, user) + encode("SET", f"k:{user}", 1) for user in range(500))
    assert "errors: 0, replies: 1000" in run(*cli(server.port, "--pipe"), input=commands.decode())
    assert len(run(*cli(server.port, "--scan", "--pattern", "k:*")).split()) == 500
    assert '"likes" has 500 members' in run(*cli(server.port, "--bigkeys"))
    assert 'zset found "likes" has' in " ".join(run(*cli(server.port, "--memkeys")).split())
    assert '"likes"' in run(*cli(server.port, "--keystats"))
    server.client.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    server.client.call("SET", "new", 1)
    assert "hot key found" in run(*cli(server.port, "--hotkeys"))
    with terminal(cli(server.port, "--stat")) as exchange:
        exchange(b"", b"502 ")


def test_redis_cli_shows_hints(server):
    with terminal(cli(server.port)) as exchange:
        exchange(b"", b"> ")
        exchange(b"zadd ", b"key [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]")
        exchange(b"\x15bitscan ", b"key cursor [COUNT count]")


def test_the_lua_debugger_never_writes(server, tmp_path):
    (tmp_path / "script.lua").write_text("return redis.call('SET', 'k', 1)")
    subprocess.run(cli(server.port, "--ldb", "--eval", tmp_path / "script.lua"), input=b"c\n", capture_output=True)
    assert server.client.info()["total_commands_processed"] != "0"
    assert server.client.call("DBSIZE") == b":0\r\n"


def test_redis_benchmark(server):
    tests = "set,get,incr,zadd,zpopmin,mset,lpush,rpop,sadd,spop,hset"
    output = run(peer("redis") / "redis-benchmark", "-p", server.port, "-t", tests, "-q", "-n", 5000)
    assert output.count("requests per second") == 11
    assert server.client.info()["total_error_replies"] == "0"


def test_the_prometheus_exporter(server):
    server.client.call("SET", "k", "v")
    address, page = f"127.0.0.1:{free_port()}", []

    def scrapes():
        with suppress(OSError):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page.extend(direct.open(f"http://{address}/metrics").read().decode().splitlines())
        return page

    with running(
        ["prometheus-redis-exporter", "-redis.addr", f"127.0.0.1:{server.port}", "-web.listen-address", address]
    ):
        wait_until(scrapes)
    for line in ("redis_up 1", 'redis_exporter_last_scrape_error{err=""} 0', 'redis_db_keys{db="db0"} 1'):
        assert line in page
    assert 'redis_commands_total{cmd="set"} 1' in page


@pytest.fixture
def certificates(tmp_path):
    """`ca` has signed `node`. `stranger` has signed itself."""
    for name in ("ca", "stranger", "node"):
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"] * (name == "node")
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *files, *signed, cwd=tmp_path)
    return lambda name, flags: [
        word
        for flag, file in zip(flags, (f"{name}.crt", f"{name}.key", "ca.crt"), strict=True)
        for word in (flag, tmp_path / file)
    ]


SERVER_FLAGS = ("--tls-cert-file", "--tls-key-file", "--tls-ca-cert-file")


def test_tls_admits_only_certificates_from_the_authority(start, certificates):
    port = free_port()
    start("tallybit", "--tls-port", port, *certificates("node", SERVER_FLAGS))
    for name, is_trusted in (("node", True), ("ca", True), ("stranger", False)):
        command = cli(port, "--tls", *certificates(name, ("--cert", "--key", "--cacert")), "PING")
        assert (subprocess.run(command, capture_output=True).stdout == b"PONG\n") == is_trusted


def test_a_long_string_arrives_whole_under_tls(start, certificates):
    port = free_port()
    start("tallybit", "--tls-port", port, *certificates("node", SERVER_FLAGS))
    options = ["--tls", *certificates("node", ("--cert", "--key", "--cacert"))]
    value = b"0123456789" * 200_000
    subprocess.run(cli(port, *options, "-x", "SET", "long"), input=value, check=True)
    assert subprocess.run(cli(port, *options, "GET", "long"), capture_output=True).stdout == value + b"\n"


def test_a_certificate_names_its_user_and_only_allowed_ciphers_connect(start, certificates):
    port = free_port()
    flags = ["--tls-auth-clients-user", "CN", "--tls-ciphersuites", "TLS_AES_128_GCM_SHA256", "--user", "node on +@all"]
    start("tallybit", "--tls-port", port, *flags, *certificates("node", SERVER_FLAGS))
    for name, suite, user in [
        ("node", "TLS_AES_128_GCM_SHA256", b"node\n"),
        ("ca", "TLS_AES_128_GCM_SHA256", b"default\n"),
        ("node", "TLS_AES_256_GCM_SHA384", b""),
    ]:
        options = ["--tls", "--tls-ciphersuites", suite, *certificates(name, ("--cert", "--key", "--cacert"))]
        assert subprocess.run(cli(port, *options, "ACL", "WHOAMI"), capture_output=True).stdout == user


@pytest.mark.parametrize(
    ("version", "offered", "used"),
    [
        ("-tls1_3", "P-384:X25519", "X25519"),
        ("-tls1_3", "P-384:P-256", "prime256v1"),
        ("-tls1_3", "P-384", "secp384r1"),
        ("-tls1_2", "P-384:P-256", "prime256v1"),
        ("-tls1_2", "P-384", "secp384r1"),
    ],
)
def test_the_slow_curve_is_only_for_clients_without_another(start, certificates, version, offered, used):
    port = free_port()
    start("tallybit", "--tls-port", port, "--tls-auth-clients", "no", *certificates("node", SERVER_FLAGS))
    command = ["openssl", "s_client", "-connect", f"127.0.0.1:{port}", version, "-groups", offered, "-ign_eof"]
    report = subprocess.run(command, input="QUIT\r\n", capture_output=True, text=True, timeout=30).stdout
    assert re.search(f"Temp Key: (ECDH, )?{used}", report)
    assert "+OK" in report


def test_certificates_are_replaced_without_a_restart(start, certificates, tmp_path):
    port = free_port()
    server = start("tallybit", "--tls-port", port, "--tls-auth-clients", "no", *certificates("stranger", SERVER_FLAGS))

    def is_trusted():
        command = cli(port, "--tls", "--cacert", tmp_path / "ca.crt", "PING")
        return subprocess.run(command, capture_output=True).stdout == b"PONG\n"

    change = ["CONFIG", "SET", "tls-cert-file", str(tmp_path / "node.crt")]
    assert b"not the certificate's key" in server.client.call(*change)
    assert not is_trusted()
    assert server.client.call(*change, "tls-key-file", str(tmp_path / "node.key")) == b"+OK\r\n"
    assert is_trusted()


@pytest.mark.parametrize("kinds", [("redis", "tallybit"), ("tallybit", "redis"), ("tallybit", "tallybit")])
def test_replication_over_tls(start, certificates, kinds):
    port, flags = free_port(), certificates("node", SERVER_FLAGS)
    primary = start(kinds[0], "--tls-port", port, "--repl-diskless-sync-delay", 0, *flags)
    replica = start(kinds[1], "--tls-replication", "yes", "--replicaof", "127.0.0.1", port, *flags)
    primary.client.call("SET", "k", os.urandom(3_000_000))
    wait_for_offset(primary, replica)
    assert replica.client.call("GET", "k") == primary.client.call("GET", "k")


def test_an_expired_authority_admits_nobody(start, certificates, tmp_path):
    old = ["-in", "ca.crt", "-key", "ca.key", "-days", -1, "-out", "ca.crt"]
    run("openssl", "x509", *old, cwd=tmp_path)
    port = free_port()
    start("tallybit", "--tls-port", port, *certificates("node", SERVER_FLAGS))
    for name in ("ca", "node"):
        command = cli(port, "--tls", "--insecure", *certificates(name, ("--cert", "--key", "--cacert")), "PING")
        assert subprocess.run(command, capture_output=True).stdout != b"PONG\n"


def test_a_replica_refuses_an_unknown_certificate(start, certificates):
    port = free_port()
    start("tallybit", "--tls-port", port, *certificates("stranger", SERVER_FLAGS))
    flags = certificates("node", SERVER_FLAGS)
    replica = start("tallybit", "--tls-replication", "yes", "--replicaof", "127.0.0.1", port, *flags)
    wait_until(lambda: "certificate" in replica.client.info().get("master_link_error", ""))
