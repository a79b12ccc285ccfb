"""Bitmaps for users whose ids are UUIDs. BITID gives each a small offset, with no collisions."""

import random
import uuid

from local import connect

IDS, MONDAY, TUESDAY, BOTH = (f"example:uuid:{name}" for name in ("ids", "monday", "tuesday", "both"))


def main() -> None:
    client, rng = connect(), random.Random(1)
    users = [str(uuid.UUID(int=rng.getrandbits(128), version=4)) for _ in range(1000)]
    client.delete(IDS, MONDAY, TUESDAY)
    for day, visitors in ((MONDAY, users[:600]), (TUESDAY, users[597:])):
        with client.pipeline(transaction=False) as pipe:
            for offset in client.execute_command("BITID", IDS, *visitors):
                pipe.setbit(day, offset, 1)
            pipe.execute()
    print(f"{client.zcard(IDS)} users; a day's bitmap is at most {client.strlen(TUESDAY)} bytes")
    client.bitop("AND", BOTH, MONDAY, TUESDAY)
    _, regulars = client.execute_command("BITSCAN", BOTH, 0, "MAP", IDS)
    for user in regulars:
        print(f"Came on both days: {user.decode()} (offset {client.zscore(IDS, user):.0f})")


if __name__ == "__main__":
    main()
