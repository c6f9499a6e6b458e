"""What a known kind of table must say about itself, and the parts that such recipes share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from firstalarm.replay.capture import Attack, Capture, CaptureBuilder
from firstalarm.replay.errors import InputError
from firstalarm.replay.events import BENIGN, Chunk, Floats, Ints, Kind, text_code
from firstalarm.replay.readers.block import ABSENT, Block, plain_name
from firstalarm.replay.readers.options import ReadOptions
from firstalarm.replay.units import LONGEST

# Past this many values of one text feature, further ones keep their identity and lose their spelling.
MAX_TEXTS = 65_536


class Recipe(ABC):
    """Turns the blocks of one table into events. It is made from the table's first rows."""

    name: ClassVar[str]
    kind: Kind
    timed: bool = True
    # Each feature's name, and the column that it comes from.
    features: dict[str, str]
    text_features: frozenset[str] = frozenset()

    def __init__(self, sample: Block, options: ReadOptions) -> None:
        self._file = sample.file
        self._columns: dict[str, str] = {}
        for name in sample.table.column_names:
            self._columns.setdefault(plain_name(name), name)

    @staticmethod
    @abstractmethod
    def recognises(names: set[str], options: ReadOptions) -> bool:
        """Whether a header with these `plain_name`s is of this kind, even if some column is missing."""

    @abstractmethod
    def decode(self, block: Block, builder: CaptureBuilder) -> Chunk:
        """The block's events, with `values` in the order of `features` and `record` set."""

    def finish(self, capture: Capture) -> Capture:
        """Add what is known about the whole capture."""
        return capture

    @property
    def numeric_columns(self) -> set[str]:
        return {column for name, column in self.features.items() if name not in self.text_features}

    def find(self, *names: str) -> str | None:
        """The first of these columns that the table has, as the table spells it."""
        return next((self._columns[key] for key in map(plain_name, names) if key in self._columns), None)

    def need(self, *names: str) -> str:
        if (column := self.find(*names)) is None:
            raise InputError(f"{self._file}: the column {names[0]!r} is missing from this {self.name} file.")
        return column

    def text_codes(self, block: Block, column: str) -> tuple[Ints, list[str], list[float]]:
        """A text column as indices into its distinct values, those values, and their numbers."""
        index, texts = block.texts(column)
        return index, texts, [math.nan if text in ABSENT else text_code(text) for text in texts]

    def values(self, block: Block, builder: CaptureBuilder) -> Floats:
        by_column = np.empty((len(self.features), len(block)))
        for row, (name, column) in zip(by_column, self.features.items(), strict=True):
            if name in self.text_features:
                index, texts, codes = self.text_codes(block, column)
                row[:] = np.array(codes)[index]
                if len(known := builder.texts.setdefault(name, {})) < MAX_TEXTS:
                    known.update(pair for pair in zip(codes, texts, strict=True) if not math.isnan(pair[0]))
            else:
                row[:] = block.numbers(column)
        return np.ascontiguousarray(by_column.T)


def attack_codes(
    block: Block, columns: Sequence[str], builder: CaptureBuilder, meaning: Callable[..., Attack | None]
) -> Ints:
    """Each row's attack. `meaning` gets the texts of the label columns, and gives None for benign."""
    key = np.zeros(len(block), np.int64)
    encoded = [block.texts(column) for column in columns]
    for index, texts in encoded:
        key = key * len(texts) + index
    _, first_rows, inverse = np.unique(key, return_index=True, return_inverse=True)
    codes = np.empty(len(first_rows), np.int32)
    for which in np.argsort(first_rows):
        row = first_rows[which]
        try:
            attack = meaning(*(texts[index[row]] for index, texts in encoded))
        except InputError as error:
            block.fail(row, columns[0], str(error))
        codes[which] = BENIGN if attack is None else builder.code(attack)
    return codes[inverse]


def flow_times(block: Block, start: Ints, column: str, unit: int) -> dict[str, Any]:
    """A flow's start and its event time: its record does not exist until it ends."""
    duration = np.rint(block.required(column) * unit)
    if not (possible := (duration >= 0) & (duration <= LONGEST)).all():
        block.fail(int(possible.argmin()), column, "is not a possible duration")
    return {"start": start, "time": start + duration.astype(np.int64)}
