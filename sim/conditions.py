"""What benign drift can change."""

from dataclasses import dataclass


@dataclass(slots=True)
class Conditions:
    """One is shared by the pipe, the sensor, the master and the operator. Factors are 1 as fitted."""

    leak: float = 1.0
    pump: float = 1.0
    sensor_noise: float = 1.0
    # In psi.
    sensor_offset: float = 0.0
    poll_period: float = 1.0
    operator_rate: float = 1.0
    # The chance that the operator goes through with a combination of switches that is rarely used.
    unusual: float = 0.02


LIMITS = {
    "leak": (0, 100),
    "pump": (0, 10),
    "sensor_noise": (0, 100),
    "sensor_offset": (-10, 10),
    "poll_period": (0.1, 5),
    "operator_rate": (0, 10),
    "unusual": (0, 1),
}
