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
        size = client.bitcount(cohort)
        counts = [client.execute_command("BITOPCOUNT", "AND", cohort, key) for key in active[week:]]
        print(f"{week:6}{size:7}" + "".join(f"{count / size:8.0%}" for count in counts))
    client.execute_command("BITATLEAST", "example:loyal", 4, *active)
    print("Active in at least 4 weeks:", client.bitcount("example:loyal"))


if __name__ == "__main__":
    main()
