"""`profile`, the default detector. It learns from benign traffic alone and knows no column by name."""

import numpy as np

from firstalarm.detectors.profile.messages import MessageProfile
from firstalarm.detectors.profile.reasons import reasons
from firstalarm.detectors.profile.tables import SCORE
from firstalarm.replay.contract import Detector, Rows, Training, gather
from firstalarm.replay.errors import InputError
from firstalarm.replay.events import Events, Floats
from firstalarm.replay.units import parse_duration

# Training events are held in memory up to this many values.
TRAINING_CELLS = 2**24


class Profile(Detector):
    """Learns which messages, values and changes are normal, and says why it flags an event."""

    def __init__(self, grid: bool = True, settle: str = "5m") -> None:
        self.grid, self.settle = grid, parse_duration(settle, "--param settle")

    def fit(self, training: Training) -> None:
        if not len(training) or not training.layout.features:
            raise InputError(
                "profile has nothing to learn from: it needs benign training events with features."
            )
        limit = TRAINING_CELLS // len(training.layout.features)
        sample, _ = gather(training, limit)
        self.model = MessageProfile(sample, self.grid, self.settle)

    def observe(self, events: Events) -> Rows:
        verdicts, self.lookback = self.model.observe(events, self.lookback)
        return verdicts

    def score(self, rows: Rows) -> Floats:
        return rows[:, SCORE]

    def explain(self, rows: Rows) -> list[str]:
        return reasons(self.model, rows)
