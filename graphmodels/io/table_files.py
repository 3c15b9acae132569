"""Output of tables, in the format that the extension names: Parquet, NumPy's .npy, and otherwise CSV."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from graphmodels.data.domain import to_python_scalar
from graphmodels.data.frames import convert_to_pandas
from graphmodels.io.csv_writing import format_column, generate_csv
from graphmodels.utils.atomic import check_output_path, open_atomic, write_text
from graphmodels.utils.compression import get_format_suffix
from graphmodels.utils.paths import PathLike

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
# Extensions of other formats. Any extension that is not listed here or above is CSV, such as .txt or .data.
UNSUPPORTED_SUFFIXES = (
    *WORKBOOK_SUFFIXES,
    *(".json", ".jsonl", ".ndjson", ".xml", ".html", ".md", ".tex", ".toml", ".yaml", ".yml"),
    *(".arrow", ".feather", ".orc", ".avro", ".h5", ".hdf5", ".npz", ".pkl", ".pickle", ".db", ".sqlite"),
    *(".dta", ".sav", ".rds", ".mat", ".gm", ".png", ".svg", ".pdf", ".tar", ".tgz", ".7z", ".rar", ".lz4"),
)


def is_csv(path: Path | None) -> bool:
    return path is None or get_format_suffix(path) not in (*PARQUET_SUFFIXES, ".npy")


def get_separator(path: Path | None, default: str = ",") -> str:
    return "\t" if path and get_format_suffix(path) == ".tsv" else default


def check_table_path(path: PathLike) -> None:
    """Check that `write_table` can write to `path`, without creating or changing a file.

    Parameters
    ----------
    path : str or path-like
        The output file.

    Raises
    ------
    ValueError
        If the extension names an unsupported format, such as ``.xlsx`` or ``.json``.
    OSError
        If `path` is a directory or a read-only file, or its directory is missing or not writable.
    """
    suffix = get_format_suffix(Path(path))
    if suffix in UNSUPPORTED_SUFFIXES:
        raise ValueError(f"{path}: tables cannot be written as {suffix}; use .csv, .tsv, .parquet or .npy")
    check_output_path(path)


def write_csv(chunks: Iterable[str], path: Path | None) -> None:
    """Write to `path`, or to standard output if it is None."""
    if path is None:
        sys.stdout.writelines(chunks)
    else:
        write_text(chunks, path)


def write_table(table: Any, file: PathLike | None) -> None:
    """Write a table atomically, in the format and with the compression that the extension names.

    CSV has no header if the columns are ``0..n-1``, and text that a spreadsheet would evaluate gets a leading
    apostrophe. A column whose values have no common Parquet or NumPy type is written as text. A ``.npy`` file holds
    a structured array if the columns have no common type.

    Parameters
    ----------
    table : DataFrame, array or pyarrow.Table
        The rows. A DataFrame's index is written only to Parquet.
    file : str, path-like or None
        A ``.parquet``, ``.npy``, ``.tsv`` or CSV file, optionally followed by ``.gz``, ``.bz2``, ``.xz``, ``.zst``
        or ``.zip``. None writes CSV to standard output.

    Raises
    ------
    ValueError
        If the extension names an unsupported format, such as ``.xlsx`` or ``.json``.
    OSError
        If the file cannot be written. An existing file is then unchanged.
    """
    path = None if file is None else Path(file)
    if file is not None:
        check_table_path(file)
    if path is None or is_csv(path):
        frame = _convert_to_frame(table)
        names = None if list(frame) == list(range(frame.shape[1])) else list(map(str, frame))
        separator = get_separator(path)
        write_csv(
            generate_csv([format_column(series, separator) for _, series in frame.items()], names, separator), path
        )
    elif get_format_suffix(path) in PARQUET_SUFFIXES:
        arrow_table = table if isinstance(table, pa.Table) else _convert_to_arrow(_convert_to_frame(table))
        with open_atomic(path) as stream:
            parquet.write_table(arrow_table, stream)
    else:
        is_plain_array = isinstance(table, np.ndarray) and table.dtype != object and not np.ma.is_masked(table)
        array = np.asarray(table) if is_plain_array else _convert_to_array(_convert_to_frame(table))
        with open_atomic(path) as stream:
            np.save(stream, array, allow_pickle=False)


def _convert_to_frame(table: Any) -> pd.DataFrame:
    if isinstance(table, pa.Table):  # Arrow dtypes keep integers with nulls exact
        frame: pd.DataFrame = table.to_pandas(
            types_mapper=lambda arrow_type: None if pa.types.is_dictionary(arrow_type) else pd.ArrowDtype(arrow_type)
        )
        index_names = [name for name in frame.index.names if name is not None and name not in frame]
        return frame.reset_index(index_names) if index_names else frame
    frame = pd.DataFrame(convert_to_pandas(table), copy=False, dtype=object if isinstance(table, list) else None)
    if not frame.shape[1]:
        raise ValueError("table has no columns")
    return frame


def _convert_to_text(series: pd.Series[Any]) -> pd.Series[str]:
    """Convert with `str`, or with `repr` if that is needed to distinguish values such as 1 and "1"."""
    values = [to_python_scalar(value) for value in series.dropna()]
    convert = str if len(set(map(str, values))) == len(set(map(repr, values))) else repr
    texts = [
        None if is_missing else convert(to_python_scalar(value))
        for value, is_missing in zip(series, series.isna(), strict=True)
    ]
    return pd.Series(texts, series.index, "str")


def _has_common_type(series: pd.Series[Any]) -> bool:
    """Return whether the values are all of one Python type, or all are integers and floats."""
    if series.dtype not in (object, "category"):
        return True
    types = {
        type(to_python_scalar(value))
        for value in (series.dropna() if series.dtype == object else series.cat.categories)
    }
    return len(types) <= 1 or types == {int, float}


def _is_parquet_compatible(series: pd.Series[Any]) -> bool:
    if series.dtype not in (object, "category"):
        return series.dtype.kind != "c"
    with suppress(pa.ArrowException, TypeError, OverflowError):
        parquet.write_table(pa.table({"": pa.array(series).slice(0, 1)}), pa.MockOutputStream())
        return _has_common_type(series)
    return False


def _convert_to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Convert a frame for Parquet. A column that Parquet cannot store becomes text."""
    frame = frame.copy(deep=False)
    for index, (_, series) in enumerate(frame.items()):
        if isinstance(series.dtype, pd.SparseDtype):
            frame.isetitem(index, np.asarray(series))
        elif not _is_parquet_compatible(series):
            frame.isetitem(index, _convert_to_text(series).array)
    if len(set(map(type, frame))) > 1:
        frame.columns = pd.Index(map(str, frame))
    return pa.Table.from_pandas(frame)


def _convert_column_to_array(series: pd.Series[Any]) -> NDArray[Any]:
    """Convert without loss. A missing value is NaN among numbers, and the empty string in text."""
    array = series.to_numpy()
    if array.dtype.kind != "O" and not (array.dtype.kind == "f" and series.dtype.kind in "iuO"):
        return array
    values = series.astype(object)
    present = values.dropna().tolist()
    if _has_common_type(series) and all(isinstance(value, int | float | bytes | np.number) for value in present):
        array = np.array(values.where(values.notna(), np.nan).tolist())
        if array.dtype != object and array[values.notna()].tolist() == present:
            return array
    return _convert_to_text(values).fillna("").to_numpy(str)


def _convert_to_array(frame: pd.DataFrame) -> NDArray[Any]:
    """Return a plain array if that loses nothing, and otherwise a structured one."""
    columns = [_convert_column_to_array(series) for _, series in frame.items()]
    kinds = {column.dtype.kind for column in columns}
    if len({column.dtype for column in columns}) == 1 or kinds in ({"U"}, {"S"}):
        return np.column_stack(columns)
    if kinds <= set("biuf"):
        array = np.column_stack(columns)
        if all(
            np.array_equal(row.astype(column.dtype), column, equal_nan=True)
            for row, column in zip(array.T, columns, strict=True)
        ):
            return array
    return np.rec.fromarrays(
        columns, np.dtype([(str(name), column.dtype) for name, column in zip(frame, columns, strict=True)])
    )
