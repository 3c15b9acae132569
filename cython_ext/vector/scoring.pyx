"""Sums of table lookups over packed rows: log-likelihoods, energies and additive objectives."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from cython_ext.containers.scopes cimport Layout, get_table_size
from cython_ext.vector.cell_indices cimport compute_cell_indices
from cython_ext.vector.simd cimport BLOCK_VECTORS64, LANES64, add_where_f64, f64v, lookup_f64, splat_f64, store_f64

import numpy as np

from cython_ext.runtime.threads import parallel_for

cdef const double NANOSECONDS_PER_INDEX_TERM = 3  # for one block; an estimate, which decides how many threads are used


cdef void score_block(
    Layout layout, const double* cells, const uint64_t* block, const uint64_t* observed_block, double* sums
) noexcept nogil:
    """Write the sums of 64 rows. `observed_block` has a word for each variable, or is NULL if nothing is missing."""
    cdef f64v totals[BLOCK_VECTORS64]
    cdef uint32_t indices[64]
    cdef Py_ssize_t scope, i
    cdef uint64_t complete_rows
    cdef int64_t size
    cdef int vector
    for vector in range(BLOCK_VECTORS64):
        totals[vector] = splat_f64(0)
    for scope in range(layout.scope_count):
        compute_cell_indices(
            layout.term + layout.first_term[scope], layout.term + layout.first_term[scope + 1], block, 1, indices
        )
        size = get_table_size(layout, scope)
        if observed_block:
            complete_rows = ~0ULL
            for i in range(layout.start[scope], layout.start[scope + 1]):
                if layout.card[layout.variable[i]] > 1:  # a variable of one state is known even where it is missing
                    complete_rows &= observed_block[layout.variable[i]]
            for vector in range(BLOCK_VECTORS64):
                totals[vector] = add_where_f64(
                    totals[vector], complete_rows >> (vector * LANES64),
                    lookup_f64(cells, size, indices + vector * LANES64),
                )
        else:
            for vector in range(BLOCK_VECTORS64):
                totals[vector] += lookup_f64(cells, size, indices + vector * LANES64)
        cells += size
    for vector in range(BLOCK_VECTORS64):
        store_f64(sums + vector * LANES64, totals[vector])


def sum_tables(Layout layout not None, const double[::1] cells, rows):
    """Return the sum of each packed row's cells, over the tables in whose scope it has no missing value."""
    layout.check_cells(cells)
    layout.check_cards(rows.cards)
    cdef bint has_missing = rows.observed_mask is not None
    cdef const uint64_t[:, ::1] blocks = rows.blocks
    cdef const uint64_t[:, ::1] observed_blocks = rows.observed_mask.blocks if has_missing else None
    cdef double[::1] sums = np.empty(64 * len(blocks))

    def score_blocks(Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t block
        cdef const uint64_t* observed_block
        with nogil:
            for block in range(start, stop):
                observed_block = &observed_blocks[block, 0] if has_missing else NULL
                score_block(layout, &cells[0], &blocks[block, 0], observed_block, &sums[64 * block])

    parallel_for(score_blocks, len(blocks), NANOSECONDS_PER_INDEX_TERM * len(blocks) * layout.term_count)
    return sums.base[:rows.row_count]
