"""A raw RESP client and a throw-away server process, for the benchmarks and the interop tests."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

Arg = bytes | str | int | float


def encode(*args: Arg) -> bytes:
    parts = [a if isinstance(a, bytes) else str(a).encode() for a in args]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%b\r\n" % (len(p), p) for p in parts)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(holds: Callable[[], object], seconds: float = 30) -> None:
    stop = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > stop:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.002)


class Client:
    """Replies come back as the bytes on the wire, so two servers compare exactly."""

    def __init__(self, port: int) -> None:
        self.sock = socket.create_connection(("127.0.0.1", port), timeout=120)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.sock.makefile("rb")

    def read(self) -> bytes:
        line = self.reader.readline()
        if not line:
            raise ConnectionError("the server closed the connection")
        kind = line[:1]
        if kind in b"$=!" and int(line[1:]) >= 0:
            return line + self.reader.read(int(line[1:]) + 2)
        if kind in b"*~>%":
            count = int(line[1:]) * (2 if kind == b"%" else 1)
            return line + b"".join(self.read() for _ in range(count))
        return line

    def call(self, *args: Arg) -> bytes:
        self.sock.sendall(encode(*args))
        return self.read()

    def load(self, commands: Iterable[bytes]) -> None:
        """Run encoded commands in pipelines; an error reply is fatal."""
        pending = list(commands)
        for start in range(0, len(pending), 1000):
            batch = pending[start : start + 1000]
            self.sock.sendall(b"".join(batch))
            for _ in batch:
                if (reply := self.read()).startswith(b"-"):
                    raise RuntimeError(reply.decode(errors="replace").strip())

    def info(self) -> dict[str, str]:
        lines = self.call("INFO").decode().splitlines()[1:]
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def close(self) -> None:
        self.reader.close()
        self.sock.close()


class Server:
    """A server on a free loopback port with a data directory of its own."""

    def __init__(self, binary: str | Path, *flags: Arg, cpu: int | None = None, start: bool = True) -> None:
        self.port = free_port()
        self._dir = tempfile.TemporaryDirectory()
        self.dir = Path(self._dir.name)
        self.log = self.dir / "server.log"
        pin = [] if cpu is None else ["taskset", "-c", str(cpu)]
        place = ["--port", str(self.port), "--bind", "127.0.0.1", "--dir", str(self.dir)]
        self.command = [*pin, str(Path(binary).resolve()), *place, "--save", "", *map(str, flags)]
        self.process: subprocess.Popen[bytes] | None = None
        if start:
            self.start()

    def start(self) -> None:
        """Start the process, and wait until it has loaded its data."""
        with self.log.open("ab") as log:
            process = self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

        def connects() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"the server exited:\n{self.log.read_text()}")
            try:
                self.client = Client(self.port)
            except ConnectionRefusedError:
                return False
            return True

        wait_until(connects)
        wait_until(lambda: not self.client.call("PING").startswith(b"-LOADING"), 600)

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    def cpu_seconds(self) -> float:
        """User and kernel time of all its threads (the clock of clock_getcpuclockid)."""
        return time.clock_gettime((~self.pid << 3) | 2)

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def peak_bytes(self) -> int:
        """The most resident memory that it has had."""
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

    def proportional_bytes(self) -> int:
        """The memory of the process and its children, with shared pages counted once."""
        total = 0
        for pid in [str(self.pid), *Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()]:
            with contextlib.suppress(OSError):  # a child may end at any moment
                total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024
        return total

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def close(self) -> None:
        self.kill()
        self._dir.cleanup()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@functools.cache
def peer(name: str) -> Path:
    """The bin folder of `redis`, `valkey` or `redis62`, installed on first use by `peers`."""
    script = Path(__file__).with_name("peers")
    return Path(subprocess.check_output([script, name], text=True).strip())
