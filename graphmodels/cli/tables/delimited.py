"""Parsing of delimited text, such as CSV, into dictionary-encoded columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from cython_ext.containers.arrays import Integers
from graphmodels.data.cell_text import NUMBER, clean_cell
from graphmodels.utils.compression import open_decompressed

HEAD_LINE_COUNT = 64  # the separator and the column count are inferred from these lines
MAX_LINE_LENGTH = 2**24  # characters
CHUNK_LENGTH = 2**22  # characters parsed at a time
# Arrow parses a blank line like ",,". With this prefix it has one field, and goes to the invalid-row handler.
BLANK_LINE = "\x1a\n"
UNCLOSED_QUOTE = "opens a quote that is not closed"
_ALIGNMENT = re.compile(r'("[^"\n]*")|^ +| +(?= |$)', re.MULTILINE)


@dataclass(frozen=True)
class TextColumn:
    """Row r has `texts[codes[r]]`, as it is in the file. Code 0 is an empty field without quotes."""

    codes: Integers
    texts: list[str]

    @cached_property
    def cells(self) -> list[str]:
        return list(map(clean_cell, self.texts))

    @cached_property
    def cell_counts(self) -> Counter[str]:
        """The frequency of each non-empty cell."""
        counts = Counter[str]()
        for cell, count in zip(self.cells, np.bincount(self.codes).tolist(), strict=False):
            if cell and count:
                counts[cell] += count
        return counts


@dataclass(frozen=True)
class Grid:
    """Columns of equal length. `lines` holds each row's number as a spreadsheet shows it."""

    columns: list[TextColumn]
    lines: Integers
    separator: str

    def get_row(self, index: int) -> list[str]:
        return [column.cells[column.codes[index]] for column in self.columns]

    def select_rows(self, rows: Any) -> Grid:
        columns = [TextColumn(column.codes[rows], column.texts) for column in self.columns]
        return Grid(columns, self.lines[rows], self.separator)


def _count_fields(lines: list[str], separator: str) -> list[int]:
    """Return the number of fields in each row, or 0 for an empty row."""
    return [len(row) if "".join(row).strip() else 0 for row in csv.reader(lines, delimiter=separator)]


def _find_modal_width(lines: list[str], separator: str) -> tuple[int, int]:
    """Return how many rows have the most frequent number of fields, and that number."""
    frequencies = Counter(filter(None, _count_fields(lines, separator)))
    return max(((count, width) for width, count in frequencies.items()), default=(0, 1))


def _infer_separator(lines: list[str]) -> str:
    """Return the separator that gives the most rows one number of fields. Raises ValueError if that is ambiguous."""
    lines = [line for line in lines if line.strip()]
    candidates = "\t;,|" if all("|" in line for line in lines) else "\t;,"  # a bar is often part of a label: 0|1
    modes = {separator: _find_modal_width(lines, separator) for separator in candidates}
    row_counts = {separator: count for separator, (count, width) in modes.items() if width > 1}
    best = [separator for separator, count in row_counts.items() if count == max(row_counts.values())]
    if len(best) > 1 and best[0] != "\t":
        raise ValueError(f"both {best[0]!r} and {best[1]!r} could separate the cells. Give --separator")
    if best:
        return best[0]
    if max(_count_fields(lines, ",")) > 1:
        return ","
    widths = _count_fields([line.lstrip() for line in lines], " ")
    if _find_modal_width(lines, " ")[1] == 1 or (widths[0] == 1 and 1 in widths[1:]):
        return ","
    if all(NUMBER.fullmatch(word) for line in lines[1:] for word in line.split()):
        return " "
    raise ValueError("spaces may separate the cells. Give --separator space if so, or --separator , for one column")


def _read_line(text: io.TextIOBase) -> str:
    if len(line := text.readline(MAX_LINE_LENGTH)) == MAX_LINE_LENGTH:
        raise ValueError(f"a line is longer than {MAX_LINE_LENGTH:,} characters")
    return line


def read_grid(path: Path, separator: str | None, skip_rows: int, encoding: str, keep_blank_lines: bool) -> Grid:
    """Read a file. A blank line is a row only with `keep_blank_lines`, or if the file has one column."""
    try:
        with (
            open_decompressed(path) as stream,
            io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding) as text,
        ):
            skip_count = sum(1 for _ in islice(text, skip_rows))
            head = list(islice(iter(partial(_read_line, text), ""), HEAD_LINE_COUNT))
            if any("\0" in line for line in head):
                raise ValueError("the file has NUL characters. Remove them, or give its --encoding, such as utf-16")
            if head and (hint := re.fullmatch(r'"?sep=([!-~\t])"?\n', head[0])):  # Excel's convention
                separator = separator or hint[1]
                skip_count += 1
                del head[0]
            if not any(map(str.strip, head)):
                raise ValueError("the file has no rows")
            separator = separator or _infer_separator(head)
            chunks: Iterator[str] = iter(lambda: text.read(CHUNK_LENGTH) + _read_line(text), "")
            if separator == " ":
                head, chunks = _remove_alignment(head, chunks)
            width = _find_width(head, separator, skip_count)
            chunks = chain(["".join(head)], chunks)
            if width > 1 and not keep_blank_lines:
                chunks = (re.sub("(?m)^\n", BLANK_LINE, chunk) if "\n\n" in f"\n{chunk}" else chunk for chunk in chunks)
            return _parse_grid(chunks, separator, width, skip_count)
    except UnicodeError:
        raise ValueError(f"this is not {encoding} text. Save it as CSV in UTF-8, or give its --encoding") from None
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}") from None
    except (csv.Error, pa.ArrowException) as error:
        raise ValueError(f"the file is damaged ({error})") from None


def _remove_alignment(head: list[str], chunks: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """Collapse runs of spaces, unless the rows need them for their empty fields."""
    collapse = partial(_ALIGNMENT.sub, r"\1")
    compact_head = list(map(collapse, head))
    is_aligned = compact_head != head and len(set(_count_fields(compact_head, " ")[1:]) - {0}) == 1
    return (compact_head, map(collapse, chunks)) if is_aligned else (head, chunks)


def _find_width(head: list[str], separator: str, skip_count: int) -> int:
    """Return the number of columns, which the first row must have."""
    widths = _count_fields(head, separator)
    first = next((index for index, field_count in enumerate(widths) if field_count), None)
    if first is None:
        return max(line.count(separator) for line in head) + 1
    width = _find_modal_width(head, separator)[1]
    if widths[first] != width:
        raise ValueError(
            f"line {skip_count + first + 1} looks like a title, as it does not have {width} cells. Give --skip-rows "
            f"{skip_count + widths.index(width)}; or, if it is the header, give it a name for each column"
        )
    return width


def _parse_rows(text: str, separator: str, width: int, skip_row: Callable[[Any], str]) -> pa.Table:
    # The buffer is Arrow's own: its threads can crash the exiting process if they hold a Python stream or bytes.
    """Parse complete rows with Arrow, which calls `skip_row` for each that does not have `width` fields."""
    buffer = pa.BufferOutputStream()
    buffer.write(text.encode())
    block_size = buffer.tell() + 1
    types = dict.fromkeys(map(str, range(width)), pa.dictionary(pa.int32(), pa.string()))
    return arrow_csv.read_csv(
        pa.BufferReader(buffer.getvalue()),
        arrow_csv.ReadOptions(column_names=list(types), use_threads=False, block_size=block_size),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=skip_row
        ),
        arrow_csv.ConvertOptions(
            column_types=types, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
        ),
    )


def _parse_grid(chunks: Iterator[str], separator: str, width: int, skip_count: int) -> Grid:
    """Parse chunks that end at line breaks. A row that a quoted line break splits is carried to the next chunk."""
    inside_field = f"[^{re.escape(separator)}\n]"  # a quote after such a character is literal
    complete_rows = re.compile(f'(?:(?:[^"\n]++|(?<!{inside_field})"(?:[^"]++|"")*+"|(?<={inside_field})")*+\n)*+')
    dictionaries: list[dict[str, int]] = [{} for _ in range(width)]
    batches = []
    skipped_lines: list[int] = []
    errors: list[str] = []
    line_count = skip_count
    remainder = ""

    def skip_row(row: Any) -> str:
        skipped_lines.append(line_count + row.number)
        if row.text.strip(' \t"\x1a'):
            cause = (
                UNCLOSED_QUOTE if "\n" in row.text else f"has {row.actual_columns} cells, but the others have {width}"
            )
            errors.append(f"line {skipped_lines[-1]} {cause}")
        return "skip"

    for chunk in chunks:
        text = remainder + chunk.removesuffix("\n") + "\n"
        end = complete_rows.match(text).end() if '"' in text else len(text)  # type: ignore[union-attr]
        remainder = text[end:]
        if end:
            previous_count = len(skipped_lines)
            table = _parse_rows(text[:end], separator, width, skip_row)
            batches.append(list(map(_encode_batch, table.columns, dictionaries, strict=True)))
            line_count += len(table) + len(skipped_lines) - previous_count
        if errors or len(remainder) > MAX_LINE_LENGTH:
            break
    if errors or remainder:
        raise ValueError(errors[0] if errors else f"line {line_count + 1} {UNCLOSED_QUOTE}")
    columns = [
        TextColumn(np.concatenate(codes), ["", *texts]) for texts, *codes in zip(dictionaries, *batches, strict=True)
    ]
    lines = np.setdiff1d(np.arange(skip_count, line_count) + 1, skipped_lines, assume_unique=True)
    for column in columns:  # two stray quotes enclose whole rows, which then look like one cell
        for code, text in enumerate(column.texts):
            break_count = len(re.findall(r"\n\s*\S", text)) if "\n" in text else 0
            if break_count > (width == 1) and text.count(separator) >= (width - 1) * break_count:
                raise ValueError(f"line {lines[(column.codes == code).argmax()]} {UNCLOSED_QUOTE}")
    return Grid(columns, lines, separator)


def _encode_batch(column: pa.ChunkedArray, dictionary: dict[str, int]) -> Integers:
    """Return the codes of a column's batch, adding its new texts to `dictionary`."""
    array = column.combine_chunks()
    texts = [text.replace(BLANK_LINE, "\n") for text in array.dictionary.to_pylist()]
    codes = [dictionary.setdefault(text, len(dictionary) + 1) for text in texts]
    indices = array.indices.fill_null(-1) if array.null_count else array.indices
    lookup = np.array([*codes, 0], np.min_scalar_type(len(dictionary)))
    return lookup.take(np.asarray(indices))
