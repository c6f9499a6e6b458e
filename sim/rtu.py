"""The remote terminal unit: the sensor, the registers, and the replies that the real one gave."""

import struct
from random import Random

from firstalarm.sim import frames
from firstalarm.sim.conditions import Conditions
from firstalarm.sim.frames import READINGS, SETTINGS, Command
from firstalarm.sim.pipe import Pipe

STEPS_PER_PSI = 87
COUNT_AT_ZERO = 3131
SENSOR_NOISE = 0.012
ILLEGAL_FUNCTION, ILLEGAL_ADDRESS = 1, 2

_READINGS = struct.Struct(">BBBBH8xf")
_RANGE = struct.Struct(">HH")
# What the real unit answered to the function code scan, where that was not "illegal function".
_FIXED_REPLIES = {
    1: b"\x01\x02\x00\x00",
    2: b"\x02\x02\x00\x00",
    4: b"\x84\x02",
    5: b"\x85\x02",
    7: b"\x07\x00",
}


def on_grid(pressure: float) -> float:
    """The nearest value that the sensor can give."""
    return max(0, round(pressure * STEPS_PER_PSI)) / STEPS_PER_PSI


def _refusal(function: int, cause: int) -> bytes:
    return bytes([function | frames.EXCEPTION, cause])


class Rtu:
    def __init__(self, pipe: Pipe, conditions: Conditions, rng: Random) -> None:
        self.pipe, self._conditions, self._rng = pipe, conditions, rng
        self._settings = pipe.command.registers()

    def _readings(self) -> bytes:
        pipe, conditions = self.pipe, self._conditions
        error = self._rng.gauss(conditions.sensor_offset, SENSOR_NOISE * conditions.sensor_noise)
        pressure, status = on_grid(pipe.pressure + error), 0x10 * pipe.pumping + 0x20 * pipe.venting
        count = COUNT_AT_ZERO + round(pressure * STEPS_PER_PSI)
        return _READINGS.pack(0x10, status, 0x0E, status, count, pressure)

    def read(self, address: int, count: int) -> bytes | None:
        """Holding registers, or None if some of them do not exist."""
        first, block = (READINGS, self._readings()) if address < SETTINGS else (SETTINGS, self._settings)
        start = 2 * (address - first)
        return block[start : start + 2 * count] if 0 <= start <= len(block) - 2 * count else None

    def write(self, address: int, data: bytes) -> bool:
        """Whether the registers exist. A write to the readings is accepted and has no effect."""
        start = 2 * (address - SETTINGS)
        if not 0 <= start <= len(self._settings) - len(data):
            return READINGS <= address <= READINGS + frames.READING_COUNT - len(data) // 2
        settings = self._settings[:start] + data + self._settings[start + len(data) :]
        if settings != self._settings:
            self._settings = settings
            self.pipe.obey(Command.from_registers(settings))
        return True

    def serve(self, pdu: bytes) -> bytes:
        function = pdu[0]
        if function not in (frames.READ, frames.WRITE, frames.WRITE_ONE):
            return _FIXED_REPLIES.get(function) or _refusal(function, ILLEGAL_FUNCTION)
        address, count = _RANGE.unpack_from(pdu, 1)
        if function == frames.READ:
            data = self.read(address, count)
            return (
                _refusal(function, ILLEGAL_ADDRESS) if data is None else bytes([function, len(data)]) + data
            )
        written = self.write(address, pdu[6:] if function == frames.WRITE else pdu[3:])
        return pdu[:5] if written else _refusal(function, ILLEGAL_ADDRESS)

    def answer(self, frame: bytes, time: float) -> bytes | None:
        """The reply, if the frame is for this unit. Like the real one, it does not look at the check."""
        if frame[0] != frames.UNIT:
            return None
        self.pipe.advance(time)
        return frames.seal(frame[:1] + self.serve(frame[1:-2]))
