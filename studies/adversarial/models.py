"""Training a detector on the time features, regularly or adversarially."""

from contextlib import closing
from typing import Any

import numpy as np

from firstalarm.detectors.registry import Blueprint
from firstalarm.replay.budget import Calibration
from firstalarm.replay.errors import InputError
from firstalarm.replay.events import BENIGN, Chunk, Floats, View
from firstalarm.replay.learning import blamed_on_detector
from firstalarm.replay.periods import ChunkTraining
from firstalarm.replay.readers.flow_names import TIME_FEATURES
from firstalarm.sim.evasion.flows import FlowAttacker, Ranges
from firstalarm.sim.evasion.probe import Probe
from firstalarm.studies.adversarial.design import Design
from firstalarm.studies.adversarial.split import LAYOUT, Split

VIEW = View(LAYOUT, TIME_FEATURES)
# Each round of adversarial training attacks at most this many flows of each attack.
ATTACKED_PER_CLASS = 1000
_SCORED_AT_ONCE = 2**16


class Model:
    """A fitted detector with its threshold. It learns no more."""

    def __init__(self, blueprint: Blueprint, fit: Chunk, calibration: Chunk, design: Design) -> None:
        self._detector = blueprint.make(VIEW.layout)
        if not self._detector.supervised:
            raise InputError(
                f"{blueprint.name} learns from no attack, so it cannot be trained adversarially."
            )
        with blamed_on_detector("in training"):
            self._detector.fit(ChunkTraining(lambda: fit.pieces(_SCORED_AT_ONCE), VIEW, len(fit)))
            self._detector.reset()
        self._probe = Probe(self._detector, VIEW)
        self._probe.check_repeatable(calibration[:100])
        self.calibration: dict[str, Any] | None = None
        if design.threshold is None:
            benign = Calibration(
                calibration.time, self.scores(calibration), np.ones(len(calibration), bool), 0
            )
            self.threshold, self.calibration = benign.threshold_for(design.allowed, hold_off=0)
        else:
            self.threshold = design.threshold

    def scores(self, flows: Chunk) -> Floats:
        return np.concatenate([self._probe(piece) for piece in flows.pieces(_SCORED_AT_ONCE)])

    def close(self) -> None:
        self._detector.close()


def adversarial_flows(blueprint: Blueprint, split: Split, design: Design) -> Chunk:
    """The flows that got past the model, as it was fitted again and again with those found before.

    Only `split.fit` and `split.calibration` are used, also for the attacker's ranges.
    """
    ranges = Ranges.learn(LAYOUT, [split.fit], len(split.attacks))
    malicious, found = split.fit[split.fit.attack != BENIGN], split.fit[:0]
    for number in range(1, design.rounds + 1):
        rng = np.random.default_rng([design.seed, number])
        classes = [np.flatnonzero(malicious.attack == code) for code in np.unique(malicious.attack)]
        rows = np.concatenate([rng.permutation(rows)[:ATTACKED_PER_CLASS] for rows in classes])
        attacker = FlowAttacker(LAYOUT, ranges, design.queries, int(rng.integers(2**32, 2**62)), design.reach)
        with closing(Model(blueprint, with_flows(split.fit, found), split.calibration, design)) as model:
            attempt = attacker.attack(malicious[rows], model.scores, model.threshold)
        found = Chunk.concat([found, attempt.flows[attempt.evaded]])
    return found


def with_flows(flows: Chunk, more: Chunk) -> Chunk:
    return Chunk.concat([flows, more]).in_time_order()
