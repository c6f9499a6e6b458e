"""An attacker who perturbs events until the detector lets them pass."""

from dataclasses import dataclass

from firstalarm.api.extension import Extension


@dataclass
class Evasion(Extension):
    pass
