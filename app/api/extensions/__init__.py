"""The features that join a replay, in the order in which their hooks are called."""

from firstalarm.api.extension import Extension
from firstalarm.api.extensions.alerts import Alerts
from firstalarm.api.extensions.evasion import Evasion
from firstalarm.api.extensions.modbus_attacks import ModbusAttacks
from firstalarm.api.extensions.pacing import Pacing
from firstalarm.api.extensions.page import Page
from firstalarm.api.extensions.plant import Plant
from firstalarm.api.extensions.saving import Saving

EXTENSIONS: tuple[type[Extension], ...] = (Plant, ModbusAttacks, Alerts, Saving, Evasion, Pacing, Page)
