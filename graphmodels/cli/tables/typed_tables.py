"""Tables from Parquet and .npy files, whose columns have types."""

import shutil
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from graphmodels.cli.tables.missing_markers import MissingMarkers
from graphmodels.data.cell_text import find_columns, match_columns
from graphmodels.data.domain import Domain
from graphmodels.data.frames import NON_VIEW_TYPES
from graphmodels.utils.compression import get_format_suffix, open_decompressed


@dataclass(frozen=True)
class TypedTable:
    """`source` is the file's Arrow table or NumPy array, and `frame` holds the same values."""

    source: Any
    frame: pd.DataFrame
    markers: MissingMarkers

    @classmethod
    def from_file(cls, path: Path, markers: MissingMarkers) -> TypedTable:
        suffix = get_format_suffix(path)
        with open_decompressed(path) as file:
            # The buffer is Arrow's own: its threads can crash the exiting process if they hold a Python stream.
            buffer = pa.BufferOutputStream()
            shutil.copyfileobj(file, buffer)
        stream = pa.BufferReader(buffer.getvalue())
        try:
            source = np.lib.format.read_array(stream) if suffix == ".npy" else parquet.ParquetFile(stream).read()
        except (ValueError, OSError, pa.ArrowException) as error:
            raise ValueError(f"this is not a {suffix} file of plain values, or it is damaged ({error})") from None
        if isinstance(source, pa.Table):
            return cls(source, _convert_to_frame(source), markers)
        if source.ndim != (1 if source.dtype.names else 2):
            raise ValueError(f"the array must have two dimensions, but its shape is {source.shape}")
        source = source.astype(source.dtype.newbyteorder("="), copy=False)
        return cls(source, pd.DataFrame(source, copy=False), markers)

    def select_training_rows(self, drop: Sequence[str], categorical: Sequence[str]) -> Any:
        """Return the table for a fit. The values of the `categorical` columns are declared as states."""
        names = self.frame.columns.tolist()
        declared = [names[index] for index in find_columns(categorical, names)]
        frame = self.frame.drop(columns=self.frame.columns[find_columns(drop, names)]) if drop else self.frame
        frame = self._mask_markers(frame, [()] * frame.shape[1])
        if declared:
            return frame.astype({name: "category" for name in declared if name in frame})
        if drop or not isinstance(self.source, np.ndarray) or self.source.dtype.names:
            return frame
        return self.source if frame is self.frame else np.ma.masked_array(self.source, frame.isna())

    def _locate_variables(self, domain: Domain) -> list[int]:
        if isinstance(self.source, np.ndarray) and self.source.shape[1:] == (len(domain.variables),):
            return list(range(len(domain.variables)))
        return match_columns(list(map(str, self.frame)), domain.variables)

    def encode_frame(self, domain: Domain) -> pd.DataFrame:
        """Return a model's columns."""
        frame = self.frame.iloc[:, self._locate_variables(domain)]
        return self._mask_markers(
            frame.set_axis(pd.Index(domain.variables, tupleize_cols=False), axis=1), domain.states
        )

    def _mask_markers(self, frame: pd.DataFrame, states: Sequence[Sequence[Any]]) -> pd.DataFrame:
        """Replace markers with missing values. `frame` itself is returned if it has none."""
        masked_columns: dict[int, Any] = {}
        for index, (variable, dtype) in enumerate(frame.dtypes.items()):
            if dtype.kind in "biufmM" and not self.markers.custom:
                continue
            series = frame.iloc[:, index]
            if labels := self._find_markers(variable, series, states[index]):
                masked_columns[index] = _mask_labels(series, labels)
        if not masked_columns:
            return frame
        columns = {index: masked_columns.get(index, series.array) for index, (_, series) in enumerate(frame.items())}
        return pd.DataFrame(columns, copy=False).set_axis(frame.columns, axis=1)

    def _find_markers(self, variable: Hashable, series: pd.Series[Any], states: Sequence[Any]) -> list[Any]:
        try:
            labels = series.cat.categories if series.dtype == "category" else series.unique()
        except TypeError as error:
            raise ValueError(f"column {variable!r} holds a value that cannot be a state: {error}") from None
        texts = [str(label).strip() for label in labels if not pd.isna(label)]
        missing = self.markers.select_missing(variable, texts, states)
        return [label for label in labels if str(label).strip() in missing and not pd.isna(label)]

    def fill_missing(self, rows: pd.DataFrame, imputed: pd.DataFrame, domain: Domain) -> pa.Table:
        """Return all columns, with the missing values of `rows`, the result of `encode_frame`, from `imputed`."""
        table = self.source if isinstance(self.source, pa.Table) else pa.Table.from_pandas(self.frame)
        data_indices = _list_data_columns(table)
        for variable_index, frame_index in enumerate(self._locate_variables(domain)):
            is_missing = rows.iloc[:, variable_index].isna().to_numpy()
            if is_missing.any():
                index = data_indices[frame_index]
                column = _fill_column(table.column(index), is_missing, imputed.iloc[is_missing, variable_index])
                table = table.set_column(index, table.field(index).with_type(column.type), column)
        return table


def _mask_labels(series: pd.Series[Any], labels: list[Any]) -> Any:
    """Return an array of the column's values, in which `labels` are missing and integers stay integers."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.cat.remove_categories(labels).array
    array: Any = (
        pd.array(series.to_numpy()) if series.dtype.kind in "biu" and not series.hasnans else series.array.copy()
    )
    array[series.isin(labels).to_numpy()] = None
    return array


def _list_data_columns(table: pa.Table) -> list[int]:
    """Return the indices of the columns that do not store a pandas index."""
    index_names = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return [index for index, name in enumerate(table.column_names) if name not in index_names]


def _convert_to_frame(table: pa.Table) -> pd.DataFrame:
    """Convert like `to_pandas`, except that integers with nulls stay integers."""
    frame: pd.DataFrame = table.to_pandas()
    for frame_index, index in enumerate(_list_data_columns(table)):
        column = table.column(index)
        if pa.types.is_integer(column.type) and column.null_count:
            integers = pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
            frame.isetitem(frame_index, integers)
    return frame


def _fill_column(column: pa.ChunkedArray, is_missing: Any, values: pd.Series[Any]) -> pa.ChunkedArray:
    """Put `values` in the rows where `is_missing` is true. Only a column of type null changes its type."""
    if column.type in NON_VIEW_TYPES:
        return _fill_column(column.cast(NON_VIEW_TYPES[column.type]), is_missing, values).cast(column.type)
    try:
        new_values = pa.table({"": values}).column(0)
        if pa.types.is_null(column.type):
            return new_values
        if pa.types.is_dictionary(column.type):
            new_values = new_values.cast(column.type.value_type).dictionary_encode()
        new_values = new_values.cast(column.type)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f"column {values.name!r}, of type {column.type}, cannot hold a state: {error}") from None
    indices = np.arange(len(column))
    indices[is_missing] = len(column) + np.arange(len(values))
    return pa.chunked_array([*column.chunks, *new_values.chunks]).take(indices)
