import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import firstalarm
from firstalarm import Detector, InputError
from firstalarm.cli import main
from firstalarm.studies.grid import read_study
from support import FLOWS, GAS, real
from support.unseen import EPISODE, made_up

TREE = DecisionTreeClassifier(random_state=0)
USERS_FILE = """
class Mine:
    def score_one(self, x):
        return x[{field!r}]
"""


def study(capture, detector=TREE, **options):
    return firstalarm.study_unseen(capture, detector, **{"jobs": 1, "folds": 3} | options)


@pytest.fixture(scope="module")
def whole():
    return study(made_up(), split="both")


@pytest.fixture
def csv(tmp_path):
    made_up().to_csv(tmp_path / "capture.csv", index=False)
    return tmp_path / "capture.csv"


def spy(supervised):
    """A detector that writes down, for each fit, the times of the events that it was shown."""
    fits = []

    class Spy(Detector):
        def fit(self, training):
            fits.append(record := {"fitted": [], "scored": []})
            self.record = record
            for events, _ in training:
                record["fitted"] += events.time.tolist()

        def observe(self, events):
            return events.time

        def score(self, rows):
            self.record["scored"] += rows.tolist()
            return np.zeros(len(rows))

    Spy.supervised = supervised
    return Spy, fits


@pytest.mark.parametrize("split", ["forward", "shuffled"])
def test_the_matrices_show_what_was_planted(whole, split):
    lines = whole.matrix.query("split == @split").fillna({"chosen": ""})
    recall = lines.pivot(index=["experiment", "chosen"], columns="measured", values="recall_mean")
    assert {row: figures.tolist() for row, figures in recall[["Apart", "Loud", "Twin"]].iterrows()} == {
        ("baseline", ""): [1, 1, 1],
        ("omit", "Apart"): [0, 1, 1],
        ("omit", "Loud"): [1, 1, 1],
        ("omit", "Twin"): [1, 1, 1],
        ("single", "Apart"): [1, 0, 0],
        ("single", "Loud"): [0, 1, 1],
        ("single", "Twin"): [0, 1, 1],
    }
    [headline] = [entry for entry in whole.results["headlines"] if entry["split"] == split]
    assert (headline["held_out_recall"], headline["seen_recall"]) == (pytest.approx(2 / 3), 1)
    assert headline["leaky"] == (split == "shuffled")
    lessons = whole.teaching.query("split == @split")
    assert set(zip(lessons.trained_on, lessons.detects, strict=True)) == {("Loud", "Twin"), ("Twin", "Loud")}


def test_latency_is_forward_only_and_keeps_misses(whole):
    attacks = whole.attacks.set_index(["split", "attack"])
    figures = ["held_out_episodes", "held_out_detected", "held_out_latency_median_s"]
    assert attacks.loc[("forward", "Loud"), figures].tolist() == [9, 9, 0]
    assert attacks.loc[("forward", "Apart"), figures[:2]].tolist() == [9, 0]
    assert attacks.loc["shuffled", figures].isna().all(axis=None)
    assert re.search(r"Apart .* 0 of 9 .* not reached", str(whole))


def test_the_files_hold_the_tables(whole):
    published = "experiment,classifier,level,chosen,measured,folds,recall_mean,recall_sd,precision_mean"
    for name in ("recall", "recall-shuffled"):
        assert (whole.folder / f"{name}.csv").read_text().splitlines()[0] == published
    for name in ("recall", "recall-shuffled", "matrix", "attacks", "trainings", "teaching"):
        stored = pd.read_csv(whole.folder / f"{name}.csv")
        pd.testing.assert_frame_equal(stored, whole.table(name), check_dtype=False)
    assert whole.recall.query("measured == '0'").recall_mean.tolist() == [1] * 7
    assert read_study(whole.folder) == whole.document


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("split", ["forward", "shuffled"])
def test_what_is_held_out_or_tested_is_never_trained_on(split, seed):
    frame, (detector, fits) = made_up(6, seed), spy(supervised=True)
    label = frame.label.set_axis(frame.time.dt.as_unit("ns").astype("int64"))
    study(frame, detector, split=split, hold_out="Twin", seed=seed, threshold=0.5)
    assert len(fits) == 3
    for fit in fits:
        assert set(label[fit["fitted"]]) == {"benign", "Loud", "Apart"}
        assert not set(fit["fitted"]) & set(fit["scored"])
        if split == "forward":
            assert max(fit["fitted"]) < min(fit["scored"])
        else:
            assert (label[fit["scored"]] == "Twin").sum() == 6 * EPISODE
    if split == "shuffled":
        tested = label[[time for fit in fits for time in fit["scored"]]]
        assert sorted(tested[tested != "Twin"].index) == label[label != "Twin"].index.tolist()


def test_a_benign_only_detector_is_fitted_once_per_fold_and_has_no_seen_figure():
    detector, fits = spy(supervised=False)
    result = study(made_up(6), detector, split="both", level="both")
    assert len(fits) == result.document["cells"]["finished"] == 2 * 3
    assert result.attacks.seen_recall.isna().all()
    assert result.attacks.held_out_recall.notna().all()


def test_rows_that_share_a_shuffled_cell_test_only_their_own_events():
    result = study(
        made_up(6), "column:x", split="shuffled", folds=2, threshold=1.5, experiment="baseline,omit"
    )
    precision = result.trainings.fillna({"chosen": ""}).set_index("chosen").precision_mean
    # Apart's events have x of 2 about as often as benign ones: only moving Loud's in raises precision much.
    assert precision[""] < precision["Apart"] < precision["Loud"]


def test_a_forward_fold_is_a_replay_with_the_same_boundary():
    frame = made_up()
    frame["x"] += np.random.default_rng(1).normal(0, 3, len(frame))
    options = {"train": "0.5", "hold_out": "Twin", "budget": "5%"}
    model = DecisionTreeClassifier(min_samples_leaf=10, random_state=0)
    replay, result = firstalarm.run(frame, model, **options), study(frame, model, folds=1, **options)
    ours, theirs = result.matrix.set_index("measured"), replay.attacks.set_index("attack")
    assert 0 < theirs.recall["Twin"] < 1
    assert ours.recall_mean.to_dict() == theirs.recall.to_dict()
    for name in ("episodes", "detected", "latency_median_s", "chance"):
        assert ours[name].to_dict() == pytest.approx(theirs[name].to_dict(), nan_ok=True)
    figures = result.trainings.loc[0, ["fpr_mean", "precision_mean", "false_alarms_per_hour"]].tolist()
    assert figures == [replay.results[name] for name in ("fpr", "precision", "false_alarms_per_hour")]


def test_late_labels_give_the_recall_before_the_first_label_apart():
    result = study(made_up(), "hoeffding-tree", hold_out="Apart", label_delay="1s", folds=1)
    [held_out] = result.attacks.itertuples()
    assert held_out.held_out_recall_before_label == 0 < held_out.held_out_recall


def test_a_change_reruns_what_it_affects(csv, tmp_path, monkeypatch):
    users = tmp_path / "mine.py"
    users.write_text(USERS_FILE.format(field="x"))

    def again(**options):
        result = study(csv, f"{users}:Mine", out=tmp_path / "out", **options)
        return result.document["cells"]["ran"], result.attacks.held_out_recall.tolist()

    assert again(fold=2) == (1, [0, 1, 1])
    assert again() == (2, [0, 1, 1])
    with monkeypatch.context() as patch:
        patch.setattr("firstalarm.api.unseen.read_all", pytest.fail)
        assert again()[0] == 0
    assert again(level="attack")[0] == 0
    made_up().to_csv(csv, index=False, sep=";")
    assert again()[0] == 0
    assert again(threshold=8.5) == (3, [0, 1, 0])
    users.write_text(USERS_FILE.format(field="y"))
    assert again() == (3, [1, 0, 0])
    made_up().assign(y=2).to_csv(csv, index=False)
    assert again() == (3, [0, 0, 0])


def test_a_detector_edited_during_a_study_is_not_kept_under_its_old_key(csv, tmp_path):
    users = tmp_path / "mine.py"
    users.write_text(USERS_FILE.format(field="x"))

    def edit(phase, done, total):
        if done == 1:
            users.write_text(USERS_FILE.format(field="y"))

    result = study(csv, f"{users}:Mine", progress=edit)
    assert ["not as it was" in failure["error"] for failure in result.failed] == [True, True]


def test_the_command_reports_a_failed_cell_and_keeps_the_rest(csv, tmp_path, capsys):
    users = tmp_path / "mine.py"
    users.write_text(
        "from firstalarm import Detector\n"
        "class Mine(Detector):\n"
        "    def fit(self, training): assert len(training) < 1500, 'too much'\n"
        "    def score(self, rows): return rows[:, 0]\n"
    )
    words = ["study", "unseen", csv, "--detector", f"{users}:Mine", "--folds", 3, "--jobs", 1, "--json"]
    with pytest.raises(SystemExit, match="2"):
        main([*map(str, words), "--out", str(tmp_path / "out")])
    printed, messages = capsys.readouterr()
    assert re.search("1 of 3 cells failed.* fold 3: .*too much", messages)
    assert json.loads(printed)["results"]["notes"][0].startswith("Incomplete")
    assert set(pd.read_csv(tmp_path / "out" / "recall.csv").folds) == {2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hold_out": "Lout"}, "Did you mean 'Loud'"),
        ({"split": "shufled"}, "Did you mean 'shuffled'"),
        ({"split": "shuffled", "folds": 1}, "give --fold 1"),
        ({"fold": 4}, "not between 1 and 3"),
        ({"inject": "Loud"}, "does not apply"),
        ({"preset": "kus2022", "detector": "svm"}, "needs the gas pipeline's fields"),
        ({"preset": "kus2022", "detector": "profile"}, "unknown model 'profile'"),
        ({"preset": "kus2022", "budget": "1%"}, "cannot be given with --preset"),
        ({"label_column": "none", "drop_column": "label"}, "no labelled attack"),
    ],
)
def test_bad_input_names_the_cause_and_leaves_no_folder(csv, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        study(csv, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_an_attack_that_occurs_once_has_no_seen_figure_and_no_episode_is_cut_in_two():
    shallow = DecisionTreeClassifier(max_depth=3, random_state=0)
    result = study(
        real(FLOWS),
        shallow,
        level="attack",
        experiment="baseline,omit",
        folds=5,
        fold=[1, 5],
        features="time",
    )
    assert result.attacks.seen_recall.isna().all()
    assert result.attacks.set_index("attack").held_out_episodes["DDoS"] == 1
    assert any("no attack is left in training" in note for note in result.results["notes"])
    flows = study(real(FLOWS), "never", level="attack", folds=5)
    assert flows.attacks.held_out_episodes.tolist() == [1] * 15
    assert flows.document["folds"]["forward"][0]["test_start"].startswith("2017-07-04")


def test_gas_categories_go_by_the_published_numbers():
    result = study(real(GAS), "never", hold_out=["mpci", "18"], folds=1)
    rows = result.recall.groupby(["level", "chosen"]).measured.agg(list).to_dict()
    assert rows.keys() == {("category", "4"), ("attack", "18")}
    assert rows["category", "4"] == list("01234567")
    assert sorted(map(int, rows["attack", "18"])) == list(range(36))
