"""Scoring the alerts of an IDS that was run on the capture."""

from dataclasses import dataclass

from firstalarm.api.extension import Extension


@dataclass
class Alerts(Extension):
    pass
