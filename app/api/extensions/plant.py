"""Attacks from the simulated plant, and the time to harm."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firstalarm.api.extension import Extension
from firstalarm.replay import gas
from firstalarm.replay.capture import Capture
from firstalarm.replay.experiment import Experiment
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

    def finish(self, experiment: Experiment, run: dict[str, Any], folder: Path) -> None:
        # The plant reacted to the attacks as they were, not as an evader has changed them since.
        for script in () if run["settings"].get("evade") else experiment.scripts:
            if script.capture.plant:
                from firstalarm.sim.harm import add_harm, save_truth

                save_truth(folder, script.capture.plant, script.capture.shift)
                add_harm(run, folder)
