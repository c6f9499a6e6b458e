"""Events as the dicts that river and users' own detectors take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from firstalarm.replay.events import Events, Ints, Layout

Record = dict[str, Any]


def rows_by_presence(events: Events) -> list[Ints]:
    """The rows of the events, grouped by which fields they have."""
    absent = np.isnan(events.values)
    if not absent.any():
        return [np.arange(len(events))] if len(events) else []
    patterns = np.packbits(absent, axis=1)
    order = np.lexsort(patterns.T)
    changes = (patterns[order[1:]] != patterns[order[:-1]]).any(axis=1)
    return np.split(order, np.flatnonzero(changes) + 1)


def _as_text(records: list[Record], layout: Layout) -> None:
    for name in layout.texts.keys() & records[0].keys():
        texts = layout.texts[name]
        for record in records:
            record[name] = texts.get(record[name]) or f"#{int(record[name]):x}"


def as_records(events: Events) -> NDArray[np.object_]:
    """A dict for each event, holding the fields that it has. Text features are strings."""
    result = np.empty(len(events), object)
    for rows in rows_by_presence(events):
        columns = np.flatnonzero(~np.isnan(events.values[rows[0]]))
        names = [events.layout.features[column] for column in columns]
        records = [dict(zip(names, row)) for row in events.values[np.ix_(rows, columns)].tolist()]  # noqa: B905
        _as_text(records, events.layout)
        result[rows] = records
    return result
