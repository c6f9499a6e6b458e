"""Times and durations. Inside the product both are integer nanoseconds, and times are UTC."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from firstalarm.replay.errors import InputError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# Keeps a time plus a duration inside 64 bits.
LONGEST = 36_500 * DAY

Duration = str | float | timedelta

_UNITS = {"us": 10**3, "ms": 10**6, "s": SECOND, "sec": SECOND, "m": MINUTE, "min": MINUTE, "h": HOUR}
_UNITS |= {
    "second": SECOND,
    "minute": MINUTE,
    "hour": HOUR,
    "d": DAY,
    "day": DAY,
    "w": 7 * DAY,
    "week": 7 * DAY,
}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?"
_PART = re.compile(rf"\s*({_NUMBER})\s*([a-z]+)\s*")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_duration(value: Duration, option: str) -> int:
    """Read ``90``, ``30s``, ``10m`` or ``1h30m``. A bare number is seconds.

    >>> parse_duration("1h30m", "--hold-off") // SECOND
    5400
    """
    text = str(value.total_seconds() if isinstance(value, timedelta) else value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        text += "s"
    parts = [(n, _UNITS.get(unit) or _UNITS.get(unit.removesuffix("s"))) for n, unit in _PART.findall(text)]
    if not parts or _PART.sub("", text) or not all(unit for _, unit in parts):
        raise InputError(f"{option}: {value!r} is not a duration. Write it like 30s, 10m, 2h or 1d.")
    total = sum(int(Decimal(number) * (unit or 0)) for number, unit in parts)
    if total > LONGEST:
        raise InputError(f"{option}: {value!r} is longer than the limit of 100 years.")
    return total


def parse_time(value: str | datetime, option: str) -> int:
    """Read an ISO 8601 date or time. One without a zone is UTC."""
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value.strip())
    except ValueError:
        raise InputError(f"{option}: {value!r} is not a time. Write it like 2017-07-04T09:30:00.") from None
    if not 1900 <= moment.year <= 2150:
        raise InputError(f"{option}: {value!r} is outside the years 1900 to 2150.")
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def to_nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts attack 2 before attack 10."""
    return [
        (int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.casefold())
    ]


def is_time(text: str) -> bool:
    return re.match(r"\s*\d{4}-\d", text) is not None


def format_time(time: int) -> str:
    """ISO 8601 in UTC, to the microsecond."""
    moment = _EPOCH + timedelta(microseconds=int(time) // 1000)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def format_seconds(seconds: float, resolution: float = 0.0) -> str:
    """A duration for people, never finer than the clock that measured it.

    >>> format_seconds(119.3), format_seconds(0.0, resolution=60), format_seconds(7200)
    ('119 s', '< 1 min', '2.0 h')
    """
    if resolution >= 1 and seconds < resolution:
        return "< " + (f"{resolution / 60:g} min" if resolution >= 60 else f"{resolution:g} s")
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    if seconds >= 600 or resolution >= 60:
        return f"{seconds / 60:.0f} min"
    if seconds >= 10 or resolution >= 1 or seconds == 0:
        return f"{seconds:.0f} s"
    return f"{seconds:.1f} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"
