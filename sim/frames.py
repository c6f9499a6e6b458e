"""The pipeline's Modbus frames, and their rows in the layout of the real capture.

A frame is the unit, the PDU and the two characters of its check. A body is a frame without the check.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
from math import nan
from typing import Any, NamedTuple

import numpy as np

from firstalarm.replay import gas
from firstalarm.replay.events import Chunk, Ints, Layout, message_code

LAYOUT = Layout("packet", gas.FIELDS)
UNIT = 4
READ, WRITE_ONE, WRITE = 3, 6, 16
EXCEPTION = 0x80
READINGS, READING_COUNT = 2999, 9
SETTINGS, SETTING_COUNT = 3049, 18
OFF, MANUAL, AUTOMATIC = 0, 1, 2
# The control scheme. With 0, the controller works the pump.
BY_SOLENOID = 1
LARGEST_FLOAT = 3.4e38

_CHECKS = [int(check).to_bytes(2) for check in gas.CHECKSUM_OF_LRC]
_SETTINGS = struct.Struct(">4H4xfB3x4f")
_FLOAT = struct.Struct(">f")
_WRITE_HEAD = struct.pack(">BBHHB", UNIT, WRITE, SETTINGS, SETTING_COUNT, 2 * SETTING_COUNT)
_READING_HEAD = bytes([UNIT, READ, 2 * READING_COUNT])
_NO_SETTINGS = (nan,) * 10


class Command(NamedTuple):
    """The settings that the master writes in every poll, in the order of their registers."""

    control_scheme: int = BY_SOLENOID
    system_mode: int = OFF
    pump: int = 0
    solenoid: int = 0
    setpoint: float = 10.0
    gain: int = 115
    reset_rate: float = 0.2
    rate: float = 0.0
    deadband: float = 0.5
    cycle_time: float = 1.0

    def registers(self) -> bytes:
        return _SETTINGS.pack(*self)

    @classmethod
    def from_registers(cls, registers: bytes) -> "Command":
        values: list[Any] = [_as_printed(v) if type(v) is float else v for v in _SETTINGS.unpack(registers)]
        return cls(*values)


COMMAND_FIELDS = tuple(name.replace("_", " ") for name in Command._fields)
_IN_ROW_ORDER = [COMMAND_FIELDS.index(name) for name in gas.FIELDS if name in COMMAND_FIELDS]


def _as_printed(value: float) -> float:
    """The real capture has six significant digits, and a detector may move between it and ours."""
    return float(f"{value:g}")


def _packed(value: float) -> bytes:
    return _FLOAT.pack(max(-LARGEST_FLOAT, min(value, LARGEST_FLOAT)))


def as_received(value: float) -> float:
    """A number after its passage through a frame."""
    return _as_printed(_FLOAT.unpack(_packed(value))[0])


def seal(body: bytes) -> bytes:
    return body + _CHECKS[-sum(body) & 0xFF]


READ_REQUEST = seal(struct.pack(">BBHH", UNIT, READ, READINGS, READING_COUNT))


@lru_cache(64)
def write_request(command: Command) -> bytes:
    return seal(_WRITE_HEAD + command.registers())


@lru_cache(64)
def command_in(frame: bytes) -> Command | None:
    """The settings in a write of all of them."""
    if len(frame) != len(_WRITE_HEAD) + _SETTINGS.size + 2 or not frame.startswith(_WRITE_HEAD):
        return None
    return Command.from_registers(frame[len(_WRITE_HEAD) : -2])


def pressure_in(frame: bytes) -> float | None:
    """The pressure in a reply to the master's read."""
    if len(frame) != 2 * READING_COUNT + 5 or not frame.startswith(_READING_HEAD):
        return None
    return _as_printed(_FLOAT.unpack(frame[-6:-2])[0])


def with_pressure(frame: bytes, pressure: float) -> bytes:
    return seal(frame[:-6] + _packed(pressure))


def to_tcp(frame: bytes) -> bytes:
    """Modbus/TCP has no check. A bad one on a write travels as two surplus bytes, as in our pcap files."""
    return frame if command_in(frame) and seal(frame[:-2]) != frame else frame[:-2]


def from_tcp(body: bytes) -> bytes:
    return body if command_in(body) else seal(body)


@lru_cache(4096)
def _row(frame: bytes, is_reply: bool) -> bytes:
    command, pressure = (None, pressure_in(frame)) if is_reply else (command_in(frame), None)
    return struct.pack(
        f"{len(gas.FIELDS)}d",
        *(frame[0], frame[1], 2 * len(frame)),
        *([command[position] for position in _IN_ROW_ORDER] if command else _NO_SETTINGS),
        *(nan if pressure is None else pressure, int.from_bytes(frame[-2:]), not is_reply),
    )


def as_chunk(time: Ints, frames: Sequence[bytes], replies: Sequence[bool], **columns: Any) -> Chunk:
    values = np.frombuffer(bytearray().join(map(_row, frames, replies))).reshape(-1, len(gas.FIELDS))
    messages = [message_code(f[1] % EXCEPTION, reply) for f, reply in zip(frames, replies, strict=True)]
    return Chunk.of(time, values, message=messages, **columns)
