"""Conditioning of tables on evidence."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from cython_ext.containers.scopes cimport Layout, get_scope, get_scope_length, get_table_size
from cython_ext.containers.strides cimport list_offsets, set_strides

import numpy as np


def condition_tables(Layout layout not None, const double[::1] cells, states):
    """Return the layout and cells of the tables sliced at `states`, where a negative state leaves a variable free.

    Variables and tables keep their indices. An observed variable gets cardinality 1, and every variable of
    cardinality 1 is removed from all scopes.
    """
    layout.check_cells(cells)
    if len(states) != layout.variable_count or (states >= layout.cards).any():
        raise ValueError(f"states must have length {layout.variable_count}, with each below its cardinality")
    cards = np.where(states >= 0, 1, layout.cards)
    is_free = cards[layout.variables] > 1
    starts = np.concatenate([[0], np.cumsum(is_free)])[layout.starts]
    cdef Layout sliced = Layout(cards, starts, layout.variables[is_free])
    cdef double[::1] sliced_cells = np.empty(sliced.cell_count)
    cdef const int32_t[::1] first_states = np.maximum(states, 0).astype(np.int32)  # at a slice's first cell
    cdef int64_t[::1] strides = np.zeros(layout.variable_count, np.int64)
    cdef uint32_t[::1] offsets = np.empty(int(sliced.table_sizes.max(initial=1)), np.uint32)
    cdef Py_ssize_t table, first_cell, i
    with nogil:
        for table in range(layout.scope_count):
            set_strides(get_scope(layout, table), get_scope_length(layout, table), layout.card, &strides[0])
            first_cell = layout.offset[table]
            for i in range(layout.start[table], layout.start[table + 1]):
                first_cell += first_states[layout.variable[i]] * strides[layout.variable[i]]
            list_offsets(
                get_scope(sliced, table), get_scope_length(sliced, table), layout.card, &strides[0], &offsets[0]
            )
            for i in range(get_table_size(sliced, table)):
                sliced_cells[sliced.offset[table] + i] = cells[first_cell + offsets[i]]
    return sliced, sliced_cells.base
