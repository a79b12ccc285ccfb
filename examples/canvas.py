"""A shared 1000 x 1000 canvas of 4-bit pixels, saved as canvas.png."""

import colorsys
import math
import struct
import zlib
from pathlib import Path

from local import connect

KEY = "example:canvas"
SIDE = 1000


def png(pixels: bytes) -> bytes:
    """PNG packs 4-bit pixels exactly as BITFIELD does, so each row goes in as it is."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    colours = [(1.0, 1.0, 1.0), *(colorsys.hsv_to_rgb(hue / 15, 0.8, 0.9) for hue in range(15))]
    rows = b"".join(b"\0" + pixels[start : start + SIDE // 2] for start in range(0, len(pixels), SIDE // 2))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        [
            chunk(b"IHDR", struct.pack(">IIBBBBB", SIDE, SIDE, 4, 3, 0, 0, 0)),
            chunk(b"PLTE", bytes(round(255 * part) for colour in colours for part in colour)),
            chunk(b"IDAT", zlib.compress(rows)),
            chunk(b"IEND", b""),
        ]
    )


def main() -> None:
    client = connect()
    client.delete(KEY)
    client.setbit(KEY, SIDE * SIDE * 4 - 1, 0)
    with client.pipeline(transaction=False) as pipe:
        for seed in range(1, 1500):
            radius, angle = 12.4 * math.sqrt(seed), seed * math.pi * (3 - math.sqrt(5))
            x, y = (round(SIDE / 2 + radius * part(angle)) for part in (math.cos, math.sin))
            dot = pipe.bitfield(KEY)
            for dx, dy in ((dx, dy) for dx in range(-5, 6) for dy in range(-5, 6) if math.hypot(dx, dy) < 5.5):
                dot.set("u4", f"#{(y + dy) * SIDE + x + dx}", 1 + seed // 100)
            dot.execute()
        painted = sum(map(len, pipe.execute()))
    pixels = client.get(KEY)
    Path("canvas.png").write_bytes(png(pixels))
    print(f"Painted {painted} pixels, fetched the canvas as {len(pixels)} bytes, and saved canvas.png")


if __name__ == "__main__":
    main()
