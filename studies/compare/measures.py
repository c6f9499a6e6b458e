"""The figures that a comparison gives for each data set."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

# A figure that is missing for one of these reasons is infinite, and is ranked so. Others are left out.
NOT_REACHED = "not reached"
NONE_FOUND = "none found"


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    part: Literal["Detection", "Explanations", "Robustness", "Time"]
    better: Literal["lower", "higher"]

    def of(self, row: Mapping[str, Any]) -> float:
        """Its value in a row of figures, for statistics."""
        if row[self.name] is not None:
            return float(row[self.name])
        return math.inf if row["why_not"].get(self.name) in (NOT_REACHED, NONE_FOUND) else math.nan


MEASURES = (
    Measure("fpr", "FPR", "Detection", "lower"),
    Measure("recall", "Recall", "Detection", "higher"),
    Measure("roc_auc", "AUC", "Detection", "higher"),
    Measure("balanced_accuracy", "Balanced accuracy", "Detection", "higher"),
    Measure("mcc", "MCC", "Detection", "higher"),
    Measure("latency_median_s", "Median time to detect (s)", "Detection", "lower"),
    Measure("explanation_error", "Explanation error", "Explanations", "lower"),
    Measure("sensitivity", "Maximum sensitivity", "Explanations", "lower"),
    Measure("morf_area", "MoRF area", "Explanations", "lower"),
    Measure("smallest_flip", "Smallest flip", "Robustness", "higher"),
    Measure("lipschitz", "Lipschitz bound", "Robustness", "lower"),
    Measure("training_s", "Training time (s)", "Time", "lower"),
    Measure("prediction_s", "Prediction time (s)", "Time", "lower"),
    Measure("explanation_s", "Explanation time (s per event)", "Time", "lower"),
)


def named_in(*parts: str) -> list[str]:
    return [measure.name for measure in MEASURES if measure.part in parts]
