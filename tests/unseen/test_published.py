import pandas as pd

import firstalarm
from support import GAS, real


def test_a_small_forest_with_the_preset_shows_the_published_collapse():
    published = pd.read_csv(real("published/kus2022_recall.csv"))
    options = {"preset": "kus2022", "hold_out": "MPCI", "fold": 1, "params": {"n_estimators": 9}, "jobs": 1}
    study = firstalarm.study_unseen(real(GAS), "random-forest", **options)
    ours = pd.read_csv(study.folder / "recall.csv")
    both = ours.merge(published, on=list(published)[:5])
    assert list(ours) == list(published) and len(both) == 8
    assert (both.recall_mean_x - both.recall_mean_y).abs().max() < 0.05
