"""How good an explanation is. Lower is better in all three measures."""

from collections.abc import Callable

import numpy as np

from firstalarm.replay.events import Floats
from firstalarm.studies.explain.shapley import Attribution, Model, expected

RADIUS = 0.01
FEATURES_REMOVED = 5
# Smaller gaps are the rounding of float32 models, which a test across data sets must not rank.
_ROUNDING = 1e-6


def explanation_error(output: float, attribution: Attribution) -> float:
    """The gap between the model's output and the base value plus the attributions."""
    gap = abs(output - float(attribution.base + attribution.values.sum()))
    return gap if gap > _ROUNDING else 0.0


def max_sensitivity(
    explain: Callable[[Floats], Attribution],
    event: Floats,
    attribution: Attribution,
    units: Floats,
    draws: int,
    rng: np.random.Generator,
) -> float:
    """The largest change in the attributions found when each feature moves by RADIUS of its unit.

    The draws are corners of the cube, since that is where a locally linear explanation changes most.
    """
    nearby = event + RADIUS * units * rng.choice([-1.0, 1.0], (draws, len(event)))
    return max(float(np.linalg.norm(explain(other).values - attribution.values)) for other in nearby)


def morf_area(model: Model, event: Floats, attribution: Attribution, background: Floats) -> float:
    """The area under the output as the first, second, … fifth most relevant feature is taken away."""
    rank = np.argsort(np.argsort(-attribution.values.round(12), kind="stable"))
    kept = rank >= np.arange(1, FEATURES_REMOVED + 1)[:, None]
    return float(np.trapezoid(expected(model, event, kept, background)))
