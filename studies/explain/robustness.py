"""How little it takes to change a detector's mind. Distances are Euclidean, with each feature in its unit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from firstalarm.replay.events import Floats
from firstalarm.studies.explain.shapley import Model

# The search goes this many units along each axis, and as far as any of the other events.
REACH = 4.0
_LADDER = np.geomspace(1e-6, 1, 25)
_STEPS = np.arange(1, 16) / 16
_RAYS, _ANCHORS, _ROUNDS = 4, 8, 8


@dataclass
class _Search:
    """Works on moves: displacements of the movable features, in units."""

    model: Model
    threshold: float
    event: Floats
    units: Floats

    def __post_init__(self) -> None:
        self.movable = np.flatnonzero((self.units > 0) & np.isfinite(self.event))
        self.flagged = bool(self.model(self.event[None])[0] > self.threshold)

    def outputs(self, moves: Floats) -> Floats:
        rows = np.tile(self.event, (math.prod(moves.shape[:-1]), 1))
        rows[:, self.movable] += moves.reshape(len(rows), -1) * self.units[self.movable]
        return self.model(rows).reshape(moves.shape[:-1])

    def flips(self, moves: Floats) -> np.ndarray:
        return (self.outputs(moves) > self.threshold) != self.flagged

    def shortest(self, rays: Floats) -> Floats | None:
        """The shortest flipping move found on the way to the end of any ray."""
        flips = self.flips(rays[:, None] * _LADDER[:, None])
        rays, first = rays[flips.any(axis=1)], flips[flips.any(axis=1)].argmax(axis=1)
        if not len(rays):
            return None
        lengths = np.linalg.norm(rays, axis=1)
        best = np.argsort(lengths * _LADDER[first], kind="stable")[:_RAYS]
        rays, lengths, low, high = (
            rays[best],
            lengths[best],
            np.r_[0, _LADDER][first[best]],
            _LADDER[first[best]],
        )
        for _ in range(4):
            marks = np.column_stack([low, low[:, None] + np.outer(high - low, _STEPS), high])
            flips = np.column_stack(
                [self.flips(rays[:, None] * marks[:, 1:-1, None]), np.ones(len(rays), bool)]
            )
            rows, first = np.arange(len(rays)), flips.argmax(axis=1)
            low, high = marks[rows, first], marks[rows, first + 1]
        winner = (lengths * high).argmin()
        return np.asarray(rays[winner] * high[winner])

    def towards_boundary(self, move: Floats, step: float) -> Floats:
        """The direction, of length 1 or 0, in which the output changes fastest towards a flip."""
        axes = np.eye(len(move)) * step
        above, below = self.outputs(move + np.stack([axes, -axes]))
        slope = (below - above) if self.flagged else (above - below)
        return np.asarray(slope / (np.linalg.norm(slope) or 1))

    def pruned(self, move: Floats) -> Floats:
        """Take back as much of each feature's move as the flip allows, which suits trees and rules."""
        shares = np.r_[0, _STEPS]
        tries = move * (1 - np.eye(len(move))[:, None] * (1 - shares)[:, None])
        least = np.r_[shares, 1][
            np.column_stack([self.flips(tries), np.ones(len(move), bool)]).argmax(axis=1)
        ]
        # Each cut works alone but perhaps not with the others, so leave out the smallest until they do.
        rank = np.argsort(np.argsort(-(move**2) * (1 - least**2), kind="stable"))
        tries = np.where(rank < np.arange(len(move), 0, -1)[:, None], move * least, move)
        return np.asarray(np.vstack([tries[self.flips(tries)], move])[0])


def smallest_flip(
    model: Model, threshold: float, event: Floats, units: Floats, others: Floats
) -> Floats | None:
    """The shortest move found, in units, that takes the output across the threshold, or None.

    A feature whose unit is 0 stays. `others` are events to head for, if they have the opposite decision.
    """
    search = _Search(model, threshold, event, units)
    movable, count = search.movable, len(search.movable)
    if not count:
        return None
    anchors = np.nan_to_num((others - event)[:, movable] / units[movable])
    anchors = anchors[search.flips(anchors)] if len(anchors) else anchors
    anchors = anchors[np.argsort(np.linalg.norm(anchors, axis=1), kind="stable")[:_ANCHORS]]
    steepest = search.towards_boundary(np.zeros(count), 1e-3)
    move = search.shortest(
        np.vstack([np.eye(count) * REACH, np.eye(count) * -REACH, steepest * REACH, anchors])
    )
    if move is None:
        return None
    for _ in range(_ROUNDS):
        length = float(np.linalg.norm(move))
        pruned = search.pruned(move)
        normal = search.towards_boundary(pruned, length / 100) * length
        shares = np.array([1, 0.5, 0.25, 0.1])[:, None]
        turned = search.shortest(np.vstack([pruned, shares * normal + (1 - shares) * pruned]))
        move = (
            pruned if turned is None else min(pruned, turned, key=lambda found: float(np.linalg.norm(found)))
        )
        if np.linalg.norm(move) > 0.999 * length:
            break
    whole = np.zeros(len(event))
    whole[movable] = move
    return whole


def lipschitz_bound(model: Model, events: Floats, units: Floats) -> float | None:
    """The steepest change of output between two of the events, or None if they are all alike.

    Where the unit is 0, as for text, unlike values lie 1 apart. So do a present and an absent field.
    """
    events = events[np.unique(np.nan_to_num(events, nan=np.inf), axis=0, return_index=True)[1]]
    squares = np.zeros(len(events) * (len(events) - 1) // 2)
    whole = (units > 0) & ~np.isnan(events).any(axis=0)
    if whole.any():
        squares += pdist(events[:, whole] / units[whole], "sqeuclidean")
    for column, unit in zip(events.T[~whole], units[~whole], strict=True):
        gaps = pdist(column[:, None], "sqeuclidean")
        squares += np.nan_to_num(gaps / unit**2) if unit else gaps > 0
        squares += pdist(np.isnan(column)[:, None], "hamming")
    if not (apart := squares > 0).any():
        return None
    return float((pdist(model(events)[:, None], "cityblock")[apart] / np.sqrt(squares[apart])).max())
