"""Generic Modbus attacks, aimed at a capture's own units and registers."""

from dataclasses import dataclass

from firstalarm.api.extension import Extension


@dataclass
class ModbusAttacks(Extension):
    pass
