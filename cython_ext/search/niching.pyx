"""Restricted tournament replacement (Harik 1995)."""

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from cython_ext.containers.splitmix cimport draw_index, mix_bits
from cython_ext.runtime.interrupts cimport check_interrupt

ctypedef fused code_t:
    uint8_t
    uint16_t


def replace_nearest_rows(
    code_t[:, ::1] rows, double[::1] fitness, const code_t[:, ::1] new_rows, const double[::1] new_fitness,
    Py_ssize_t window, uint64_t seed,
):
    """Insert `new_rows` into the population, updating `rows` and `fitness` in place.

    Each new row in turn is compared with the nearest, by Hamming distance, of `window` rows drawn with replacement.
    It replaces that row unless its fitness is lower.
    """
    if new_rows.shape[1] != rows.shape[1]:
        raise ValueError(f"new_rows must have {rows.shape[1]} columns, not {new_rows.shape[1]}")
    if len(fitness) != len(rows) or len(new_fitness) != len(new_rows):
        raise ValueError("fitness and new_fitness must have one value for each row of rows and new_rows")
    if window < 1 or not len(rows):
        raise ValueError(f"window={window} and len(rows)={len(rows)} must both be at least 1")
    cdef Py_ssize_t variable_count = rows.shape[1], new_index, index, nearest_index = 0, variable, _
    cdef int distance, min_distance
    cdef const code_t* new_row
    cdef const code_t* row
    cdef uint64_t rng_state = mix_bits(seed)
    with nogil:
        for new_index in range(new_rows.shape[0]):
            check_interrupt()
            new_row = &new_rows[new_index, 0]
            min_distance = variable_count + 1
            for _ in range(window):
                index = draw_index(&rng_state, rows.shape[0])
                row = &rows[index, 0]
                distance = 0
                for variable in range(variable_count):
                    distance += new_row[variable] != row[variable]
                if distance < min_distance:
                    min_distance = distance
                    nearest_index = index
            if new_fitness[new_index] >= fitness[nearest_index]:
                memcpy(&rows[nearest_index, 0], new_row, variable_count * sizeof(code_t))
                fitness[nearest_index] = new_fitness[new_index]
