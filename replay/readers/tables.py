"""Reading tables: choosing the recipe for each file, and collecting its blocks into a capture."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from firstalarm.replay.capture import MAX_FEATURES, Capture, CaptureBuilder
from firstalarm.replay.errors import InputError
from firstalarm.replay.readers import typed
from firstalarm.replay.readers.block import Block, Spelling, plain_name
from firstalarm.replay.readers.delimited import HEAD_BYTES, DelimitedReader, candidate_headers
from firstalarm.replay.readers.gas_table import GasTable
from firstalarm.replay.readers.newcicids import NewCicids
from firstalarm.replay.readers.options import ReadOptions
from firstalarm.replay.readers.plain_table import PlainTable
from firstalarm.replay.readers.recipe import Recipe
from firstalarm.replay.readers.source import Member, Source
from firstalarm.replay.readers.stored import Stored

if TYPE_CHECKING:
    import pandas as pd

RECIPES: tuple[type[Recipe], ...] = (Stored, GasTable, NewCicids, PlainTable)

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


def _open_typed(blocks: Iterator[Block], syntax: str, options: ReadOptions) -> Opened:
    sample = next(blocks)
    recipe_type = _recipe_for(sample.table.column_names, sample.file, options) or PlainTable
    return recipe_type(sample, options), syntax, filter(len, chain([sample], blocks))


def _open(member: Member, options: ReadOptions, skipped: Counter[str]) -> Opened:
    if member.head(len(typed.PARQUET_MAGIC)) == typed.PARQUET_MAGIC:
        return _open_typed(typed.parquet_blocks(member, Spelling(dates=options.dates)), "Parquet", options)
    return _open_text(member, options, skipped)


def read_tables(source: Source, options: ReadOptions) -> Capture:
    skipped = Counter({"file that is not data": source.ignored})
    tables = ((member.name, _open(member, options, skipped)) for member in source.members)
    return _collect(tables, source.name, source.sha256, skipped)


def read_frame(frame: "pd.DataFrame", options: ReadOptions, name: str = "DataFrame") -> Capture:
    frame = typed.with_index_as_columns(frame)
    opened = _open_typed(typed.frame_blocks(frame, name, Spelling(dates=options.dates)), "DataFrame", options)
    return _collect([(name, opened)], name, typed.frame_digest(frame), Counter())
