"""A retention table by weekly cohort, with no temporary keys."""

import random

from local import connect

WEEKS = 5
COHORT = 2000


def main() -> None:
    client, rng = connect(), random.Random(1)
    joined, active = ([f"example:{kind}:{week}" for week in range(WEEKS)] for kind in ("joined", "active"))
    client.delete(*joined, *active)
    with client.pipeline(transaction=False) as pipe:
        for user in range(WEEKS * COHORT):
            week = user // COHORT
            pipe.setbit(joined[week], user, 1)
            for later in range(week, WEEKS):
                pipe.setbit(active[later], user, int(rng.random() < 0.6 ** (later - week)))
        pipe.execute()
    print("Cohort  Users" + "".join(f"  Week {age}" for age in range(WEEKS)))
    for week, cohort in enumerate(joined):
        size, *counts = client.execute_command(
            "BITQUERY", "k1", 1, cohort, "BY", WEEKS - week + 1, cohort, *active[week:]
        )
        print(f"{week:6}{size:7}" + "".join(f"{count / size:8.0%}" for count in counts))
    print("Users by their number of active weeks:", *client.execute_command("BITHIST", "COUNT", WEEKS, *active)[1:])


if __name__ == "__main__":
    main()
