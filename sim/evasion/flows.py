"""The query-only attack on flows: step each one within its own class's ranges until it passes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from firstalarm.replay.errors import InputError
from firstalarm.replay.events import BENIGN, Bools, Chunk, Floats, Ints, Layout
from firstalarm.replay.readers.newcicids import TIME_FEATURES
from firstalarm.sim.evasion import timeline
from firstalarm.sim.evasion.timeline import DURATION, RATE, WIDTH

COUNTS = ("Total Fwd Packet", "Total Bwd packets")
# Features outside the 24 that follow the duration.
RATES = ("Flow Bytes/s", "Fwd Packets/s", "Bwd Packets/s", "Fwd Bulk Rate Avg", "Bwd Bulk Rate Avg")
TCP_TIME = "Total TCP Flow Time"
# A flow with more packets is sent as recorded.
MAX_PACKETS = 100_000
# Steps tried from one timeline before the best of them is taken.
STEPS_PER_ROUND = 4
_PACKETS_AT_ONCE = 2**21
_MICROSECOND = 1000

# The detector's scores for flows. Asking must change nothing.
Oracle = Callable[[Chunk], Floats]


def missing_features(layout: Layout) -> list[str]:
    return [name for name in (*TIME_FEATURES, *COUNTS) if name not in layout.features]


def scrambled(*parts: Ints | int) -> Ints:
    """One random state for each row of the parts."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        state = (state ^ np.asarray(part).astype(np.uint64)) * np.uint64(0xD6E8FEB86659FD93)
        state ^= state >> np.uint64(32)
    return state


@dataclass(frozen=True)
class Ranges:
    """The least and the greatest value of each time feature, a row per attack."""

    low: Floats
    high: Floats

    @classmethod
    def learn(cls, layout: Layout, chunks: Iterable[Chunk], attacks: int) -> "Ranges":
        low, high = np.full((2, attacks, WIDTH), np.nan)
        columns = layout.columns(TIME_FEATURES)
        for chunk in chunks:
            for code in np.unique(chunk.attack[chunk.attack != BENIGN]):
                values = chunk.values[np.ix_(chunk.attack == code, columns)]
                low[code] = np.fmin(low[code], np.fmin.reduce(values))
                high[code] = np.fmax(high[code], np.fmax.reduce(values))
        return cls(np.nan_to_num(low).clip(min=0), np.nan_to_num(high).clip(min=0))


class Timelines:
    """The packet times of some flows, which `step` moves."""

    def __init__(self, layout: Layout, flows: Chunk, ranges: Ranges, seed: int, only_stretch: bool) -> None:
        self._layout, self._flows = layout, flows
        self._columns = layout.columns(TIME_FEATURES)
        recorded = np.nan_to_num(flows.values[:, self._columns]).clip(min=0)
        sent, received = flows.values[:, layout.columns(COUNTS)].astype(np.int64).T
        self.edges = np.r_[0, np.cumsum(sent + received)]
        self.gaps, self.forward = np.zeros(self.edges[-1]), np.empty(self.edges[-1], bool)
        self._low, self._high = ranges.low[flows.attack], ranges.high[flows.attack]
        if only_stretch:
            self._low[:, DURATION] = recorded[:, DURATION]
        # From the flow's own content, so that neither its file nor its place in the stream matters.
        self._states = scrambled(seed, flows.start, flows.time, sent, received)
        # Whether a timeline within the ranges was found.
        self.found = np.zeros(len(flows), bool)
        timeline.rebuild(
            *(np.ascontiguousarray(recorded), np.ascontiguousarray(sent), self.edges, self._low, self._high),
            *(self._states.copy(), self.gaps, self.forward, self.found),
        )

    def step(self, rows: Ints, queries: Ints, keep: bool = False) -> Floats:
        """The time features of flows after the steps that these query numbers stand for."""
        features = np.empty((len(rows), WIDTH))
        timeline.step(
            *(rows, scrambled(self._states[rows], queries), self.edges, self.gaps, self.forward),
            *(self._low, self._high, keep, features),
        )
        return features

    def records(self, rows: Ints, features: Floats) -> Chunk:
        """The flows' records with these time features. Rates and the time of arrival follow."""
        flows, present = self._flows[rows], self._layout.features
        before, after = flows.values[:, self._columns[DURATION]], features[:, DURATION]
        flows.values[:, self._columns] = features
        rates = self._layout.columns([name for name in RATES if name in present])
        flows.values[:, rates] *= (before / after)[:, None]
        if TCP_TIME in present:
            total = flows.values[:, present.index(TCP_TIME)]
            total[total > 0] = np.maximum(total - before, 0)[total > 0] + after[total > 0]
        return replace(flows, time=flows.time + np.rint((after - before) * _MICROSECOND).astype(np.int64))


@dataclass(frozen=True)
class Attempt:
    # As sent: one that never passed goes as it was recorded.
    flows: Chunk
    # The queries spent on each. The first is the flow as recorded.
    queries: Ints
    passed: Bools
    # Flagged, and its timing cannot be stepped.
    fixed: Bools

    @property
    def evaded(self) -> Bools:
        """Flagged as recorded, and passed once altered."""
        return self.passed & (self.queries > 1)

    def passed_within(self, budget: int) -> Bools:
        """A smaller budget makes the same first queries."""
        return self.passed & (self.queries <= max(budget, 1))


@dataclass(frozen=True)
class FlowAttacker:
    layout: Layout
    ranges: Ranges
    budget: int
    seed: int = 0
    # False gives the control: the same steps and queries, in a random walk that ignores the scores.
    guided: bool = True
    only_stretch: bool = False

    def __post_init__(self) -> None:
        if missing := missing_features(self.layout):
            raise InputError(f"the attack on flows needs the feature {missing[0]!r}.")

    def attack(self, flows: Chunk, oracle: Oracle, threshold: float) -> Attempt:
        """Attack malicious flows, with one call of `oracle` for each round of steps."""
        passed = oracle(flows) <= threshold
        sent, received = flows.values[:, self.layout.columns(COUNTS)].T
        packets = sent + received
        timed = flows.values[:, self.layout.columns([TIME_FEATURES[RATE]])[0]] > 0
        movable = timed & (sent >= 1) & (received >= 0) & (packets >= 2) & (packets <= MAX_PACKETS)
        attempt = Attempt(flows.copy(), np.ones(len(flows), np.int64), passed, ~passed & ~movable)
        rows = np.flatnonzero(~passed & movable)
        if len(rows) and self.budget > 1:
            batch = packets[rows].cumsum() // _PACKETS_AT_ONCE
            for first, last in pairwise([0, *np.flatnonzero(np.diff(batch)) + 1, len(rows)]):
                self._search(rows[first:last], oracle, threshold, attempt)
        return attempt

    def _search(self, rows: Ints, oracle: Oracle, threshold: float, attempt: Attempt) -> None:
        timelines = Timelines(self.layout, attempt.flows[rows], self.ranges, self.seed, self.only_stretch)
        attempt.fixed[rows] = ~timelines.found
        active, best = np.flatnonzero(timelines.found), np.full(len(rows), np.inf)
        for first in range(2, self.budget + 1, STEPS_PER_ROUND):
            if not len(active):
                return
            queries = np.arange(first, min(first + STEPS_PER_ROUND, self.budget + 1))
            repeated = active.repeat(len(queries))
            tried = timelines.records(repeated, timelines.step(repeated, np.tile(queries, len(active))))
            scores = oracle(tried).reshape(len(active), len(queries))
            passing = scores <= threshold
            done, earliest = passing.any(axis=1), passing.argmax(axis=1)
            attempt.queries[rows[active]] = np.where(done, queries[earliest], queries[-1])
            winners, places = tried[np.flatnonzero(done) * len(queries) + earliest[done]], rows[active[done]]
            attempt.passed[places] = True
            attempt.flows.values[places], attempt.flows.time[places] = winners.values, winners.time
            active, scores = active[~done], scores[~done] * self.guided
            # A tie is taken too, since a tree ensemble's score is flat over wide regions.
            better = scores.min(axis=1) <= best[active]
            best[active[better]] = scores[better].min(axis=1)
            timelines.step(active[better], queries[scores[better].argmin(axis=1)], keep=True)
