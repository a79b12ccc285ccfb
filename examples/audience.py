"""An audience from tags: check one user, select all, list them, and count their clicks."""

from local import connect

USERS = 10_000
CYCLIST, URBAN, OPTED_OUT, CLICKED = (f"example:tag:{name}" for name in ("cyclist", "urban", "opted-out", "clicked"))
AUDIENCE = ("BITQUERY", "k1 and k2 and not k3", 3, CYCLIST, URBAN, OPTED_OUT)


def main() -> None:
    client = connect()
    with client.pipeline(transaction=False) as pipe:
        for tag, step in ((CYCLIST, 3), (URBAN, 5), (OPTED_OUT, 4), (CLICKED, 7)):
            pipe.delete(tag)
            for user in range(0, USERS, step):
                pipe.setbit(tag, user, 1)
        pipe.execute()

    for user in (45, 60):
        cyclist, urban, opted_out = (client.getbit(tag, user) for tag in (CYCLIST, URBAN, OPTED_OUT))
        print(f"User {user} sees the campaign:", bool(cyclist and urban and not opted_out))

    members, cursor = [], None
    while cursor != b"0":
        cursor, offsets = client.execute_command(*AUDIENCE, "SCAN", cursor or 0, 200)
        members += offsets
    print(f"The audience has {len(members)} users, starting with", *members[:4])
    print("Of those,", *client.execute_command(*AUDIENCE, "BY", 1, CLICKED), "clicked")


if __name__ == "__main__":
    main()
