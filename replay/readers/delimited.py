"""CSV and ARFF text: finding the header, then parsing the rest a block at a time."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from firstalarm.replay.errors import InputError
from firstalarm.replay.events import Ints
from firstalarm.replay.readers.block import ABSENT, Block, Spelling, is_text
from firstalarm.replay.readers.source import Member

BLOCK_BYTES = 4 * 2**20
HEAD_BYTES = 2**19
MAX_TITLE_LINES = 100
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    delimiter: str = ","
    quote: str = '"'
    # Lines and bytes up to the first row of data.
    lines: int = 0
    offset: int = 0
    syntax: str = "CSV"


def unique_names(names: list[str]) -> tuple[str, ...]:
    """Trimmed names. Repeats are numbered, as pandas does."""
    seen: Counter[str] = Counter()
    result = []
    for name in (" ".join(name.split()) for name in names):
        result.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return tuple(result)


def _decoded(line: bytes, file: str, number: int) -> str:
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{file}, line {number}: this is not UTF-8 text. Save the table as UTF-8 CSV."
        ) from None


def candidate_headers(head: bytes, file: str) -> Iterator[Header]:
    """The lines near the top that could be the header, for each separator that they could have."""
    attributes: list[str] = []
    offset = 0
    for number, raw in enumerate(head.splitlines(keepends=True), 1):
        line = _decoded(raw, file, number).strip("\r\n")
        offset += len(raw)
        if "\0" in line:
            raise InputError(
                f"{file}, line {number}: this is not UTF-8 text, nor a format that firstalarm knows."
            )
        if attribute := _ATTRIBUTE.match(line.strip()):
            attributes.append(next(name for name in attribute.groups() if name is not None))
        elif attributes and line.strip().lower() == "@data":
            yield Header(unique_names(attributes), ",", "'", number, offset, "ARFF")
            return
        elif not attributes and not line.startswith("%"):
            if number > MAX_TITLE_LINES or len(line) > csv.field_size_limit():
                return
            for delimiter in sorted(set(",;\t|") & set(line), key=lambda d: (-line.count(d), d)):
                names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                yield Header(unique_names(names), delimiter, '"', number, offset)


def _whole_lines(stream: IO[bytes], header: Header, file: str) -> Iterator[bytes]:
    """The data in pieces that end where a row ends."""
    stream.read(header.offset)
    quote, rest = header.quote.encode(), b""
    while more := stream.read(BLOCK_BYTES):
        data = rest + more
        newline = b"\n" if b"\n" in data else b"\r"
        end = last = data.rfind(newline) + 1
        if quote in data:
            odd = data.count(quote, 0, end) % 2
            while odd and end:
                previous = data.rfind(newline, 0, end - 1) + 1
                odd ^= data.count(quote, previous, end) % 2
                end = previous
        # A lone quote inside a cell is no reason to wait for its partner.
        end = end if end > last // 2 else last
        if not end and len(more) == BLOCK_BYTES:
            raise InputError(f"{file}: a line is longer than the limit of {BLOCK_BYTES // 2**20} MiB.")
        rest = data[end:]
        if end:
            yield data[:end]
    if rest:
        yield rest


class DelimitedReader:
    """Yields the blocks of one file. Columns in `numeric` are parsed as numbers where that is safe."""

    def __init__(self, member: Member, header: Header, spelling: Spelling, skipped: Counter[str]) -> None:
        self.numeric: Collection[str] = ()
        self._member, self._header, self._spelling, self._skipped = member, header, spelling, skipped
        self._line = header.lines + 1

    def _parse(self, data: bytes, numeric: Collection[str]) -> pa.Table:
        names = self._header.names
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(2**18, len(data) // 4)),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.delimiter, quote_char=self._header.quote, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types={name: pa.float64() if name in numeric else pa.string() for name in names},
                null_values=ABSENT,
            ),
        )

    def _parse_carefully(self, data: bytes) -> tuple[pa.Table, Ints]:
        """Row by row, for a block that the quick parser refuses: either mend it, or name the line."""
        header, file = self._header, self._member.name
        lines = (
            _decoded(line, file, self._line + n) for n, line in enumerate(data.splitlines(keepends=True))
        )
        reader = csv.reader(lines, delimiter=header.delimiter, quotechar=header.quote, skipinitialspace=True)
        rows, records, width, done = [], [], len(header.names), 0
        try:
            for row in reader:
                line, done = self._line + done, reader.line_num
                if header.syntax == "ARFF" and row and row[0].startswith("%"):
                    self._skipped["comment line"] += 1
                    continue
                if not "".join(row).strip():
                    row = [""] * width
                elif len(row) < width or "".join(row[width:]).strip():
                    cut = (
                        " The file looks truncated."
                        if len(row) < width and next(reader, None) is None
                        else ""
                    )
                    raise InputError(
                        f"{file}, line {line}: {len(row)} fields where the header has {width}.{cut}"
                    )
                rows.append(row[:width])
                records.append(line)
        except csv.Error as error:
            raise InputError(f"{file}, line {self._line + done}: {error}.") from error
        columns = [pa.array([row[column] for row in rows], pa.string()) for column in range(width)]
        return pa.table(columns, names=header.names), np.array(records, np.int64)

    def _table(self, data: bytes) -> tuple[pa.Table, Ints, int]:
        """The rows, their line numbers, and how many lines they took."""
        quoted = self._header.quote.encode() in data
        lines = len(data.splitlines()) if quoted else None
        for numeric in [self.numeric, ()] if self.numeric and self._spelling.decimal_mark != "," else [()]:
            try:
                table = self._parse(data, numeric)
            except pa.ArrowInvalid:
                continue
            padded_quotes = quoted and f"{self._header.delimiter} {self._header.quote}".encode() in data
            if lines in (None, len(table)) and not padded_quotes:
                return table, np.arange(self._line, self._line + len(table)), len(table)
        return *self._parse_carefully(data), len(data.splitlines())

    def _without_filler(self, table: pa.Table, records: Ints) -> tuple[pa.Table, Ints]:
        """Drop and count empty rows, and repeats of the header where files were joined."""
        for cause in ("empty row", "repeated header"):
            filler = np.ones(len(table), bool)
            for name, column in zip(table.column_names, table.columns, strict=True):
                if is_text(column):
                    wanted = "" if cause == "empty row" else name.removesuffix(".1")
                    matches = pc.equal(pc.utf8_trim(column, " \t\ufeff"), wanted)
                else:
                    matches = pc.and_(pc.is_null(column), cause == "empty row")
                filler &= matches.to_numpy()
                if not filler.any():
                    break
            else:
                self._skipped[cause] += int(filler.sum())
                table, records = table.filter(~filler), records[~filler]
        return table, records

    def _block(self, data: bytes) -> Block:
        table, records, lines = self._table(data)
        self._line += lines
        return Block(*self._without_filler(table, records), self._member.name, self._spelling)

    def sample(self) -> Block:
        """The first rows, all as text."""
        head = self._member.head(self._header.offset + HEAD_BYTES // 8)[self._header.offset :]
        if len(head) == HEAD_BYTES // 8:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        return DelimitedReader(self._member, self._header, self._spelling, Counter())._block(head)

    def __iter__(self) -> Iterator[Block]:
        with self._member.open() as stream, ThreadPoolExecutor(1) as reader:
            pieces = _whole_lines(stream, self._header, self._member.name)
            # The next piece is decompressed while this one is parsed.
            ahead = reader.submit(next, pieces, b"")
            while data := ahead.result():
                ahead = reader.submit(next, pieces, b"")
                if len(block := self._block(data)):
                    yield block
