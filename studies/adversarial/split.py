"""The flows of a study, divided into those that fit a model, set its threshold and test it."""

from dataclasses import dataclass, replace

import numpy as np

from firstalarm.replay.capture import Attack, Capture
from firstalarm.replay.errors import InputError
from firstalarm.replay.events import BENIGN, Bools, Chunk, Ints, Layout
from firstalarm.replay.periods import FIT_SHARE
from firstalarm.replay.readers.flow_names import TIME_FEATURES
from firstalarm.sim.evasion.flows import COUNTS, Ranges, missing_features

# Models see the time features. The attacker also needs the packet counts, which it never changes.
LAYOUT = Layout("flow", (*TIME_FEATURES, *COUNTS))
HOLD_OUT_SHARE = 0.3
# All flows are held in memory, at about 1 kB each.
MAX_FLOWS = 20_000_000


def read_flows(capture: Capture) -> Chunk:
    if capture.kind != "flow":
        raise InputError(
            f"{capture.name}: the study needs flows, and this holds packets. Use `firstalarm replay --evade`."
        )
    if missing := missing_features(capture.layout):
        raise InputError(f"{capture.name}: the study needs {missing[0]!r}, and the capture lacks it.")
    if len(capture) > MAX_FLOWS:
        raise InputError(f"{capture.name}: {len(capture):,} flows are more than the limit of {MAX_FLOWS:,}.")
    columns = capture.layout.columns(LAYOUT.features)
    return Chunk.concat([replace(c, values=c.values.take(columns, axis=1)) for c in capture.chunks()])


def drawn(classes: Ints, share: float, rng: np.random.Generator) -> Bools:
    """A random share of the rows of each class."""
    chosen = np.zeros(len(classes), bool)
    for code in np.unique(classes):
        rows = np.flatnonzero(classes == code)
        chosen[rng.choice(rows, round(share * len(rows)), replace=False)] = True
    return chosen


@dataclass(frozen=True)
class Split:
    fit: Chunk
    # Benign flows only.
    calibration: Chunk
    test: Chunk
    # The attacks that `fit` and `test` refer to. Another capture numbers its own.
    attacks: tuple[Attack, ...]
    test_attacks: tuple[Attack, ...]

    @classmethod
    def of(cls, capture: Capture, other: Capture | None, seed: int) -> "Split":
        """Tests on `other`, or else on a hold-out set of each class of `capture`."""
        rng, training = np.random.default_rng(seed), read_flows(capture)
        if other is None:
            held_out = drawn(training.attack, HOLD_OUT_SHARE, rng)
            training, test = training[~held_out], training[held_out]
        else:
            test = read_flows(other)
        calibrates = (training.attack == BENIGN) & ~drawn(training.attack, float(FIT_SHARE), rng)
        split = cls(
            training[~calibrates], training[calibrates], test, capture.attacks, (other or capture).attacks
        )
        for source, flows, wanted in (
            (capture, split.calibration, "benign"),
            (capture, split.fit, "malicious"),
            (other or capture, test, "benign"),
            (other or capture, test, "malicious"),
        ):
            if not np.any((flows.attack == BENIGN) == (wanted == "benign")):
                raise InputError(f"{source.name}: it has too few {wanted} flows for the study.")
        return split

    def test_ranges(self) -> Ranges:
        """The attacker knows its own flows. With one capture, those are also the ones trained on."""
        known = [self.test, self.fit] if self.test_attacks is self.attacks else [self.test]
        return Ranges.learn(LAYOUT, known, len(self.test_attacks))
