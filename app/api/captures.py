"""From what a user names to captures."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from firstalarm.replay import readers
from firstalarm.replay.capture import Capture
from firstalarm.replay.options import sort_options
from firstalarm.replay.readers import Readable
from firstalarm.replay.readers.options import ReadOptions

Readables: TypeAlias = "Readable | Sequence[Readable]"


def read_all(captures: Readables, options: ReadOptions) -> list[Capture]:
    """Read one capture or a list of them."""
    listed: Sequence[Any] = captures if isinstance(captures, list | tuple) else [captures]
    return [readers.read(capture, options) for capture in listed]


def read(capture: Readable, **options: Any) -> Capture:
    """Read a capture once, so that many runs can share it. `options` are those of `firstalarm inspect`."""
    return read_all(capture, *sort_options(options, ReadOptions))[0]
