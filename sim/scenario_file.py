"""Reading a scenario from TOML."""

import hashlib
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from firstalarm.replay.errors import InputError, unknown_name
from firstalarm.replay.units import SECOND, parse_duration
from firstalarm.sim.scenario import Campaign, Drift, Scenario

MAX_BYTES = 2**21
RANDOM = "random"
# Is given a key and its value, and checks and converts the value.
Reader = Callable[[str, Any], Any]


@contextmanager
def _within(place: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _typed(what: str, *types: type) -> Reader:
    def read(key: str, value: Any) -> Any:
        if type(value) not in types:
            raise InputError(f"{key} is {value!r}, and must be {what}.")
        return value

    return read


_number, _whole = _typed("a number", int, float), _typed("a whole number", int)


def _text(key: str, value: Any) -> str:
    return str(_typed("text", str, int, float)(key, value)).strip()


def _word(key: str, value: Any) -> str:
    return _text(key, value).lower().replace("-", "_").replace(" ", "_")


def _seconds(key: str, value: Any) -> float:
    return parse_duration(value, key) / SECOND


def _pair(key: str, value: Any) -> tuple[float, ...]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{key} is {value!r}, and must be two numbers such as [0, 25].")
    return tuple(_number(key, number) for number in value)


def _read(table: Mapping[str, Any], readers: Mapping[str, Reader], *required: str) -> dict[str, Any]:
    values = {}
    for spelt, value in table.items():
        if (key := _word("a key", spelt)) not in readers:
            raise unknown_name("key", spelt, readers)
        if key in values:
            raise InputError(f"{key} is given twice.")
        values[key] = readers[key](key, value)
    for key in required:
        if key not in values:
            raise InputError(f"{key} is missing.")
    return values


def _tables(make: Callable[[Mapping[str, Any]], Any]) -> Reader:
    def read(key: str, value: Any) -> tuple[Any, ...]:
        made = []
        for number, table in enumerate(value if isinstance(value, list) else [value], 1):
            with _within(f"{key} {number}"):
                made.append(make(_typed(f"a table under [[{key}]]", dict)("it", table)))
        return tuple(made)

    return read


def _campaign(table: Mapping[str, Any]) -> Campaign:
    def every(key: str, value: Any) -> float | None:
        return None if str(value).lower() == RANDOM else _seconds(key, value)

    def names(key: str, value: Any) -> tuple[str, ...]:
        return tuple(_text(key, name) for name in (value if isinstance(value, list) else [value]))

    times = {"at": _seconds, "duration": _seconds, "every": every}
    values = _read(table, {"name": names, "strength": _number, "count": _whole} | times, "name")
    return Campaign(values.pop("name"), **({} if "every" in values else {"count": 1}) | values)


def _drift(table: Mapping[str, Any]) -> Drift:
    return Drift(
        **_read(table, {"what": _word, "to": _number, "at": _seconds, "over": _seconds}, "what", "to")
    )


def load_scenario(path: Path) -> tuple[Scenario, str]:
    """The scenario and the file's SHA-256."""
    with _within(path):
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise InputError(f"a scenario is at most {MAX_BYTES // 2**20} MiB.")
            document = tomllib.loads(content.decode("utf-8-sig"))
        except OSError as error:
            raise InputError(f"{error.strerror}.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"this is not TOML in UTF-8: {error}") from None
        readers = {"hours": _number, "seed": _whole, "operator": _word, "safe_range": _pair, "train": _text}
        values = _read(document, readers | {"attack": _tables(_campaign), "drift": _tables(_drift)})
        scenario = Scenario(campaigns=values.pop("attack", ()), drifts=values.pop("drift", ()), **values)
        for number, campaign in enumerate(scenario.campaigns, 1):
            if (campaign.at or 0) >= scenario.seconds:
                raise InputError(f"attack {number}: it starts after the scenario's {scenario.hours:g} hours.")
        return scenario, hashlib.sha256(content).hexdigest()
