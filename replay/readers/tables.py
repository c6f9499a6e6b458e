"""Reading tables: choosing the recipe for each file, and collecting its blocks into a capture."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from firstalarm.replay.capture import MAX_FEATURES, Capture, CaptureBuilder
from firstalarm.replay.errors import InputError
from firstalarm.replay.readers.block import Block, Spelling, plain_name
from firstalarm.replay.readers.delimited import HEAD_BYTES, DelimitedReader, candidate_headers, unique_names
from firstalarm.replay.readers.gas_table import GasTable
from firstalarm.replay.readers.newcicids import NewCicids
from firstalarm.replay.readers.options import ReadOptions
from firstalarm.replay.readers.plain_table import PlainTable
from firstalarm.replay.readers.recipe import Recipe
from firstalarm.replay.readers.source import Member, Source

if TYPE_CHECKING:
    import pandas as pd

RECIPES: tuple[type[Recipe], ...] = (GasTable, NewCicids, PlainTable)
FRAME_CELLS = 2**20

# A table's recipe, its syntax and its rows.
Opened = tuple[Recipe, str, Iterable[Block]]


def _recipe_for(names: Iterable[str], file: str, options: ReadOptions) -> type[Recipe] | None:
    plain = set(map(plain_name, names))
    if len(plain) > MAX_FEATURES:
        raise InputError(f"{file}: {len(plain):,} columns are more than the limit of {MAX_FEATURES:,}.")
    return next((recipe for recipe in RECIPES if recipe.recognises(plain, options)), None)


def _open_text(member: Member, options: ReadOptions, skipped: Counter[str]) -> Opened:
    head = member.head(HEAD_BYTES)
    if not head.strip():
        raise InputError(f"{member.name}: the file is empty.")
    headers = []
    for header in candidate_headers(head, member.name):
        headers.append(header)
        if recipe_type := _recipe_for(header.names, member.name, options):
            break
    else:
        if not headers:
            raise InputError(
                f"{member.name}: this is not a table with a header, nor a format that firstalarm knows."
            )
        # The plain recipe will say which column the likeliest header lacks.
        header, recipe_type = max(headers, key=lambda header: len(header.names)), PlainTable
    reader = DelimitedReader(member, header, Spelling(dates=options.dates), skipped)
    sample = reader.sample()
    sample.decimal_mark()
    recipe = recipe_type(sample, options)
    reader.numeric = recipe.numeric_columns
    return recipe, header.syntax, reader


def _collect(tables: Iterable[tuple[str, Opened]], name: str, sha256: str, skipped: Counter[str]) -> Capture:
    builder, first = None, None
    for file, (recipe, syntax, blocks) in tables:
        first = first or recipe
        builder = builder if builder is not None else CaptureBuilder(recipe.kind, timed=recipe.timed)
        if (recipe.name, recipe.kind) != (first.name, first.kind):
            raise InputError(
                f"{file}: its format differs from that of {builder.files[0]}. Name them as two captures."
            )
        builder.files.append(file)
        for block in blocks:
            chunk = recipe.decode(block, builder)
            chunk.source[:] = len(builder.files) - 1
            builder.add(chunk, list(recipe.features))
        format = f"{recipe.name} ({syntax})"
    assert builder is not None and first is not None
    builder.skipped.update(skipped)
    return first.finish(builder.finish(name, sha256, format))


def read_tables(source: Source, options: ReadOptions) -> Capture:
    skipped = Counter({"file that is not data": source.ignored})
    tables = ((member.name, _open_text(member, options, skipped)) for member in source.members)
    return _collect(tables, source.name, source.sha256, skipped)


def _frame_blocks(frame: "pd.DataFrame", name: str, options: ReadOptions) -> Iterator[Block]:
    names = unique_names(list(map(str, frame.columns)))
    spelling, size = Spelling(dates=options.dates), max(1, FRAME_CELLS // max(1, len(names)))
    for first in range(0, max(1, len(frame)), size):
        columns = []
        for _, column in frame.iloc[first : first + size].items():
            try:
                columns.append(pa.array(column, from_pandas=True))
            except (pa.ArrowInvalid, pa.ArrowTypeError):
                columns.append(pa.array(column.astype("string"), pa.string(), from_pandas=True))
        table = pa.table(columns, names=names)
        yield Block(table, np.arange(first + 1, first + 1 + len(table)), name, spelling, "row")


def read_frame(frame: "pd.DataFrame", options: ReadOptions, name: str = "DataFrame") -> Capture:
    import pandas as pd

    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    elif isinstance(frame.index, pd.DatetimeIndex) and "time" not in frame.columns:
        frame = frame.reset_index(names="time")
    sample = next(_frame_blocks(frame, name, options))
    recipe = (_recipe_for(sample.table.column_names, name, options) or PlainTable)(sample, options)
    digest = hashlib.sha256(repr(list(frame.columns)).encode())
    digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
    blocks = filter(len, _frame_blocks(frame, name, options))
    return _collect([(name, (recipe, "DataFrame", blocks))], name, digest.hexdigest(), Counter())
