"""The run's report.html."""

from dataclasses import dataclass

from firstalarm.api.extension import Extension


@dataclass
class Page(Extension):
    pass
