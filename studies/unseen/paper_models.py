"""The three classifiers of Kus et al. (2022), with the settings that the authors published."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from firstalarm.replay.errors import InputError, import_extra, unknown_name
from firstalarm.replay.events import Bools, Floats
from firstalarm.studies.grid.cells import digest, installed_version

SETTINGS: dict[str, dict[str, Any]] = {
    "random-forest": {
        "n_estimators": 47,
        "max_depth": 49,
        "max_features": 0.5,
        "bootstrap": False,
        "class_weight": "balanced",
    },
    "svm": {"kernel": "rbf", "C": 346.219, "gamma": 0.3975, "class_weight": "balanced", "cache_size": 1024},
    "blstm": {"units": 110, "batch_size": 67, "learning_rate": 0.0083, "dropout": 0.019, "epochs": 50},
}
# The names in the authors' tables, where they differ from ours.
PUBLISHED_NAMES = {"random-forest": "rf"}


@dataclass(frozen=True)
class PaperModel:
    """A score above 0 means "attack". The BLSTM takes groups of four rows, and scores each of the four."""

    name: str
    # Changes to the paper's settings. `sample` fits on a random share of the training rows.
    params: Mapping[str, Any]
    seed: int

    def __post_init__(self) -> None:
        if self.name not in SETTINGS:
            raise InputError(f"--preset kus2022: {unknown_name('model', self.name, SETTINGS)}")
        share = self.params.get("sample", 1)
        if not (isinstance(share, int | float) and 0 < share <= 1):
            raise InputError(f"--param sample={share}: give a share above 0 and up to 1.")

    @property
    def takes_groups(self) -> bool:
        return self.name == "blstm"

    def described_params(self) -> dict[str, Any]:
        return SETTINGS[self.name] | dict(self.params)

    def fingerprint(self) -> str:
        # The other two are scikit-learn's, so none of our source is part of them.
        own = Path(__file__).with_name("paper_blstm.py").read_bytes() if self.takes_groups else b""
        library = installed_version("torch" if self.takes_groups else "scikit-learn")
        settings = {name: repr(value) for name, value in self.described_params().items()}
        return digest(self.name, settings, self.seed, library, hashlib.sha256(own).hexdigest())

    def untrained(self) -> Any:
        settings = {"random_state": self.seed} | self.described_params()
        settings.pop("sample", None)
        if self.name == "random-forest":
            from sklearn.ensemble import RandomForestClassifier as Model
        elif self.name == "svm":
            from sklearn.svm import SVC as Model
        else:
            import_extra("torch", "torch")
            from firstalarm.studies.unseen.paper_blstm import Blstm as Model
        try:
            return Model(**settings)
        except TypeError as error:
            raise InputError(f"--param: {error}.") from error

    def fitted(self, rows: Floats, labels: Bools) -> Any:
        if (share := self.params.get("sample", 1)) < 1:
            chosen = np.random.default_rng(self.seed).random(len(rows)) < share
            rows, labels = rows[chosen], labels[chosen]
        if self.name == "random-forest":
            # A tree reads one feature at a time.
            rows = np.asfortranarray(rows, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            return self.untrained().fit(rows, labels)

    def scores(self, fitted: Any, rows: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            if self.name == "random-forest":
                return np.asarray(fitted.predict_proba(rows)[:, 1] - 0.5)
            return np.asarray(fitted.decision_function(rows))
