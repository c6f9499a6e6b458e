"""A made-up capture whose right answers are known, and cells for the grid runner."""

import os
import time
from pathlib import Path

import numpy as np

EPISODE = 10
# Twin shows in the same field as Loud, so each teaches the other. Nothing else teaches Apart.
SIGNS = {"Loud": ("x", 9.0), "Twin": ("x", 8.0), "Apart": ("y", 9.0)}


def made_up(rounds=12, seed=0):
    """A packet a second. In each round of 300, each attack has one episode."""
    import pandas as pd  # Workers import this module, and need no pandas.

    size, rng = rounds * 300, np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "time": pd.Timestamp("2024-05-01") + pd.to_timedelta(np.arange(size), "s"),
            "x": rng.integers(3, size=size).astype(float),
            "y": rng.integers(3, size=size).astype(float),
            "label": "benign",
        }
    )
    for number, (attack, (field, value)) in enumerate(SIGNS.items()):
        rows = (np.arange(size) % 300 - 45 - 100 * number) // EPISODE == 0
        frame.loc[rows, [field, "label"]] = value, attack
    return frame


def times_shared(number, shared):
    return {"product": number * shared, "process": os.getpid()}


def fails(shared):
    raise ValueError("planted")


def crashes(shared):
    os._exit(3)


def logged(log, number, shared):
    """Writes down each start. Cell 2 waits for as long as the file `hold` stands beside the log."""
    with Path(log).open("a") as file:
        file.write(f"{number} {os.getpid()}\n")
    while number == 2 and Path(log).with_name("hold").exists():
        time.sleep(0.02)
    return number * number


def started(log):
    """The cells that began, each with its process."""
    lines = log.read_text().splitlines() if log.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
