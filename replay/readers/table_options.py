"""What the user can say about a table that its content does not."""

from dataclasses import dataclass
from typing import Literal, get_args

from firstalarm.replay.errors import unknown_name
from firstalarm.replay.options import option

DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class TableOptions:
    dates: DateOrder | None = option(
        None, "How to read a date such as 03/07/2017, where the file leaves it open."
    )

    def __post_init__(self) -> None:
        if self.dates not in (None, *get_args(DateOrder)):
            raise unknown_name("--dates order", str(self.dates), get_args(DateOrder))
