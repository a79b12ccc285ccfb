"""The online status of a billion users in one bitmap."""

from local import connect

USERS = 1_000_000_000
KEY = "example:online"


def main() -> None:
    client = connect()

    def report(moment: str) -> None:
        print(f"{moment}: {client.bitcount(KEY):,} online, in {client.memory_usage(KEY) / 1e6:.2f} MB")

    client.delete(KEY)
    for user in (7, 123_456_789, USERS - 1):
        client.setbit(KEY, user, 1)
    report("At night")
    print("User 123456789 is online:", bool(client.getbit(KEY, 123_456_789)))
    client.bitop("NOT", KEY, KEY)
    report("With everybody else instead")
    print("The first user who is offline:", client.bitpos(KEY, 0))


if __name__ == "__main__":
    main()
