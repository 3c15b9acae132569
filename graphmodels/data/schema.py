"""Encoding of tables as packed rows of codes, and decoding back to the same table type, labels and dtypes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from cython_ext.containers.arrays import Floats, Integers
from cython_ext.runtime.resources import require_memory
from cython_ext.vector.packed_rows import FEW_ROWS, PackedRows
from graphmodels.data.domain import (
    Domain,
    States,
    check_states,
    depends_on_precision,
    encode_labels,
    format_preview,
    is_rounded,
)
from graphmodels.data.frames import replace_view_dtype, restore_view_dtype
from graphmodels.data.labels import infer_and_pack_labels, pack_labels
from graphmodels.data.numeric import infer_and_pack_numbers, pack_numbers
from graphmodels.data.tables import Rows, Table, TableLike
from graphmodels.data.weights import normalize_weights

type DeclaredStates = Mapping[Any, Iterable[Any]] | Sequence[Iterable[Any]] | None

# A weighted table of frequencies lists each row once, so a column's values may all be distinct although it is not an
# identifier. That is plausible only in a table with one column, or with at most this many rows.
MAX_FREQUENCY_TABLE_ROWS = 100

TABLE_PARAMETERS = """
Parameters
----------
X : array-like, data frame or sparse matrix of shape (n_rows, n_columns)
    A table of categorical columns. NaN, None, ``pd.NA``, ``NaT`` and masked cells are missing values.
states : list, dict or None
    The possible values of each variable, as a list with an entry for each column, or as a dict for some columns. By
    default they are the values in the training data, or the categories of a pandas categorical. If the whole table is
    0/1 or boolean, every column has both values.
sample_weight : array-like of shape (n_rows,) or None
    Integer weights are counts: a row of weight 3 is three copies of it. Any other weights are relative, and are scaled
    to sum to their effective sample size, (Σw)² / Σw².
"""


@dataclass(frozen=True, eq=False)
class Schema:
    """A domain, with the dtype of each column and, for a DataFrame, its column index."""

    domain: Domain
    dtypes: Sequence[Any]
    columns: pd.Index | None

    @classmethod
    def infer(
        cls, X: TableLike, states: DeclaredStates = None, sample_weight: ArrayLike | None = None
    ) -> tuple[Schema, PackedRows, Floats | None]:
        """Return the schema of a training table, its packed rows, and their normalised weights."""
        table = Table.from_input(X)
        if table.row_count == 0:
            raise ValueError("X has no rows")
        declared_states = _list_declared_states(table.variables, states)
        weights = normalize_weights(sample_weight, table.row_count)
        may_be_frequency_table = len(declared_states) == 1 or table.row_count <= MAX_FREQUENCY_TABLE_ROWS
        mean_weight = max(1.0, weights.mean()) if weights is not None and may_be_frequency_table else 1.0
        packed = infer_and_pack_numbers(table, declared_states, mean_weight)
        domain, rows = packed or infer_and_pack_labels(table, declared_states, mean_weight)
        return cls(domain, table.dtypes, table.column_index), rows, weights

    @classmethod
    def from_domain(cls, domain: Domain) -> Schema:
        """Return a schema that decodes to an array if the variables are 0..n-1, and otherwise to a DataFrame."""
        # Variables often share one list of states, whose dtype is then inferred once.
        label_lists = {id(states): states for states in domain.states if not isinstance(states, range)}
        dtype_by_id = {key: pd.Index(list(states), tupleize_cols=False).dtype for key, states in label_lists.items()}
        dtypes = [dtype_by_id.get(id(states), np.dtype(np.int64)) for states in domain.states]
        if list(domain.variables) != list(range(len(dtypes))):
            return cls(domain, dtypes, pd.Index(list(domain.variables), tupleize_cols=False))
        has_common_dtype = len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype)
        return cls(domain, [dtypes[0] if has_common_dtype else np.dtype(object)] * len(dtypes), None)

    def _align_columns(self, X: TableLike) -> Table:
        """Return `X` with its columns in the schema's order. A frame's are matched by name, an array's by position."""
        table = Table.from_input(X)
        variable_count = len(self.domain.variables)
        if table.is_frame and self.columns is not None and not table.cells.columns.equals(self.columns):
            positions = _locate_columns(table.cells.columns, self.columns)
            if absent := self.columns[positions < 0].tolist():
                raise ValueError(f"X lacks the columns {format_preview(absent)}")
            if extra := table.cells.columns.delete(positions).tolist():
                raise ValueError(f"unknown columns {format_preview(extra)}")
            table = Table(table.cells.iloc[:, positions])
        elif table.is_frame and self.columns is None and table.cells.shape[1] == variable_count:
            positions = _locate_columns(table.cells.columns, pd.RangeIndex(variable_count))
            if positions.min() >= 0:
                table = Table(table.cells.iloc[:, positions])
        if table.cells.shape[1] != variable_count:  # scikit-learn's checks require this wording
            raise ValueError(
                f"X has {table.cells.shape[1]} features, but scoring is expecting {variable_count} features as input"
            )
        return table

    def encode(self, X: TableLike) -> PackedRows:
        """Pack a table that has the schema's columns and states."""
        table = self._align_columns(X)
        numeric_cells = table.get_numeric_cells()
        rows = None if numeric_cells is None else pack_numbers(numeric_cells, self.domain)
        return rows or pack_labels(table, self.domain)

    def fill_missing(self, X: Any, completed_rows: PackedRows) -> Any:
        """Return a copy of `X`, of the same type, with its missing values taken from `completed_rows`."""
        table = self._align_columns(X)
        if sparse.issparse(table.cells):
            return self._fill_sparse_matrix(table.cells, completed_rows).asformat(X.format)
        domain = _match_float_precision(self.domain, table)
        filled: Any = Schema(domain, table.dtypes, table.column_index).decode(completed_rows)
        if not table.is_frame:
            return filled
        return filled.set_axis(X.index).iloc[:, filled.columns.get_indexer(X.columns)]

    def _fill_sparse_matrix(self, csr_matrix: Any, completed_rows: PackedRows) -> Any:
        filled = csr_matrix.copy()
        missing_entries = np.flatnonzero(np.isnan(filled.data))
        row_indices = np.searchsorted(filled.indptr, missing_entries, "right") - 1
        variables = filled.indices[missing_entries]
        codes = completed_rows.get_codes_at(row_indices, variables)
        pairs = zip(variables.tolist(), codes.tolist(), strict=True)
        filled.data[missing_entries] = [self.domain.states[variable][code] for variable, code in pairs]
        filled.eliminate_zeros()
        return filled

    @cached_property
    def _code_dtype(self) -> np.dtype[Any] | None:
        """The dtype of every column, if the labels are the codes themselves; otherwise None."""
        first, *others = set(self.dtypes) if self.columns is not None else self.dtypes[:1]
        is_coded = not others and self.domain.is_coded and _can_hold_codes(first, int(self.domain.cards.max()))
        return first if is_coded else None

    @property
    def decoded_row_bytes(self) -> int:
        """The approximate memory of one row that `decode` returns."""
        return len(self.dtypes) * (8 if self._code_dtype is None else self._code_dtype.itemsize)

    def decode(self, rows: PackedRows) -> Rows:
        """Convert complete rows to an array or a DataFrame of labels."""
        require_memory(rows.row_count * self.decoded_row_bytes, f"A table of {rows.row_count:,} rows")
        if (dtype := self._code_dtype) is not None:
            cells: Any = rows.to_codes(dtype) if dtype.kind != "f" else rows.to_codes().astype(dtype)
            return cells if self.columns is None else pd.DataFrame(cells, columns=self.columns, copy=False)
        if self.columns is None and len(set(self.domain.states)) == 1:
            cells = _build_state_array(self.domain.states[0], self.dtypes[0])[rows.to_codes()]
            return cells  # type: ignore[no-any-return]
        state_arrays = map(_build_state_array, self.domain.states, map(replace_view_dtype, self.dtypes), strict=True)
        code_columns = map(rows.get_column, range(len(self.dtypes))) if rows.row_count > FEW_ROWS else rows.to_codes().T
        columns = list(map(_decode_column, state_arrays, code_columns, strict=True))
        if self.columns is None:
            return np.column_stack(columns)
        columns = list(map(restore_view_dtype, columns, self.dtypes, strict=True))
        series = {index: pd.Series(column, dtype=column.dtype, copy=False) for index, column in enumerate(columns)}
        return pd.DataFrame(series, copy=False).set_axis(self.columns, axis=1)


def _locate_columns(columns: pd.Index, expected: pd.Index) -> Integers:
    """Return the position in `columns` of each expected label, or -1.

    Arrow and Polars allow only strings as names, so labels also match by their text if all of them then do.
    """
    positions = columns.get_indexer(expected)
    if positions.min() < 0:
        position_by_text = {str(label): position for position, label in enumerate(columns)}
        text_positions = np.array([position_by_text.get(str(label), -1) for label in expected])
        if text_positions.min() >= 0 and len(np.unique(text_positions)) == len(expected):
            return text_positions
    return positions


def _match_float_precision(domain: Domain, table: Table) -> Domain:
    """Return the domain with each float state as `table` holds it, so that decoding changes no observed value."""
    has_floats = [any(map(depends_on_precision, states)) for states in domain.states]
    if not any(has_floats):
        return domain
    all_states = list(domain.states)
    for variable, column in enumerate(table.iter_columns()):
        if has_floats[variable]:
            states = list(domain.states[variable])
            values = pd.Series(column).dropna().unique().tolist()
            for value, code in zip(values, encode_labels(states, values), strict=True):
                states[code] = value
            all_states[variable] = tuple(states)
    return Domain(domain.variables, all_states)


def _can_hold_codes(dtype: Any, state_count: int) -> bool:
    """Return whether the kernels can unpack the codes 0..state_count-1 to `dtype` without loss."""
    if not isinstance(dtype, np.dtype) or not dtype.isnative or dtype.kind not in "biuf":
        return False
    max_code = np.array(state_count - 1)
    return bool(max_code.astype(dtype) == max_code and dtype != np.float16)


def _build_state_array(states: States, dtype: Any) -> Any:
    """Return the states as an array of `dtype`, or of an inferred dtype if `dtype` cannot hold a declared state."""
    if isinstance(dtype, pd.CategoricalDtype):
        if not set(states) <= set(dtype.categories):
            dtype = pd.CategoricalDtype(pd.Index(list(states), tupleize_cols=False), dtype.ordered)
        return pd.Categorical.from_codes(dtype.categories.get_indexer(list(states)), dtype=dtype)
    objects = np.fromiter(states, object, len(states))
    try:
        typed = objects.astype(dtype) if isinstance(dtype, np.dtype) else pd.array(objects, dtype)
        if all(value == state or is_rounded(value, state) for value, state in zip(typed, states, strict=True)):
            return typed
    except TypeError, ValueError, OverflowError:
        pass
    return pd.Series(objects).infer_objects().to_numpy()


def _decode_column(states: Any, codes: Integers) -> Any:
    if isinstance(states, pd.Categorical) and (states.codes == np.arange(len(states))).all():
        return pd.Categorical.from_codes(codes.astype(states.codes.dtype), dtype=states.dtype, validate=False)
    return states.take(codes)


def _list_declared_states(variables: Sequence[Hashable], states: DeclaredStates) -> list[States | None]:
    """Validate the parameter `states`, and return the states of each variable, or None where it declares none."""
    if states is None:
        return [None] * len(variables)
    if isinstance(states, Mapping):
        known = set(variables)
        if unknown := [variable for variable in states if variable not in known]:
            raise ValueError(f"states names {format_preview(unknown)}, but X has no such column")
        return [check_states(variable, states[variable]) if variable in states else None for variable in variables]
    if isinstance(states, str) or not isinstance(states, Sequence | np.ndarray):
        raise TypeError(f"states must be a dict or a list with each variable's values, not {states!r}")
    if len(states) != len(variables):
        raise ValueError(f"states lists {len(states)} variables, but X has {len(variables)} columns")
    return list(map(check_states, variables, states, strict=True))
