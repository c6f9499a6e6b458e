"""What the tests of table readers share."""

import lzma

import numpy as np

import firstalarm
from support import real


def labels(capture):
    """Each event's attack name, or None."""
    names = [*(attack.name for attack in capture.attacks), None]
    return [names[code] for code in capture.read(values=False).attack]


def column(capture, name):
    values = capture.read().values[:, capture.layout.features.index(name)]
    texts = capture.layout.texts.get(name)
    return values if texts is None else [texts.get(code) for code in values]


def assert_same_events(first, second, columns=("time", "start", "values", "link", "message")):
    assert first.layout == second.layout
    assert labels(first) == labels(second)
    ours, theirs = first.read(), second.read()
    for name in columns:
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), name)


def read_text(folder, text, name="table.csv", **options):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return firstalarm.read(path, **options)


def first_lines(name, count):
    with lzma.open(real(name), "rt", encoding="utf-8") as file:
        return [next(file) for _ in range(count)]
