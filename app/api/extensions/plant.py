"""Attacks from the simulated plant, and the time to harm."""

from collections.abc import Sequence
from dataclasses import dataclass

from firstalarm.api.extension import Extension
from firstalarm.replay import gas
from firstalarm.replay.capture import Capture
from firstalarm.replay.inject.contract import Supplier
from firstalarm.replay.options import option


@dataclass
class Plant(Extension):
    inject_strength: float = option(
        1.0, "The strength of attacks that --inject takes from the simulator.", "X"
    )

    def suppliers(self, capture: Capture, replay_from: int) -> Sequence[Supplier]:
        if not set(gas.FIELDS) <= set(capture.layout.features):
            return ()
        from firstalarm.sim.supplier import SimulatedAttacks

        return [SimulatedAttacks(self.inject_strength)]
