"""Saving the fitted detector."""

from dataclasses import dataclass

from firstalarm.api.extension import Extension


@dataclass
class Saving(Extension):
    pass
