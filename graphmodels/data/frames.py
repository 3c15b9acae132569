"""Conversion between pandas and the other data frame libraries: Polars, Arrow and all that narwhals supports.

narwhals is imported on use, because arrays and pandas frames do not need it.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

# Arrow has no `take` kernel for the view types.
NON_VIEW_TYPES = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def collect_frame(X: Any) -> Any:
    """Return a lazy frame or a stream of Arrow record batches as an in-memory frame, and anything else unchanged."""
    if isinstance(X, np.ndarray | pd.DataFrame):
        return X
    if hasattr(X, "__dask_graph__"):  # narwhals needs a plugin for Dask
        return X.compute()
    import narwhals.stable.v2 as nw

    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect().to_native()
    if not isinstance(frame, nw.DataFrame) and hasattr(X, "__arrow_c_stream__"):
        with suppress(pa.ArrowException):  # a single column is a stream too
            return pa.table(X)
    return X


def convert_to_pandas(X: Any) -> Any:
    """Return a data frame of any library as a pandas DataFrame, and anything else unchanged."""
    X = collect_frame(X)
    if isinstance(X, np.ndarray | pd.DataFrame):
        return X
    import narwhals.stable.v2 as nw

    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return X
    if frame.implementation.is_pandas_like():
        return frame.to_pandas()
    is_polars = frame.implementation.is_polars()
    if is_polars and nw.Object in frame.schema.dtypes():
        raise TypeError("X has a Polars column of dtype Object, which has no Arrow equivalent. Cast it to String")
    table = frame.to_arrow()
    index_names = (table.schema.pandas_metadata or {}).get("index_columns", [])
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in index_names:
            continue
        columns[name] = _convert_column(column)
        if is_polars and pa.types.is_dictionary(column.type) and not column.type.ordered:
            # Unlike an Enum, a Polars Categorical declares no states, and their order is arbitrary.
            columns[name] = columns[name].astype("str").astype("category")
    return pd.DataFrame(columns, copy=False)


def _convert_column(column: pa.ChunkedArray) -> pd.Series:
    """Convert an Arrow column to pandas without changing its values."""
    if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
        # By default these become floats, which round large integers, or objects.
        return column.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes()  # type: ignore[no-any-return]
    return column.to_pandas()  # type: ignore[no-any-return]


def copy_imputed_columns(imputed: pd.DataFrame, original: Any) -> Any:
    """Return a frame of the library of `original`, in which its incomplete columns are those of `imputed`."""
    import narwhals.stable.v2 as nw

    frame = nw.from_native(original, eager_only=True)
    if frame.implementation.is_pandas_like():
        return frame.implementation.to_native_namespace().DataFrame(imputed)
    table = frame.to_arrow()
    for index, field in enumerate(table.schema):
        if field.name in imputed and table.column(index).is_null(nan_is_null=True).to_numpy().any():
            column = pa.array(imputed[field.name])
            with suppress(pa.ArrowException):  # a type that cannot hold the imputed states, such as null, is replaced
                column = _cast_array(column, field.type)
            table = table.set_column(index, field.with_type(column.type), column)
    return nw.from_arrow(table, backend=frame.implementation).to_native()


def _cast_array(array: Any, arrow_type: pa.DataType) -> Any:
    if pa.types.is_dictionary(arrow_type) and not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    return array.cast(arrow_type)


def replace_view_dtype(dtype: Any) -> Any:
    """Return the equivalent of a pandas dtype that uses no Arrow view type."""
    if not isinstance(dtype, pd.ArrowDtype):
        return dtype
    arrow_type = dtype.pyarrow_dtype
    if pa.types.is_dictionary(arrow_type):
        value_type = NON_VIEW_TYPES.get(arrow_type.value_type, arrow_type.value_type)
        return pd.ArrowDtype(pa.dictionary(arrow_type.index_type, value_type, arrow_type.ordered))
    return pd.ArrowDtype(NON_VIEW_TYPES.get(arrow_type, arrow_type))


def restore_view_dtype(column: Any, dtype: Any) -> Any:
    """Cast a column of dtype `replace_view_dtype(dtype)` back to `dtype`, and return any other unchanged."""
    if isinstance(dtype, pd.ArrowDtype) and dtype != column.dtype == replace_view_dtype(dtype):
        return pd.arrays.ArrowExtensionArray(pa.array(column).cast(dtype.pyarrow_dtype))
    return column
