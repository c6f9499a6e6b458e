"""An event's attributions as the rows that are shown and stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from firstalarm.replay.events import Floats, Layout


def _field_value(layout: Layout, column: int, value: float) -> float | str | None:
    """A field as JSON can hold it: None if absent, and the text behind a code."""
    if np.isnan(value):
        return None
    if column < len(layout.features) and (texts := layout.texts.get(layout.features[column])):
        return texts.get(value, "another text")
    return float(value) if np.isfinite(value) else str(value)


def ranked_features(
    layout: Layout, names: Sequence[str], values: Floats, attributions: Floats
) -> list[dict[str, Any]]:
    """The features that add anything, largest first. `names` may run past the layout's own."""
    shares = attributions.round(12)
    return [
        {
            "feature": names[column],
            "value": _field_value(layout, column, values[column]),
            "attribution": float(shares[column]),
        }
        for column in np.argsort(-np.abs(shares), kind="stable")[: np.count_nonzero(shares)]
    ]
