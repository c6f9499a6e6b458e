"""The run folder: it appears whole or not at all, and never replaces another."""

import csv
import errno
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firstalarm.replay.errors import InputError, check_format

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
RUN = "run.json"
SCORES = "scores.parquet"
EPISODES = "episodes.csv"
ALARMS = "alarms.jsonl"
ROSTER = "roster.parquet"
CALIBRATION = "calibration.parquet"
REPORT = "report.html"
# A spreadsheet runs a cell that starts with one of these. With the apostrophe, the guard can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def _taken(path: Path) -> InputError:
    return InputError(f"{path}: it already exists, and results are never replaced. Choose another --out.")


def check_free(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir()) or path.samefile(".")):
        raise _taken(path)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yields a hidden folder to fill, which takes the name `path` only if all goes well."""
    check_free(path)
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.unfinished-{secrets.token_hex(4)}")
    draft.mkdir()
    try:
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")):
            with file.open("rb+") as opened:
                os.fsync(opened.fileno())
        try:
            draft.rename(target)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                raise _taken(path) from None
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def to_json(document: Any) -> str:
    return json.dumps(document, indent=2, allow_nan=False)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for row in ([columns], rows):
            writer.writerows(
                [
                    f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
                    for cell in cells
                ]
                for cells in row
            )


def read_csv(path: Path, texts: Sequence[str]) -> "pd.DataFrame":
    """Undoes `write_csv`. `texts` are the columns that hold users' text."""
    import pandas as pd

    # pandas before 3.1 drops a float's last digits unless asked not to. Later ones deprecate the asking.
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    precision: dict[str, Any] = {} if is_exact else {"float_precision": "round_trip"}
    frame = pd.read_csv(
        path, dtype=dict.fromkeys(texts, "string"), keep_default_na=False, na_values=[""], **precision
    )
    return frame.assign(**{name: frame[name].str.removeprefix("'") for name in texts})


def read_run(folder: Path) -> dict[str, Any]:
    try:
        run: dict[str, Any] = json.loads((folder / RUN).read_text(encoding="utf-8"))
        version = int(run["format"])
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder}: this is not a run folder, since it has no {RUN}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / RUN}: the file is damaged ({error}).") from error
    check_format(folder, version, FORMAT)
    return run
