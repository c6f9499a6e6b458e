"""Reading a table's time column, however it is spelt, as nanoseconds in UTC."""

import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstalarm.replay.cells import from_texts, to_numpy
from firstalarm.replay.events import Ints
from firstalarm.replay.readers.block import Block, first_true, is_text, trimmed
from firstalarm.replay.units import SECOND

# The years 1900 to 2150, which leaves room in 64 bits for any duration to be added.
_EARLIEST, _LATEST = -2_208_988_800 * SECOND, 5_711_817_600 * SECOND
_DAY_AND_MONTH = (
    r"^(?P<a>\d{1,2})(?P<mark>[-/.])(?P<b>\d{1,2})[-/.](?P<year>\d{4}|\d{2})(?P<rest>(?:[ T,].*)?)$"
)
_CLOCK_ONLY = r"^\d{1,2}:\d{2}"
_DATE = re.compile(r"\d{4}[-/]\d{1,2}[-/]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{4}\b|\d{1,2}:\d{2}:\d{2}($|[. ])")


def holds_times(block: Block, name: str) -> bool:
    column = block.column(name)
    if not is_text(column):
        return bool(pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type))
    sample = trimmed(column).drop_null()[:20].to_pylist()
    return bool(sample) and all(map(_DATE.match, sample))


def _from_numerals(block: Block, name: str, text: pa.Array) -> Ints:
    """Seconds, or by their size milli-, micro- or nanoseconds since 1970. Exact, which floats are not."""
    rough = np.abs(to_numpy(text.cast(pa.float64())))
    typical = np.median(rough)
    if 1.97e13 < typical < 2.15e13:
        return _from_dates(block, name, pc.replace_substring_regex(text, r"^(\d{8})", r"\1T"))
    digits = 9 - 3 * int(np.searchsorted([1e11, 1e14, 1e17], typical))
    unit = block.spelling.time_units.setdefault(name, 10**digits)
    if not (possible := rough * unit < _LATEST).all():
        block.fail(int(possible.argmin()), name, "is not a time in the years 1900 to 2150")
    fixed = pc.cast(text, pa.decimal128(38, len(str(unit)) - 1), safe=False)
    return np.frombuffer(fixed.buffers()[1], np.int64)[2 * fixed.offset :: 2][: len(fixed)].copy()


def _year_first(block: Block, name: str, text: pa.Array) -> pa.Array:
    """Respell dates such as 3/7/2017, once it is certain which part is the day."""
    parts = pc.extract_regex(text, _DAY_AND_MONTH)
    if parts.null_count == len(parts):
        return text
    a, mark, b, year, rest = parts.flatten()
    first, second = a.cast(pa.int64()), b.cast(pa.int64())
    if block.spelling.dates is None:
        if pc.max(first).as_py() > 12 or mark.drop_null()[0].as_py() == ".":
            block.spelling.dates = "day-first"
        elif pc.max(second).as_py() > 12:
            block.spelling.dates = "month-first"
        elif (row := first_true(pc.not_equal(first, second))) is not None:
            block.fail(
                row, name, "could be day first or month first. Add --dates day-first or --dates month-first"
            )
    day, month = (b, a) if block.spelling.dates == "month-first" else (a, b)
    year = pc.replace_substring_regex(
        pc.replace_substring_regex(year, r"^([0-6]\d)$", r"20\1"), r"^(\d\d)$", r"19\1"
    )
    date = pc.binary_join_element_wise(year, pc.utf8_lpad(month, 2, "0"), pc.utf8_lpad(day, 2, "0"), "-")
    if (row := first_true(pc.greater(month.cast(pa.int64()), 12))) is not None:
        block.fail(row, name, f"is not a {block.spelling.dates} date, as the others are")
    return pc.coalesce(pc.binary_join_element_wise(date, rest, ""), text)


def _iso(text: pa.Array) -> Ints | None:
    for zone in (None, "UTC"):
        try:
            # A failing cast is slow on a long column, so a short one is tried first.
            text[:1].cast(pa.timestamp("ns", zone))
            return to_numpy(text.cast(pa.timestamp("ns", zone)).cast(pa.int64()))
        except pa.ArrowInvalid:
            continue
    return None


def _from_dates(block: Block, name: str, text: pa.Array) -> Ints:
    if (times := _iso(text)) is not None:
        return times
    if (row := first_true(pc.match_substring_regex(text, _CLOCK_ONLY))) is not None:
        block.fail(row, name, "has no date. Save the column with dates, or as seconds")
    text = _year_first(block, name, text.cast(pa.string()))
    if (times := _iso(text)) is not None:
        return times
    import pandas as pd

    distinct = text.dictionary_encode()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parsed = pd.to_datetime(distinct.dictionary.to_pylist(), format="mixed", utc=True, errors="coerce")
    index = distinct.indices.to_numpy()
    if not (valid := np.asarray((parsed.year >= 1900) & (parsed.year <= 2150))[index]).all():
        block.fail(int(valid.argmin()), name, "is not a time. Use ISO 8601 or seconds since 1970")
    return np.asarray(parsed.as_unit("ns").asi8[index])


def _in_nanoseconds(column: pa.Array) -> Ints:
    unit = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}[column.type.unit]
    # Clipped just outside the years allowed, so that the product cannot overflow.
    return to_numpy(column.cast(pa.int64())).clip(_EARLIEST // unit - 1, _LATEST // unit + 1) * unit


def is_clock_only(block: Block, name: str) -> bool:
    column = block.column(name)
    if not is_text(column):
        return bool(pa.types.is_time(column.type))
    return bool(pc.match_substring_regex(trimmed(column[:1]), _CLOCK_ONLY).true_count)


def read_times(block: Block, name: str, date: str | None = None) -> Ints:
    """`date` is the column with the day, if this one has only the time of day."""
    column = block.column(name)
    if date is not None:
        day, clock = (trimmed(part.cast(pa.string())) for part in (block.column(date), column))
        column = pc.binary_join_element_wise(day, clock, from_texts([" "])[0])
    if is_text(column):
        column = trimmed(column)
    if (row := first_true(pc.is_null(column, nan_is_null=True))) is not None:
        block.fail(row, name, "stands where a time is needed")
    if pa.types.is_duration(column.type) or pa.types.is_timestamp(column.type):
        times = _in_nanoseconds(column)
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        # A float's shortest spelling is the decimal that it was read from.
        times = _from_numerals(block, name, column.cast(pa.string()))
    elif not is_text(column):
        times = _from_dates(block, name, column.cast(pa.string()))
    elif pc.match_substring_regex(column[:100], r"^[-+]?[\d.,' ]+([eE][-+]?\d+)?$").true_count * 2 <= len(
        column[:100]
    ):
        times = _from_dates(block, name, column)
    else:
        plain = pc.utf8_is_decimal(pc.replace_substring(column, ".", "", max_replacements=1)).false_count == 0
        times = _from_numerals(
            block, name, column if plain and block.spelling.decimal_mark == "." else block.numerals(name)
        )
    if not (possible := (times >= _EARLIEST) & (times <= _LATEST)).all():
        block.fail(int(possible.argmin()), name, "is not a time in the years 1900 to 2150")
    return np.asarray(times)
