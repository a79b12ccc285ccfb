"""Every program in `examples/`. The Sentinel one and the report have tests of their own."""

import os
import re
import sys
import zlib

import pytest
from servers import ROOT, connect, run

EXPECTED = {
    "likes.php": r"""Timeline: Third time lucky / Second thoughts / Hello
Comments: Agreed / Nice
A second like counts: no
Likes: 99
User 7 has liked: yes; user 99: no
Page 1: 100 98 97 96 95
Page 2: 94 93 92 91 90
Cancelled 40 likes; 59 are left""",
    "daily_active.py": r"all 30 days: 500\nThe days are 375 MB of bitmap, stored in [01]\.\d MB",
    "online.py": r"3 online, in 0\.\d+ MB\n.*True\n.*999,999,997 online, in 0\.\d+ MB\n.*offline: 7",
    "retention.py": r" 0 +2000 +100% +(59|60|61)% +3[4-8]% +2[0-3]% +1[1-5]%",
    "audience.py": r"45 .*True\n.*60 .*False\n.* 500 users, starting with 15 30 45 75\nOf those, 72 clicked",
    "bloom.py": r"False negatives: 0\nFalse positives: (0\.[89]|1\.[01])\d%",
    "canvas.py": r"Painted 145403 pixels, fetched the canvas as 500000 bytes",
    "duplicates.py": r"^3 of 20008 ids .*\n.* span 250 MB and take 0\.\d MB",
    "trending.py": r"500 posts: post:23 post:22 post:21\nUser 98 and 14 other friends.*\nPaging found 100 of 100",
    "uuid_users.py": r"^1000 users.* 125 bytes\n.*offset 597.\n.*offset 598.\n.*offset 599.",
}


@pytest.mark.parametrize("name", EXPECTED)
def test_an_example_prints_its_answer_every_time(server, tmp_path, name):
    command = ["php" if name.endswith(".php") else sys.executable, ROOT / "examples" / name]
    outputs = [run(*command, cwd=tmp_path, env={**os.environ, "REDIS_PORT": str(server.port)}) for _ in range(2)]
    assert re.search(EXPECTED[name], outputs[0]), outputs[0]
    assert outputs[0] == outputs[1]
    if name == "canvas.py":
        rows = zlib.decompressobj().decompress((tmp_path / "canvas.png").read_bytes().split(b"IDAT", 1)[1])
        assert b"".join(rows[at + 1 : at + 501] for at in range(0, len(rows), 501)) == connect(server).get(
            "example:canvas"
        )


def test_clients_shard_over_three_servers(start):
    servers = [start("tallybit") for _ in range(3)]
    output = run("php", ROOT / "examples/sharding.php", *(f"127.0.0.1:{server.port}" for server in servers))
    assert output == "RedisArray: 167 users came on both days\nPredis: 167 users came on both days\n"
    sizes = [connect(server).dbsize() for server in servers]
    assert sum(sizes) == 60 and max(sizes) < 60
