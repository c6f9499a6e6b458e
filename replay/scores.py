"""`scores.parquet`, a row per replayed event, and the roster of episodes that its rows refer to."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from firstalarm.replay.episodes import NO_EPISODE
from firstalarm.replay.events import Bools, Columns, Floats, Ints, Kind
from firstalarm.replay.spans import Spans

KINDS: tuple[Kind, ...] = get_args(Kind)
GROUP_ROWS = 2**16
_TIMESTAMP = pa.timestamp("ns", "UTC")
Texts = NDArray[np.object_]


@dataclass(slots=True, eq=False)
class Scored(Columns):
    time: Ints
    start: Ints
    score: Floats
    flagged: Bools
    episode: Ints  # row of the roster, or NO_EPISODE
    kind: Ints  # index into KINDS
    message: Ints
    source: Ints  # index into the run's files
    record: Ints
    after_label: Bools  # a label of this event's attack had reached the detector
    reason: Texts


@dataclass(slots=True, eq=False)
class Roster(Columns):
    """The episodes that reach into the replay. An episode's number is its row."""

    time: Ints  # the onset
    end: Ints
    kind: Ints
    attack: Texts  # None for a placebo
    category: Texts
    injected: Bools
    counted: Bools  # False if it straddles the training boundary
    donor: Texts

    @property
    def is_attack(self) -> Bools:
        return np.asarray(self.attack != None)  # noqa: E711

    def spans(self, kind: Kind) -> Spans:
        rows = self.is_attack & (self.kind == KINDS.index(kind))
        return Spans.covering(self.time[rows], self.end[rows])

    def save(self, path: Path) -> None:
        pq.write_table(pa.table({name: getattr(self, name) for name in self.__match_args__}), path)

    @classmethod
    def load(cls, path: Path) -> Self:
        table = pq.ParquetFile(path).read()
        return cls(*(table[name].to_numpy() for name in cls.__match_args__))


def _dictionary(texts: Sequence[str | None] | Texts) -> pa.DictionaryArray:
    return pa.array(texts, pa.string()).dictionary_encode()


class ScoresWriter:
    """Writes on a second thread, while the detector scores the next chunk."""

    def __init__(self, path: Path, roster: Callable[[], Roster], files: Sequence[str]) -> None:
        self._path, self._roster = path, roster
        self._kinds, self._files = _dictionary(KINDS), _dictionary(files)
        self._waiting: list[Scored] = []
        self._rows = 0
        self._file: pq.ParquetWriter | None = None
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self._flush()
                self._flush()
        finally:
            self._thread.shutdown()
            if self._file is not None:
                self._file.close()

    def add(self, scored: Scored) -> None:
        self._waiting.append(scored)
        self._rows += len(scored)
        if self._rows >= GROUP_ROWS:
            self._flush()

    def _flush(self) -> None:
        if self._writing is not None:
            self._writing.result()
        waiting, self._waiting, self._rows = self._waiting, [], 0
        self._writing = self._thread.submit(self._write, waiting, self._roster()) if waiting else None

    def _write(self, waiting: list[Scored], roster: Roster) -> None:
        scored = Scored.concat(waiting)
        episode = pa.array(scored.episode, pa.int32(), mask=scored.episode == NO_EPISODE)
        table = pa.table(
            {
                "time": pa.array(scored.time, _TIMESTAMP),
                "score": scored.score,
                "flagged": scored.flagged,
                "attack": _dictionary(roster.attack).take(episode),
                "category": _dictionary(roster.category).take(episode),
                "episode": episode,
                "injected": np.append(roster.injected, False)[scored.episode],
                "counted": np.append(roster.counted, True)[scored.episode],
                "after_label": scored.after_label,
                "reason": pa.array(scored.reason, pa.string()),
                "start": pa.array(scored.start, _TIMESTAMP),
                "kind": self._kinds.take(scored.kind),
                "message": scored.message,
                "source": self._files.take(scored.source),
                "record": scored.record,
            }
        )
        if self._file is None:
            self._file = pq.ParquetWriter(
                self._path,
                table.schema,
                use_dictionary=["attack", "category", "reason", "kind", "source", "message", "episode"],
                column_encoding=dict.fromkeys(["time", "start", "record"], "DELTA_BINARY_PACKED"),
                write_statistics=["time"],
                # So that names read back as plain text, not as pandas categories.
                store_schema=False,
            )
        self._file.write_table(table, GROUP_ROWS * 4)


def _decoded(column: pa.DictionaryArray, names: Sequence[str]) -> Ints:
    position = {name: number for number, name in enumerate(names)}
    return np.asarray(
        np.array([position[name] for name in column.dictionary.to_pylist()])[column.indices.to_numpy()]
    )


def read_scores(path: Path, files: Sequence[str]) -> Iterator[Scored]:
    with pq.ParquetFile(path, read_dictionary=["kind", "source", "reason"], pre_buffer=False) as file:
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, Scored.__match_args__)
            columns: dict[str, Any] = {name: table[name].combine_chunks() for name in table.column_names}
            reasons = columns.pop("reason")
            texts = np.array([*reasons.dictionary.to_pylist(), None], object)
            yield Scored(
                time=columns.pop("time").cast(pa.int64()).to_numpy(),
                start=columns.pop("start").cast(pa.int64()).to_numpy(),
                episode=columns.pop("episode").fill_null(NO_EPISODE).to_numpy(),
                kind=_decoded(columns.pop("kind"), KINDS),
                source=_decoded(columns.pop("source"), files),
                reason=texts[reasons.indices.fill_null(-1).to_numpy()],
                **{name: column.to_numpy(zero_copy_only=False) for name, column in columns.items()},
            )
