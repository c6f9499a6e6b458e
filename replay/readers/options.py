"""What the user can say about a file that its content does not."""

from dataclasses import dataclass
from typing import Literal, get_args

from firstalarm.replay.errors import unknown_name

DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name."""

    dates: DateOrder | None = None

    def __post_init__(self) -> None:
        if self.dates not in (None, *get_args(DateOrder)):
            raise unknown_name("--dates order", str(self.dates), get_args(DateOrder))
