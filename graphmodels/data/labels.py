"""Packing of a table with arbitrary labels, one column at a time. `numeric.py` has the fast path for small integers.

Packed rows store a variable as bit planes: plane b holds bit b of the variable's code in every row.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cython_ext.containers.arrays import Integers
from cython_ext.runtime.threads import parallel_map
from cython_ext.vector.packed_rows import MAX_STATES, PackedRows
from graphmodels.data.categorical import check_categorical
from graphmodels.data.domain import (
    BINARY_STATES,
    Domain,
    States,
    check_states,
    create_unknown_state_error,
    encode_labels,
    sort_labels,
    to_python_scalar,
)
from graphmodels.data.tables import Table

COLUMNS_PER_BATCH = 8  # factorised in parallel; bounds the memory of the columns that are not yet packed
NANOSECONDS_PER_STRING = 10  # to hash one cell. Arrow does that without the GIL, so only string columns gain threads


class _PackedColumn(NamedTuple):
    """The bit planes of a column's codes, and one plane that marks its observed cells unless all are observed."""

    planes: NDArray[np.uint8]
    observed_plane: NDArray[np.uint8] | None


@dataclass(frozen=True)
class _FactorizedColumn:
    """Row r has `values[value_indices[r]]`, or is missing if the index is -1. A category need not occur in any row."""

    variable: Hashable
    value_indices: Integers
    values: list[Any]
    is_categorical: bool = False

    @classmethod
    def from_cells(cls, variable: Hashable, cells: Any) -> _FactorizedColumn:
        """Factorise a Series or a one-dimensional array."""
        if isinstance(cells.dtype, pd.CategoricalDtype):
            return cls(variable, cells.array.codes, cells.dtype.categories.tolist(), is_categorical=True)
        if isinstance(cells, np.ma.MaskedArray):
            unmasked = cls.from_cells(variable, cells.compressed())
            indices = np.full(len(cells), -1)
            indices[~np.ma.getmaskarray(cells)] = unmasked.value_indices
            return cls(variable, indices, unmasked.values)
        if isinstance(cells, np.ndarray):
            cells = cells.astype(cells.dtype.newbyteorder("="), copy=False)
        try:
            indices, values = pd.factorize(cells)
        except TypeError as error:
            raise TypeError(f"column {variable!r} holds a value that cannot be a state: {error}") from None
        indices = indices.astype(np.min_scalar_type(-1 - len(values)))
        return cls(variable, indices, list(map(to_python_scalar, values[: MAX_STATES + 1])))

    def _encode_cells(self, states: States, is_complete: bool) -> Any:
        """Return the unsigned code of each cell, with 0 for a missing value."""
        code_by_index = np.array([*encode_labels(states, self.values), 0])
        for unknown_index in np.flatnonzero(code_by_index < 0):
            if (self.value_indices == unknown_index).any():
                raise create_unknown_state_error(self.variable, self.values[unknown_index], states)
        is_identity = (code_by_index[:-1] == np.arange(len(self.values))).all()
        if is_complete and is_identity and self.value_indices.itemsize <= 2:
            return self.value_indices.view(f"u{self.value_indices.itemsize}")
        return code_by_index.astype(np.min_scalar_type(len(states) - 1)).take(self.value_indices)

    def pack_codes(self, states: States) -> _PackedColumn:
        is_complete = bool(self.value_indices.min(initial=0) >= 0)
        codes = self._encode_cells(states, is_complete)
        planes = np.empty(((len(states) - 1).bit_length(), -(-len(codes) // 8)), np.uint8)
        for bit, plane in enumerate(planes):
            bits = codes if len(planes) == 1 else (codes >> bit & 1).astype(np.uint8, copy=False)
            plane[:] = np.packbits(bits, bitorder="little")
        if is_complete:
            return _PackedColumn(planes, None)
        return _PackedColumn(planes, np.packbits(self.value_indices >= 0, bitorder="little")[None])


def _join_columns(domain: Domain, columns: list[_PackedColumn], row_count: int) -> PackedRows:
    rows = PackedRows.from_planes([column.planes for column in columns], domain.cards, row_count)
    if any(column.observed_plane is not None for column in columns):
        full_plane = np.full((1, -(-row_count // 8)), 0xFF, np.uint8)
        masks = [full_plane if column.observed_plane is None else column.observed_plane for column in columns]
        rows.observed_mask = PackedRows.from_planes(masks, np.full_like(domain.cards, 2), row_count)
    return rows


def _factorize_columns(table: Table, variables: Sequence[Hashable]) -> Iterator[_FactorizedColumn]:
    for batch in batched(zip(variables, table.iter_columns(), strict=True), COLUMNS_PER_BATCH, strict=False):
        string_count = table.row_count * sum(isinstance(cells.dtype, pd.StringDtype) for _, cells in batch)
        nanoseconds = NANOSECONDS_PER_STRING * string_count
        yield from parallel_map(lambda column: _FactorizedColumn.from_cells(*column), batch, nanoseconds)


def pack_labels(table: Table, domain: Domain) -> PackedRows:
    """Pack a table whose states are known. A label that is not a state raises ValueError."""
    columns = zip(_factorize_columns(table, domain.variables), domain.states, strict=True)
    return _join_columns(domain, [column.pack_codes(states) for column, states in columns], table.row_count)


def _pack_constant_bit(column: _PackedColumn, is_one: bool, row_count: int) -> _PackedColumn:
    """Repack a column that has a single state as a binary variable."""
    observed_plane = column.observed_plane
    if observed_plane is None:
        observed_plane = np.packbits(np.ones((1, row_count), bool), axis=1, bitorder="little")
    return column._replace(planes=observed_plane if is_one else np.zeros_like(observed_plane))


def infer_and_pack_labels(
    table: Table, declared_states: list[States | None], mean_weight: float
) -> tuple[Domain, PackedRows]:
    """Infer the states of the columns that declare none, and pack the table.

    `mean_weight` is the number of observations that a row stands for, in the check for identifiers.
    """
    all_states: list[States] = []
    packed_columns = []
    is_binary_table = True
    # A column that has only 0 or only 1 gets both states if the whole table is binary, which is known at the end.
    constant_bit_values: dict[int, list[Any]] = {}
    columns = zip(_factorize_columns(table, table.variables), declared_states, strict=True)
    for index, (column, declared) in enumerate(columns):
        is_binary = len(column.values) <= 2 and set(column.values) <= {0, 1}
        is_binary_table &= is_binary
        if declared is not None:
            states = declared
        elif column.is_categorical and column.values:
            states = check_states(column.variable, column.values)
        elif is_binary and len(column.values) < 2:
            constant_bit_values[index] = column.values
            states = tuple(column.values) or BINARY_STATES[:1]
        else:
            check_categorical(column.variable, column.values, mean_weight * np.count_nonzero(column.value_indices >= 0))
            states = check_states(column.variable, sort_labels(column.values))
        all_states.append(states)
        packed_columns.append(column.pack_codes(states))
    for index, values in constant_bit_values.items():
        if is_binary_table:
            is_boolean = bool(values) and isinstance(values[0], bool)
            all_states[index] = (False, True) if is_boolean else BINARY_STATES
            packed_columns[index] = _pack_constant_bit(packed_columns[index], values == [1], table.row_count)
        else:
            check_categorical(table.variables[index], values, 1)
            all_states[index] = check_states(table.variables[index], values)
    domain = Domain(table.variables, all_states)
    return domain, _join_columns(domain, packed_columns, table.row_count)
