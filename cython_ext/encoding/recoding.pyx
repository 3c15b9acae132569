"""Per-column lookup tables for a matrix of bytes: which values occur, and their translation into codes."""

from libc.stdint cimport uint8_t

cdef enum:
    BYTE_VALUE_COUNT = 256


def mark_values(const uint8_t[:, ::1] values, uint8_t[:, ::1] occurs):
    """Set occurs[column, value] to 1 for each value in each column. Several threads can share `occurs`."""
    check_table_shape(values, occurs)
    cdef Py_ssize_t row, column, column_count = values.shape[1]
    cdef const uint8_t* row_values
    cdef uint8_t* flags = &occurs[0, 0]
    with nogil:
        for row in range(values.shape[0]):
            row_values = &values[row, 0]
            for column in range(column_count):
                # Writing only once avoids contention between threads for the cache line.
                if not flags[BYTE_VALUE_COUNT * column + row_values[column]]:
                    flags[BYTE_VALUE_COUNT * column + row_values[column]] = 1


def recode_values(uint8_t[:, ::1] values, const uint8_t[:, ::1] code_table):
    """Replace each value by code_table[column, value], in place."""
    check_table_shape(values, code_table)
    cdef Py_ssize_t row, column, column_count = values.shape[1]
    cdef uint8_t* row_values
    cdef const uint8_t* codes = &code_table[0, 0]
    with nogil:
        for row in range(values.shape[0]):
            row_values = &values[row, 0]
            for column in range(column_count):
                row_values[column] = codes[BYTE_VALUE_COUNT * column + row_values[column]]


cdef check_table_shape(const uint8_t[:, ::1] values, const uint8_t[:, ::1] table):
    if table.shape[0] != values.shape[1] or table.shape[1] != BYTE_VALUE_COUNT:
        raise ValueError(
            f"expected a table of shape ({values.shape[1]}, {BYTE_VALUE_COUNT}), "
            f"got ({table.shape[0]}, {table.shape[1]})"
        )
