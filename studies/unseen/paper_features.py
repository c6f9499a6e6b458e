"""The features of Kus et al. (2022) for the gas pipeline. Unlike any others here, they include the time."""

import numpy as np

from firstalarm.replay import gas
from firstalarm.replay.events import Bools, Events, Floats
from firstalarm.replay.units import SECOND

_PID = ("setpoint", "gain", "reset rate", "deadband", "cycle time", "rate")
_PROCESS = (*_PID, "control scheme", "pump", "solenoid", gas.PRESSURE, "system mode")
_MODES = (0, 1, 2)
# The process fields, with the system mode one-hot.
_STATE_WIDTH = len(_PROCESS) - 1 + len(_MODES)


def _columns(events: Events, names: tuple[str, ...]) -> Floats:
    return events.values[:, events.layout.columns(names)]


def _to_standardise(events: Events) -> Floats:
    length, checksum = _columns(events, ("length", gas.CHECKSUM)).T
    # The authors read the length's decimal digits as hexadecimal ones.
    length = length // 100 * 256 + length // 10 % 10 * 16 + length % 10
    return np.column_stack([_columns(events, _PID), length, checksum, events.time / SECOND])


def _last_seen(state: Floats, after_break: Bools, before: Floats) -> Floats:
    """Each absent value becomes the one before it. A break forgets them all."""
    state = np.vstack([before, state])
    known = ~np.isnan(state) | np.r_[True, after_break][:, None]
    rows = np.maximum.accumulate(np.where(known, np.arange(len(state))[:, None], 0), axis=0)
    return np.take_along_axis(state, rows, axis=0)[1:]


class PaperFeatures:
    """Learns scales and function codes from `events`. With `indicators`, absent fields are marked as such."""

    def __init__(self, events: Events, indicators: bool) -> None:
        scaled = np.ma.masked_invalid(_to_standardise(events))
        self._mean, spread = scaled.mean(axis=0).filled(0), scaled.std(axis=0).filled(0)
        self._spread = np.where(spread > 0, spread, 1)
        self._functions = np.unique(_columns(events, ("function",)))
        self._indicators = indicators

    def __call__(self, events: Events, before: Floats | None = None) -> tuple[Floats, Floats]:
        """The features, and the process state to give as `before` with the events that follow."""
        scaled = (_to_standardise(events) - self._mean) / self._spread
        plain = _columns(events, _PROCESS[len(_PID) :])
        pressure, mode = plain[:, -2:-1], plain[:, -1:]
        modes = np.where(np.isnan(mode), np.nan, mode == _MODES)
        state = np.hstack([scaled[:, : len(_PID)], plain[:, :-2], np.maximum(pressure, 0), modes])
        if not self._indicators:
            start = np.full(_STATE_WIDTH, np.nan) if before is None else before
            state = _last_seen(state, events.after_break, start)
        parts = [
            _columns(events, ("address", "command response")),
            _columns(events, ("function",)) == self._functions,
            state,
            scaled[:, len(_PID) :],
            *([np.isnan(state)] if self._indicators else []),
        ]
        largest = float(np.finfo(np.float32).max)
        return np.nan_to_num(np.hstack(parts)).clip(-largest, largest), state[-1]
