"""The parts of the plant, put together for a scenario. A simulation and a live run both drive this."""

from typing import Any

from firstalarm.replay.units import SECOND
from firstalarm.sim.attacker import Attacker, Run
from firstalarm.sim.conditions import Conditions
from firstalarm.sim.frames import Command
from firstalarm.sim.master import Operator, wait
from firstalarm.sim.pipe import Pipe
from firstalarm.sim.rtu import Rtu
from firstalarm.sim.scenario import Drifting, Scenario


class Plant:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self._conditions = scenario, Conditions()
        self.pipe = Pipe(self._conditions, scenario.safe_range)
        self.rtu = Rtu(self.pipe, self._conditions, scenario.rng("sensor"))
        self.attacker = Attacker(scenario.runs(), scenario.seed)
        self._operator = Operator(scenario.operator, self._conditions, scenario.rng("operator"))
        self._drifting = Drifting(scenario.drifts, self._conditions)
        self._jitter = scenario.rng("jitter")
        # For each run that changed a frame, the event times of its first and its last.
        self._extents: dict[Run, list[int]] = {}

    def delay(self, limits: tuple[float, float]) -> float:
        return wait(self._jitter, limits)

    def pause(self, limits: tuple[float, float]) -> float:
        """A delay of the master's own, which drift may stretch."""
        return wait(self._jitter, limits) * self._conditions.poll_period

    def decide(self, reading: float, time: float) -> Command:
        self._drifting.advance(time)
        return self._operator.decide(reading)

    def note(self, run: Run, event_time: int) -> None:
        self._extents.setdefault(run, [event_time, event_time])[1] = event_time

    def truth(self, origin: int) -> dict[str, Any]:
        """What no frame tells: `Capture.plant`. The plant's time 0 is the event time `origin`."""
        return {
            "safe_range": list(self.scenario.safe_range),
            "crossings": [origin + round(time * SECOND) for time in self.pipe.crossings],
            "runs": [
                {"attack": run.attack.name, "strength": run.strength, "first": first, "last": last}
                for run, (first, last) in self._extents.items()
            ],
        }
