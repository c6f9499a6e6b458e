"""Writing a capture in the format that a file name's ending asks for."""

import importlib
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from firstalarm.replay.capture import Capture
from firstalarm.replay.errors import InputError

Writer = Callable[[Capture, Path], object]
_WRITERS = {
    ".parquet": "writers.parquet:write_parquet",
    ".ipal": "writers.ipal:write_ipal",
    ".ipal.gz": "writers.ipal:write_ipal",
    ".jsonl": "writers.ipal:write_ipal",
    ".jsonl.gz": "writers.ipal:write_ipal",
    ".pcap": "modbus.export:write_pcap",
}


def format_ending(path: Path) -> str:
    for ending in _WRITERS:
        if path.name.lower().endswith(ending):
            return ending
    raise InputError(f"{path}: the name must end in one of {', '.join(_WRITERS)}, which sets the format.")


def check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path}: it already exists, and is never replaced. Choose another name.")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a hidden file to write, with the same ending. It takes the name `path` only if all goes well."""
    check_new(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".unfinished-{secrets.token_hex(4)}-{path.name.lower()[-40:]}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        check_new(path)
        # Of two writers that both got this far, only one can create the name.
        path.touch(exist_ok=False)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def writer_for(path: Path) -> Writer:
    module, name = _WRITERS[format_ending(path)].split(":")
    writer: Writer = getattr(importlib.import_module(f"firstalarm.replay.{module}"), name)
    return writer


def write_capture(capture: Capture, path: str | os.PathLike[str]) -> None:
    """The file appears whole or not at all, and never replaces another."""
    target = Path(path).expanduser()
    write = writer_for(target)
    with whole_file(target) as draft:
        write(capture, draft)
