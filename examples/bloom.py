"""A Bloom filter in a bitmap, with its false-positive rate measured."""

import hashlib
import math
from collections.abc import Iterable

from local import connect

KEY = "example:bloom"
ITEMS = 10_000
TARGET_RATE = 0.01
BITS = math.ceil(-ITEMS * math.log(TARGET_RATE) / math.log(2) ** 2)
HASHES = round(BITS / ITEMS * math.log(2))


def offsets(item: str) -> list[int]:
    digest = hashlib.sha256(item.encode()).digest()
    first, step = int.from_bytes(digest[:8], "big"), int.from_bytes(digest[8:16], "big")
    return [(first + index * step) % BITS for index in range(HASHES)]


def main() -> None:
    client = connect()

    def visit(items: Iterable[str], add: bool) -> list[bool]:
        """Whether each item seemed to be there. One BITFIELD handles all of an item's bits."""
        with client.pipeline(transaction=False) as pipe:
            for item in items:
                fields = [("SET", "u1", at, 1) if add else ("GET", "u1", at) for at in offsets(item)]
                pipe.execute_command("BITFIELD", KEY, *(word for field in fields for word in field))
            return [all(bits) for bits in pipe.execute()]

    client.delete(KEY)
    known = [f"seen-{number}" for number in range(ITEMS)]
    visit(known, add=True)
    print(f"{ITEMS} items in {client.strlen(KEY)} bytes, with {HASHES} hashes")
    print("False negatives:", visit(known, add=False).count(False))
    strangers = visit((f"new-{number}" for number in range(2 * ITEMS)), add=False)
    print(f"False positives: {sum(strangers) / len(strangers):.2%} (designed for {TARGET_RATE:.0%})")


if __name__ == "__main__":
    main()
