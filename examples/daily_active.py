"""A bitmap a day for 100 million ids: daily counts, and who came on all of 30 days."""

import random

from local import connect

USERS = 100_000_000
DAYS = [f"example:dau:{day}" for day in range(1, 31)]


def main() -> None:
    client, rng = connect(), random.Random(1)
    client.delete(*DAYS)
    regulars = rng.sample(range(USERS), 500)
    for day in DAYS:
        with client.pipeline(transaction=False) as pipe:
            for user in regulars + rng.sample(range(USERS), rng.randrange(1000, 3000)):
                pipe.setbit(day, user, 1)
            pipe.execute()
    print("Active in the first week:", *(client.bitcount(day) for day in DAYS[:7]))
    print("Came at least once:", client.execute_command("BITOPCOUNT", "OR", *DAYS))
    print("Came on all 30 days:", client.execute_command("BITOPCOUNT", "AND", *DAYS))
    flat, stored = sum(map(client.strlen, DAYS)), sum(map(client.memory_usage, DAYS))
    print(f"The days are {flat / 1e6:.0f} MB of bitmap, stored in {stored / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
