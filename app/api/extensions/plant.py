"""Attacks from the simulated plant, and the time to harm."""

from dataclasses import dataclass

from firstalarm.api.extension import Extension


@dataclass
class Plant(Extension):
    pass
