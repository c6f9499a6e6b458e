"""Replaying against the clock."""

from dataclasses import dataclass

from firstalarm.api.extension import Extension


@dataclass
class Pacing(Extension):
    pass
