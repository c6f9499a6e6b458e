"""The simulator, a paced replay and the live plant."""

from collections.abc import Iterator

import numpy as np
from harness import Figure, best_seconds, command, scratch, within

import firstalarm

RATE, SECONDS = 10_000, 60


def paced() -> Iterator[Figure]:
    capture = firstalarm.simulate(hours=24 + RATE * SECONDS / 4000, seed=1)
    options = {"train": "24h", "hold_out": "all"}
    plain = firstalarm.run(capture, **options).scores
    speed = RATE * (plain.time.iloc[-1] - plain.time.iloc[0]).total_seconds() / len(plain)
    result = firstalarm.run(capture, speed=speed, **options)
    pacing = result.run["compute"]["pacing"]
    assert np.array_equal(result.scores.score, plain.score)
    what = f"Paced at {RATE:,} events/s for {pacing['wall_s']:.0f} s, same scores: lag, 99th percentile"
    yield within(what, 1000 * pacing["lag_p99_s"], 5, "ms")
    yield within("The lag of its last event", 1000 * pacing["lag_last_s"], 5, "ms")


def measure() -> Iterator[Figure]:
    yield within("A simulated day", best_seconds(firstalarm.simulate), 2)
    with scratch() as folder:
        yield within(
            "The same as a command, to Parquet", command("simulate", "--out", folder / "a.parquet")[0], 2
        )
    yield from paced()
    pacing = firstalarm.live(duration="40s").run["compute"]["pacing"]
    yield within(
        "Live in real time, from wire to verdict with `profile`: median",
        1000 * pacing["lag_median_s"],
        1,
        "ms",
    )
