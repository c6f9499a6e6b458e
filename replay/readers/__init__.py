"""Readers. A format is recognised by its content, never by a file's name."""

import os
from typing import TYPE_CHECKING, TypeAlias

from firstalarm.replay.capture import Capture
from firstalarm.replay.errors import InputError
from firstalarm.replay.readers.options import ReadOptions
from firstalarm.replay.readers.source import open_source
from firstalarm.replay.readers.tables import read_frame, read_tables

if TYPE_CHECKING:
    import pandas as pd

Readable: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Capture"


def read(capture: Readable, options: ReadOptions | None = None) -> Capture:
    """Read a file, folder, zip, pipe or DataFrame."""
    options = options or ReadOptions()
    if isinstance(capture, Capture):
        return capture
    if isinstance(capture, str | os.PathLike):
        with open_source(os.fspath(capture)) as source:
            return read_tables(source, options)
    if not hasattr(capture, "iloc"):
        raise InputError(f"a capture is a path or a pandas DataFrame, not a {type(capture).__name__}.")
    return read_frame(capture, options)
