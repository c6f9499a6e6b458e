"""Small made-up captures for the engine's tests."""

import numpy as np
import pandas as pd

CATEGORIES = {"high": "value", "low": "value", "scan": "recon"}


def plant(seed=0, polls=1500, attacks=6, links=1):
    """A master polls a level and writes a setpoint. Attacks forge the level or add foreign requests."""
    rng = np.random.default_rng(seed)
    rows, level, setpoint = [], 200, 10.0
    starts = {int(poll): str(rng.choice(list(CATEGORIES))) for poll in rng.integers(0, polls, attacks)}
    attack, left = None, 0
    for poll in range(polls):
        if poll in starts:
            attack, left = starts[poll], int(rng.integers(2, 15))
        attack, left = (attack if left else None), max(left - 1, 0)
        level = int(np.clip(level + rng.integers(-30, 31), 100, 300))
        setpoint = float(rng.integers(5, 15)) if rng.random() < 0.03 else setpoint
        reading = {"high": 90 + rng.random(), "low": -rng.random()}.get(attack, level / 8)
        time = 1_600_000_000 + 4 * poll + round(rng.random() / 4, 3)
        rows.append({"time": time, "function": 3, "reply": 0})
        rows.append({"time": time + 0.1, "function": 3, "reply": 1, "level": reading})
        if attack in ("high", "low"):
            rows[-1]["attack"] = attack
        if attack == "scan":
            rows.append({"time": time + 1, "function": 43, "reply": 0, "attack": attack})
        rows.append({"time": time + 2, "function": 16, "reply": 0, "setpoint": setpoint})
        rows.append({"time": time + 2.1, "function": 16, "reply": 1})
    frame = pd.DataFrame(rows, columns=["time", "function", "reply", "level", "setpoint", "attack"])
    return frame.assign(category=frame["attack"].map(CATEGORIES))


def flows(seed=0, count=3000):
    """Unsorted flows whose bytes follow their packets, but for two bursts in the second half."""
    rng = np.random.default_rng(seed)
    packets = rng.integers(1, 200, count)
    frame = pd.DataFrame(
        {
            "time": 1_600_000_000 + rng.uniform(0, 36_000, count).round(3),
            "duration": rng.exponential(20, count).round(3),
            "packets": packets,
            "bytes": packets * rng.integers(400, 600, count),
            "attack": "benign",
        }
    )
    for name, start, size in (("tiny", 22_000, 40), ("huge", 30_000, 9000)):
        own = (frame["time"] - 1_600_000_000).between(start, start + 300)
        frame.loc[own, ["attack", "bytes"]] = name, 0
        frame.loc[own, "bytes"] = frame.loc[own, "packets"] * size
    return frame


def scored_table(seed, count=300):
    """Random times, scores and attacks, with ties and gaps."""
    rng = np.random.default_rng(seed)
    waits = rng.choice(
        [0, 1, 5, 20, 30, 31, 60, 700], count, p=[0.1, 0.3, 0.25, 0.15, 0.05, 0.05, 0.08, 0.02]
    )
    attack = rng.choice(["", "A", "B"], count, p=[0.8, 0.12, 0.08])
    return pd.DataFrame({"time": waits.cumsum(), "score": rng.integers(0, 20, count) / 20, "attack": attack})


class Mean:
    """An online detector: the distance from the running mean of all fields' sums."""

    def __init__(self):
        self.total = self.count = 0

    def score_one(self, x):
        return abs(sum(x.values()) - self.total / max(self.count, 1))

    def learn_one(self, x):
        self.total += sum(x.values())
        self.count += 1
