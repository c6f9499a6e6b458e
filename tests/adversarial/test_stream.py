import numpy as np
import pytest

import firstalarm
from support.flows import timed_flows


class ShortIsOdd:
    def __init__(self):
        self.lessons = 0

    def score_one(self, x):
        return -np.log(x["Flow Duration"])

    def learn_one(self, x):
        self.lessons += 1


class HighSetpoint:
    def score_one(self, x):
        return x.get("setpoint", 0)


@pytest.fixture(scope="module")
def capture():
    return firstalarm.read(timed_flows(500))


def replay(capture, **options):
    return firstalarm.run(capture, ShortIsOdd, train="0.5", threshold=-11.5, episode_gap="1m", **options)


def test_stretched_flows_pass_and_arrive_later_and_benign_ones_are_untouched(capture):
    plain, evaded = replay(capture), replay(capture, evade=True, queries=[3, 20])
    before, after = (result.scores.set_index("record").sort_index() for result in (plain, evaded))
    benign, changed = before.attack.isna(), before.score != after.score
    assert before[benign].equals(after[benign]) and evaded.scores.time.is_monotonic_increasing
    assert (
        changed.sum() > 10 and (after.time > before.time)[changed].all() and not after.flagged[changed].any()
    )
    recalls = [row["recall"] for row in evaded.results["evasion"]["budgets"]]
    assert recalls[0] == plain.results["recall"] > recalls[1] >= recalls[2] == evaded.results["recall"]
    assert "20" in str(evaded) and "evasion" in (evaded.folder / "report.html").read_text().lower()


def test_probes_teach_nothing_and_chunks_change_nothing(capture):
    plain, whole = replay(capture), replay(capture, evade=True, queries=8)
    assert whole.detectors["flow"].model.lessons == plain.detectors["flow"].model.lessons
    assert whole.scores.equals(replay(capture, evade=True, queries=8, chunk_size=7).scores)


def test_a_tampered_value_is_pushed_as_far_as_it_passes():
    plant = firstalarm.simulate(hours=1, attack="none", seed=3)
    options = {"inject": "1:3", "threshold": 22, "seed": 1}
    plain = firstalarm.run(plant, HighSetpoint, **options).scores
    evaded = firstalarm.run(plant, HighSetpoint, evade=True, queries=30, **options).scores
    caught = plain.flagged & plain.attack.notna()
    assert caught.sum() > 10 and 21.5 < evaded.score[caught].median() <= evaded.score.max() <= 22
    assert evaded.score[~caught].equals(plain.score[~caught])
