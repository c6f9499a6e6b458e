"""The profile of flows: how far each lies from the most similar normal ones."""

from typing import Any

import numpy as np

from firstalarm.detectors.profile.reasons import spelt
from firstalarm.replay.compiling import compiled
from firstalarm.replay.events import Events, Floats, Ints

# Normal flows that are kept to compare with, and values of a text feature that are told apart.
MAX_EXAMPLES = 2048
_MOST_TEXTS = 32
# The variance granted to a direction in which normal flows do not vary.
_FLOOR = 1e-4
_NEAREST, _AROUND = 3, 5
_LARGEST = 1e150
_AT_ONCE = 4096


@compiled
def _whiten(points: Floats, matrix: Floats, result: Floats) -> None:
    """A matrix product whose rounding, unlike BLAS's, does not depend on the size of the batch."""
    for row in range(len(points)):
        target = result[row]
        for column in range(len(matrix)):
            factor, direction = points[row, column], matrix[column]
            for axis in range(len(target)):
                target[axis] += factor * direction[axis]


@compiled
def _nearest(points: Floats, examples: Floats, squares: Floats, found: Ints) -> None:
    """Fill each row of `squares` and `found` with the nearest of the columns of `examples`."""
    sums = np.empty(examples.shape[1], np.float32)
    for row in range(len(points)):
        sums[:] = 0
        for axis in range(0, len(examples), 4):
            a, b, c, d = (
                points[row, axis],
                points[row, axis + 1],
                points[row, axis + 2],
                points[row, axis + 3],
            )
            one, two, three, four = examples[axis], examples[axis + 1], examples[axis + 2], examples[axis + 3]
            for n in range(len(sums)):
                p, q, r, s = one[n] - a, two[n] - b, three[n] - c, four[n] - d
                sums[n] += (p * p + q * q) + (r * r + s * s)
        best, which = squares[row], found[row]
        for n in range(len(sums)):
            place = len(best) - 1
            if sums[n] < best[place]:
                while place and sums[n] < best[place - 1]:
                    best[place], which[place] = best[place - 1], which[place - 1]
                    place -= 1
                best[place], which[place] = sums[n], n


class FlowProfile:
    """Features go on a log scale and are whitened, so that breaking a rule that ties them together is far.

    The score is the distance to the nearest normal flows, over the distance that those keep among themselves.
    """

    def __init__(self, events: Events) -> None:
        self.layout, values = events.layout, events.values.clip(-_LARGEST, _LARGEST)
        columns, anchors, units = [], [], []
        for column, name in enumerate(self.layout.features):
            present = values[~np.isnan(values[:, column]), column]
            distinct, counts = np.unique(present, return_counts=True)
            if name in self.layout.texts or len(distinct) == 1:
                own = distinct[np.argsort(-counts, kind="stable")[:_MOST_TEXTS]].tolist()
                columns, anchors, units = columns + [column] * len(own), anchors + own, units + [0] * len(own)
            elif len(distinct):
                # Counted in its own smallest step, a feature's unit and zero do not matter.
                anchor = np.quantile(present, 0.01, method="lower")
                unit = max(np.abs(distinct[distinct != anchor] - anchor).min(), np.ptp(distinct) * 1e-12)
                columns, anchors, units = [*columns, column], [*anchors, anchor], [*units, unit]
        # An axis with a unit of 0 says whether the feature equals its anchor.
        self.columns, self.anchors, self.units = (
            np.array(columns, np.int64),
            np.array(anchors),
            np.array(units, float),
        )
        self.scales = np.ones(len(columns))
        self.scales = np.where(self.units > 0, 4 / np.maximum(np.ptp(self._encode(values), axis=0), 1e-9), 1)
        encoded = self._encode(values)
        self.centre = encoded.mean(axis=0)
        variances, directions = np.linalg.eigh(
            (encoded - self.centre).T @ (encoded - self.centre) / len(encoded)
        )
        self.whitening = np.pad(
            directions / np.sqrt(variances.clip(0) + _FLOOR), ((0, 0), (0, -len(columns) % 4))
        )
        kept = np.unique(np.linspace(0, len(values) - 1, MAX_EXAMPLES).astype(np.int64))
        self.values, self.encoded = values[kept], encoded[kept]
        points = self._points(self.encoded)
        self.examples = np.ascontiguousarray(points.T)
        # The nearest to each example is itself.
        self.radii = self._neighbours(points, _AROUND + 1)[0][:, min(1, len(kept) - 1) :].mean(axis=1)
        self.usual_radius = float(np.median(self.radii)) + 1e-3

    def _encode(self, values: Floats) -> Floats:
        offsets = values.take(self.columns, axis=1).clip(-_LARGEST, _LARGEST) - self.anchors
        logs = np.arcsinh(np.nan_to_num(offsets) / np.where(self.units > 0, self.units, 1)).clip(-1e3, 1e3)
        return np.where(self.units > 0, logs * self.scales, offsets == 0)

    def _points(self, encoded: Floats) -> Floats:
        points = np.zeros((len(encoded), self.whitening.shape[1]))
        _whiten(encoded - self.centre, self.whitening, points)
        return points.astype(np.float32)

    def _neighbours(self, points: Floats, count: int) -> tuple[Floats, Ints]:
        shape = len(points), min(count, len(self.values))
        squares, found = np.full(shape, np.inf, np.float32), np.zeros(shape, np.int64)
        _nearest(points, self.examples, squares, found)
        return np.sqrt(squares.astype(np.float64)), found

    def _judge(self, values: Floats) -> Floats:
        encoded = self._encode(values)
        distances, found = self._neighbours(self._points(encoded), _AROUND)
        scores = distances[:, :_NEAREST].mean(axis=1) / (self.radii[found].mean(axis=1) + self.usual_radius)
        column = self.columns[np.abs(encoded - self.encoded[found[:, 0]]).argmax(axis=1)]
        return np.column_stack(
            [scores, column, values[np.arange(len(values)), column], self.values[found[:, 0], column]]
        )

    def observe(self, events: Events, lookback: Any) -> tuple[Floats, Any]:
        """Each flow's score, the feature that differs most from the nearest example, and both values."""
        return np.concatenate(
            [np.empty((0, 4)), *(self._judge(piece.values) for piece in events.pieces(_AT_ONCE))]
        ), None

    def reasons(self, verdicts: Floats) -> list[str]:
        layout = self.layout
        return [
            f"{layout.features[int(column)]} {spelt(layout, int(column), value)}, "
            f"but {spelt(layout, int(column), normal)} in the most similar normal flow"
            for _, column, value, normal in verdicts.tolist()
        ]
