"""The master's polling cycle and the operator who sits at it, fitted to the real capture's benign rows."""

from collections.abc import Callable
from random import Random
from typing import Any, Literal

from firstalarm.sim.conditions import Conditions
from firstalarm.sim.frames import AUTOMATIC, BY_SOLENOID, MANUAL, OFF, READ, WRITE, Command

Style = Literal["mixed", "automatic", "manual"]

# The shortest and longest seconds before each message. Short waits are the likeliest.
BEFORE_READ, BEFORE_READING = (1.425, 1.782), (0.075, 0.118)
BEFORE_WRITE, BEFORE_ACKNOWLEDGEMENT = (1.542, 1.857), (0.140, 0.181)
BEFORE_REFUSAL = (0.030, 0.048)
# How long the master waits for a reply that never comes.
TIMEOUT = (9.9, 10.2)

# Polls from one change to the next, and how often each pause occurs.
_PAUSES = {1: 3, 2: 3, 3: 3, 4: 38, 5: 8, 8: 11, 13: 9, 18: 15, 27: 4, 36: 3, 54: 5}
# How often the operator reaches for each setting, and its next value.
_CHANGES: dict[str, tuple[float, Callable[[Random, Any], Any]]] = {
    "setpoint": (16, lambda rng, _: float(f"{rng.uniform(0.1, 19.9):.3g}")),
    "gain": (16, lambda rng, _: rng.randint(110, 119)),
    "reset_rate": (16, lambda rng, _: round(rng.uniform(0.2, 0.4), 4)),
    "deadband": (16, lambda rng, _: rng.randint(20, 79) / 100),
    "cycle_time": (8, lambda rng, _: rng.randint(50, 149) / 100),
    "solenoid": (8, lambda _, now: 1 - now),
    "control_scheme": (8, lambda _, now: 1 - now),
    "pump": (8, lambda _, now: 1 - now),
    "system_mode": (16, lambda rng, _: rng.choice((OFF, OFF, MANUAL, AUTOMATIC, AUTOMATIC))),
}
_SWITCHES = ("solenoid", "control_scheme", "pump", "system_mode")
# Holding the pressure by hand, the operator vents only this many psi above the setpoint.
_VENT_MARGIN = 3.0


def before_reply(function: int) -> tuple[float, float]:
    return (
        BEFORE_READING
        if function == READ
        else BEFORE_ACKNOWLEDGEMENT
        if function == WRITE
        else BEFORE_REFUSAL
    )


def wait(rng: Random, limits: tuple[float, float]) -> float:
    return limits[1] - (limits[1] - limits[0]) * float(rng.random() ** 0.5)


def _is_usual(command: Command) -> bool:
    return command.system_mode == OFF or (command.control_scheme == BY_SOLENOID and not command.pump)


class Operator:
    """Decides the settings for each write. All that it knows of the plant is the reading on its screen.

    A `mixed` operator changes modes as the real one did. An `automatic` one leaves the pressure to the
    controller, and a `manual` one holds it by hand, so that a false reading moves the true pressure.
    """

    def __init__(self, style: Style, conditions: Conditions, rng: Random) -> None:
        self._style, self._conditions, self._rng = style, conditions, rng
        self._names = [name for name in _CHANGES if style == "mixed" or name not in _SWITCHES]
        self._weights = [_CHANGES[name][0] for name in self._names]
        self._command = Command(system_mode={"mixed": OFF, "automatic": AUTOMATIC, "manual": MANUAL}[style])
        self._pause = self._next_pause()

    def _next_pause(self) -> float:
        return self._rng.choices(list(_PAUSES), list(_PAUSES.values()))[0]

    def _changed(self) -> Command:
        while True:
            [name] = self._rng.choices(self._names, self._weights)
            value = _CHANGES[name][1](self._rng, getattr(self._command, name))
            command = self._command._replace(**{name: value})
            allowed = name not in _SWITCHES or _is_usual(command)
            if command != self._command and (allowed or self._rng.random() < self._conditions.unusual):
                return command

    def decide(self, reading: float) -> Command:
        command = self._command
        self._pause -= self._conditions.operator_rate
        if self._pause <= 0:
            command, self._pause = self._changed(), self._next_pause()
        if self._style == "manual":
            low, high = (
                reading < command.setpoint - command.deadband,
                reading > command.setpoint + _VENT_MARGIN,
            )
            command = command._replace(pump=int(low), solenoid=int(high))
        elif command.system_mode == MANUAL and command.pump and reading >= command.setpoint:
            command = command._replace(pump=0)
        self._command = command
        return command
