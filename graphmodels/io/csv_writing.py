"""Formatting of tables as CSV text."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cython_ext.containers.arrays import Integers
from graphmodels.data.cell_text import escape_formula

type FieldColumn = tuple[Integers, list[str]]  # row r is fields[codes[r]], already escaped and quoted

CHUNK_CELL_COUNT = 2**20
# Every common separator forces quotes, since a spreadsheet may split at a different one.
SPECIAL_CHARACTERS = frozenset(',;\t|"\r\n')


def quote_field(text: str, separator: str, *, force: bool = False) -> str:
    """Quote `text` if necessary. The empty string is quoted, which distinguishes it from a missing value."""
    if force or not text.strip() or separator in text or not SPECIAL_CHARACTERS.isdisjoint(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def quote_source_text(text: str, separator: str) -> str:
    """Quote a field of an input file. It is changed only if it could call a function: +44 20 and -5% are not."""
    is_executable = text[:1] != "'" and ("=" in text or any(map(str.isalpha, text)))
    return quote_field(escape_formula(text) if is_executable and text != "-inf" else text, separator)


def format_column(series: pd.Series[Any], separator: str) -> FieldColumn:
    """Format a column of any values. A string is quoted if a value of another type has the same text."""
    if series.dtype == object or (isinstance(series.dtype, pd.ArrowDtype) and series.dtype.pyarrow_dtype.num_fields):
        # Hashing the values would fail on lists, and merge 1, 1.0 and True.
        codes = np.where(series.isna(), -1, np.arange(len(series)))
        labels = series.tolist()
    else:
        codes, unique_values = pd.factorize(series)
        labels = list(np.asarray(unique_values) if series.dtype.kind == "f" else unique_values)
    other_texts = {str(label) for label in labels if not isinstance(label, str)}
    fields = []
    for label in labels:
        text = str(label) if isinstance(label, float | np.floating) else escape_formula(str(label))
        fields.append(quote_field(text, separator, force=isinstance(label, str) and label in other_texts))
    return codes, [*fields, ""]


def generate_csv(columns: Sequence[FieldColumn], names: Sequence[str] | None, separator: str) -> Iterator[str]:
    """Yield the text of a CSV file in chunks."""
    if names is not None:
        yield separator.join(quote_field(escape_formula(name), separator) for name in names) + "\n"
    if len(columns) == 1:  # readers skip a blank line, and may take a space for the separator
        codes, fields = columns[0]
        columns = [(codes, [f'"{text}"' if not text or (" " in text and text[0] != '"') else text for text in fields])]
    arrays = [(codes, np.array(fields, object)) for codes, fields in columns]
    row_count = max(1, CHUNK_CELL_COUNT // len(columns))
    for start in range(0, len(columns[0][0]), row_count):
        chunk = [fields[codes[start : start + row_count]].tolist() for codes, fields in arrays]
        yield "\n".join(map(separator.join, zip(*chunk, strict=True))) + "\n"
