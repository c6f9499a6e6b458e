"""scikit-learn's forests, scored in compiled code with the same results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from firstalarm.replay.compiling import compiled
from firstalarm.replay.events import Floats

_NODE = np.dtype([("threshold", "f4"), ("feature", "u4"), ("children", "u4", 2)])
# This many rows descend a tree together, so that none waits for its own memory read.
_ABREAST = 256


@compiled
def _sum_leaves(nodes: Any, values: Floats, roots: Any, rows: Floats, totals: Floats) -> None:
    at, who = np.empty(_ABREAST, np.uint32), np.empty(_ABREAST, np.uint32)
    for first in range(0, len(rows), _ABREAST):
        count = min(_ABREAST, len(rows) - first)
        for root in roots:
            for row in range(count):
                at[row], who[row] = root, first + row
            moving = count
            while moving:
                kept = np.uint32(0)
                for lane in range(moving):
                    row, here = who[lane], at[lane]
                    # A leaf is its own child, so a spare step does no harm.
                    for _ in range(3):
                        node = nodes[here]
                        here = node.children[np.uint8(rows[row, node.feature] > node.threshold)]
                    totals[row] += values[here]
                    at[kept], who[kept] = here, row
                    kept += np.uint32(nodes[here].children[0] != here)
                moving = np.int64(kept)


class Forest:
    """The mean over trees of a value at the leaf that each row reaches."""

    def __init__(self, trees: Sequence[Any], values: Sequence[Floats], features: Sequence[Any]) -> None:
        starts = np.cumsum([0, *(tree.node_count for tree in trees)])
        self._roots = starts[:-1].astype(np.uint32)
        self._nodes, self._values = np.zeros(starts[-1], _NODE), np.zeros(starts[-1])
        for tree, value, columns, start in zip(trees, values, features, starts, strict=False):
            own, leaf = np.arange(tree.node_count), tree.children_left < 0
            nodes = self._nodes[start : start + tree.node_count]
            # scikit-learn compares float32 values with float64 thresholds: round these down.
            near = tree.threshold.astype(np.float32)
            nodes["threshold"] = np.where(near > tree.threshold, np.nextafter(near, -np.inf), near)
            nodes["feature"] = columns[np.where(leaf, 0, tree.feature)]
            nodes["children"] = start + np.where(leaf, own, [tree.children_left, tree.children_right]).T
            self._values[start + own[leaf]] = value[leaf]
        self._isolating = 0.0

    @classmethod
    def of(cls, model: Any) -> "Forest | None":
        """None if the fitted model is not one of scikit-learn's own forests."""
        if not type(model).__module__.startswith("sklearn.ensemble."):
            return None
        name = type(model).__name__
        if name not in ("RandomForestClassifier", "ExtraTreesClassifier", "IsolationForest"):
            return None
        trees, every = [member.tree_ for member in model.estimators_], np.arange(model.n_features_in_)
        if name != "IsolationForest":
            return cls(trees, [tree.value[:, 0, -1] for tree in trees], [every] * len(trees))
        forest = cls(
            trees,
            [tree.compute_node_depths() - 1 + _usual_depth(tree.n_node_samples) for tree in trees],
            [chosen if len(chosen) < len(every) else every for chosen in model.estimators_features_],
        )
        forest._isolating = float(_usual_depth(np.array(max(2, model.max_samples_))))
        return forest

    def score(self, rows: Floats) -> Floats:
        """The share of votes for an attack, or an isolation forest's anomaly score."""
        totals = np.zeros(len(rows))
        _sum_leaves(self._nodes, self._values, self._roots, np.array(rows, np.float32, order="C"), totals)
        totals /= len(self._roots)
        return np.exp2(-totals / self._isolating) if self._isolating else totals


def _usual_depth(counts: Any) -> Any:
    """The mean depth at which random splits isolate one of so many points."""
    harmonic = np.log(np.maximum(counts - 1, 1)) + np.euler_gamma
    return np.where(counts > 2, 2 * harmonic - 2 * (counts - 1) / counts, counts - 1)
