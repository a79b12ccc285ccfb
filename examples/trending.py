"""Trending posts over 24 hours, friends who liked a post, and paging through tied scores."""

import random

from local import connect

HOURS = [f"example:likes:hour:{hour}" for hour in range(24)]
FRIENDS, LIKED = "example:friends:7", "example:post:1:liked"


def main() -> None:
    client, rng = connect(), random.Random(1)
    client.delete(*HOURS, FRIENDS, LIKED)
    for hour, key in enumerate(HOURS):
        client.zadd(key, {f"post:{post}": rng.randrange(10) for post in range(500)} | {f"post:{hour}": 1000})
    client.sadd(FRIENDS, *range(0, 100, 7))
    client.zadd(LIKED, {user: 1_700_000_000 + user // 30 for user in range(100)})

    # A like counts half as much for every three hours of its age.
    weights = [0.5 ** (age / 3) for age in reversed(range(24))]
    total, best = client.execute_command("ZTOP", "UNION", 3, len(HOURS), *HOURS, "WEIGHTS", *weights)
    print(f"Trending, of {total} posts:", *(post.decode() for post in best))

    total, latest = client.execute_command("ZTOP", "INTER", 1, 2, FRIENDS, LIKED)
    print(f"User {latest[0].decode()} and {total - 1} other friends liked this")

    # Thirty likes share each second, so a page goes on from the last score and the last member.
    seen, last = 0, ["+inf", ""]
    while page := client.execute_command("ZAFTER", LIKED, *last, 8, "REV", "WITHSCORES"):
        # RESP3 gives pairs, and RESP2 a flat list.
        words = [word for pair in page for word in pair] if isinstance(page[0], list) else page
        seen += len(words) // 2
        last = [words[-1], words[-2]]
    print(f"Paging found {seen} of {client.zcard(LIKED)} likes")


if __name__ == "__main__":
    main()
