"""The RTU as a pymodbus server and the master as a pymodbus client. No other module imports pymodbus."""

import struct
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from pymodbus.client import AsyncModbusTcpClient
from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusException
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from firstalarm.sim import frames
from firstalarm.sim.frames import READING_COUNT, READINGS, SETTING_COUNT, SETTINGS, UNIT
from firstalarm.sim.rtu import Rtu

# The only address that the plant listens on or connects to.
LOOPBACK = "127.0.0.1"


def _packed(registers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(registers)}H", *registers)


def _unpacked(data: bytes) -> list[int]:
    return list(struct.unpack(f">{len(data) // 2}H", data))


@asynccontextmanager
async def serving(rtu: Rtu, now: Callable[[], float]) -> AsyncIterator[int]:
    """Yields the server's port."""

    async def access(
        function: int,
        first: int,
        address: int,
        count: int,
        registers: list[int],
        values: Sequence[int] | None,
    ) -> ExcCodes | None:
        rtu.pipe.advance(now())
        if function not in (frames.READ, frames.WRITE, frames.WRITE_ONE):
            return ExcCodes.ILLEGAL_ADDRESS
        if values:
            return None if rtu.write(address, _packed(values)) else ExcCodes.ILLEGAL_ADDRESS
        # A single write is answered with what was written, which pymodbus reads back from `registers`.
        if function == frames.READ:
            if (data := rtu.read(address, count)) is None:
                return ExcCodes.ILLEGAL_ADDRESS
            registers[address - first : address - first + count] = _unpacked(data)
        return None

    blocks = [
        SimData(address, count, datatype=DataType.REGISTERS)
        for address, count in ((READINGS, READING_COUNT), (SETTINGS, SETTING_COUNT))
    ]
    server = ModbusTcpServer(SimDevice(UNIT, blocks, action=access), address=(LOOPBACK, 0))
    await server.serve_forever(background=True)
    try:
        yield server.transport.sockets[0].getsockname()[1]  # type: ignore[attr-defined]
    finally:
        await server.shutdown()


class Master:
    """A request that gets no good reply takes the whole timeout, as it did on the real plant."""

    def __init__(self, port: int, timeout: float) -> None:
        self._client = AsyncModbusTcpClient(LOOPBACK, port=port, timeout=timeout, retries=0)
        self._client.set_max_no_responses(2**62)

    async def connect(self) -> None:
        if not await self._client.connect():
            raise ConnectionError("the master cannot reach the plant on loopback")

    async def read_pressure(self) -> float | None:
        try:
            reply = await self._client.read_holding_registers(READINGS, count=READING_COUNT, device_id=UNIT)
        except ModbusException:
            return None
        return None if reply.isError() else float(*struct.unpack(">f", _packed(reply.registers[-2:])))

    async def write(self, command: frames.Command) -> bool:
        """Whether any reply came."""
        try:
            await self._client.write_registers(SETTINGS, _unpacked(command.registers()), device_id=UNIT)
        except ModbusException:
            return False
        return True

    def close(self) -> None:
        self._client.close()
