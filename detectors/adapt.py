"""Recognising what kind of model a user has given."""

from typing import Any

from firstalarm.replay.contract import Detector, RecordDetector, Training
from firstalarm.replay.errors import InputError


class OneByOne(RecordDetector):
    """A model with `score_one(x)` and, if it learns, `learn_one(x)`."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.score_record = model.score_one
        self.learns = hasattr(model, "learn_one")
        if self.learns:
            self.learn_record = model.learn_one

    def fit(self, training: Training) -> None:
        for events, _ in training if self.learns else ():
            for stretch in events.unbroken():
                if events.after_break[stretch.start]:
                    self.reset()
                self.learn(self.observe(events[stretch]))

    def reset(self) -> None:
        if hasattr(self.model, "reset"):
            self.model.reset()


def adapt(model: Any) -> Detector:
    if isinstance(model, Detector):
        return model
    if hasattr(model, "score_one"):
        return OneByOne(model)
    raise InputError(f"{type(model).__name__} is not a detector: it needs a method score_one(x).")
