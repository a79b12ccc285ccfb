"""Finding repeated ids in a stream, with a two-bit counter for each possible id."""

import random

from local import connect

KEY = "example:seen"
IDS = 1_000_000_000


def main() -> None:
    client, rng = connect(), random.Random(1)
    stream = rng.sample(range(IDS), 20_000)
    stream += [*stream[:3], *[stream[0]] * 5]
    rng.shuffle(stream)
    client.delete(KEY)
    with client.pipeline(transaction=False) as pipe:
        for number in stream:
            # The counter stops at 3, so each repeated id reads 2 exactly once.
            pipe.bitfield(KEY, default_overflow="SAT").incrby("u2", f"#{number}", 1).execute()
        repeated = [number for number, [count] in zip(stream, pipe.execute(), strict=True) if count == 2]
    print(f"{len(repeated)} of {len(stream)} ids came more than once:", *sorted(repeated))
    print(f"The counters span {client.strlen(KEY) / 1e6:.0f} MB and take {client.memory_usage(KEY) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
