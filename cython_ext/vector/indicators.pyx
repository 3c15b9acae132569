"""One-hot bit planes, which are the form in which all pairs of variables are counted.

An indicator is the plane of the rows in which one variable has one state. A variable has an indicator for each state
that occurs, except its most frequent one, whose counts follow from the totals. That keeps the planes sparse. If any
value in the table is missing, every variable also gets a final indicator of its missing values.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from cython_ext.containers.bits cimport match_bit, match_code
from cython_ext.containers.scopes cimport Layout, get_plane_count
from cython_ext.vector.counting cimport TableCounter

import numpy as np

from cython_ext.runtime.resources import require_memory


cdef tuple select_indicator_states(rows, Layout singletons, bint has_missing):
    """Return the state of each indicator, and the index of each variable's first indicator followed by their count."""
    cdef const double[::1] counts = TableCounter(rows).count_tables(singletons)
    # Both states of a binary variable are eligible, so that it always has exactly one indicator.
    cdef const uint8_t[::1] is_eligible = ((counts.base > 0) | np.repeat(rows.cards == 2, rows.cards)).view(np.uint8)
    cdef int32_t[::1] states = np.empty(singletons.cell_count, np.int32)
    cdef int64_t[::1] first_indicator = np.zeros(singletons.variable_count + 1, np.int64)
    cdef Py_ssize_t variable, offset, indicator_count = 0
    cdef int state, most_frequent_state
    with nogil:
        for variable in range(singletons.variable_count):
            offset = singletons.offset[variable]
            most_frequent_state = 0
            for state in range(singletons.card[variable]):
                if counts[offset + state] > counts[offset + most_frequent_state]:
                    most_frequent_state = state
            for state in range(singletons.card[variable]):
                if state != most_frequent_state and is_eligible[offset + state]:
                    states[indicator_count] = state
                    indicator_count += 1
            indicator_count += has_missing
            first_indicator[variable + 1] = indicator_count
    return states.base, first_indicator.base


def indicator_tiles(rows):
    """Return the indicators of the packed `rows`, and the index of each variable's first one followed by their count.

    A tile is 64 indicators: tiles[t, b, i] is indicator 64 t + i in block b. Padding rows have no bit set.
    """
    cdef Layout singletons = Layout.from_singletons(rows.cards)
    cdef bint has_missing = rows.observed_mask is not None
    cdef bint is_complete_binary = not has_missing and (rows.cards == 2).all()
    cdef const uint64_t[:, ::1] blocks = rows.blocks
    cdef const uint64_t[:, ::1] observed_blocks = rows.observed_mask.blocks if has_missing else None
    cdef const uint64_t[::1] valid_rows = rows.present
    cdef int32_t[::1] states
    cdef int64_t[::1] first_indicator
    states, first_indicator = select_indicator_states(rows, singletons, has_missing)
    cdef Py_ssize_t variable_count = singletons.variable_count, indicator_count = first_indicator[variable_count]
    # The factor 2 is for the transposed copy, `indicators_by_row`.
    require_memory(2 * sizeof(uint64_t) * indicator_count * len(blocks), "Counting all pairs of columns")
    cdef uint64_t[:, :, ::1] tiles = np.zeros(((indicator_count + 63) // 64, len(blocks), 64), np.uint64)
    cdef Py_ssize_t block, variable, indicator, plane_count
    cdef const uint64_t* planes
    cdef uint64_t observed_rows
    with nogil:
        for block in range(blocks.shape[0]):
            planes = &blocks[block, 0]
            if is_complete_binary:  # variables, planes and indicators then have the same indices
                for variable in range(variable_count):
                    tiles[variable >> 6, block, variable & 63] = (
                        valid_rows[block] & match_bit(planes[variable], states[variable])
                    )
                continue
            for variable in range(variable_count):
                plane_count = get_plane_count(singletons, variable)
                observed_rows = valid_rows[block]
                if has_missing:
                    observed_rows &= observed_blocks[block, variable]
                    indicator = first_indicator[variable + 1] - 1
                    tiles[indicator >> 6, block, indicator & 63] = valid_rows[block] & ~observed_rows
                for indicator in range(first_indicator[variable], first_indicator[variable + 1] - has_missing):
                    tiles[indicator >> 6, block, indicator & 63] = (
                        observed_rows & match_code(planes, plane_count, states[indicator])
                    )
                planes += plane_count
    return tiles.base, first_indicator.base
