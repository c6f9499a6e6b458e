"""What the user can say about a capture that its content does not."""

from dataclasses import dataclass

from firstalarm.replay.readers.table_options import TableOptions


@dataclass(frozen=True)
class ReadOptions(TableOptions):
    """Each field is the command-line option of the same name."""
