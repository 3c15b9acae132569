"""A hash table that assigns consecutive IDs to distinct rows of bytes."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from cython_ext.containers.splitmix cimport mix_bits

import numpy as np

cdef enum:
    MIN_CAPACITY = 64  # rows; it avoids several reallocations for a small index


@cython.final
cdef class RowIndex:
    """Assigns IDs to rows of `width` bytes, in order of first appearance.

    The table uses linear probing at a load factor of at most 1/2. Rows are stored and compared in full, so a hash
    collision never merges two of them.
    """

    cdef Py_ssize_t width, row_count
    cdef uint8_t[:, ::1] storage  # the rows by ID, followed by unused capacity
    cdef int64_t[::1] slots  # a row's ID plus 1, or 0 if empty; the length is a power of two

    def __init__(self, Py_ssize_t width):
        self.width = width
        self.storage = np.empty((0, width), np.uint8)
        self.slots = np.zeros(1, np.int64)

    cdef inline int64_t* find_slot(self, const uint8_t* row) noexcept nogil:
        """Return the slot that holds `row`, or else the empty slot where it belongs."""
        cdef uint64_t digest = 0, word, slot_mask = self.slots.shape[0] - 1
        cdef Py_ssize_t i
        for i in range(self.width // 8):
            memcpy(&word, row + 8 * i, 8)
            digest = mix_bits(digest ^ word)
        word = 0
        for i in range(self.width & ~7, self.width):
            word = word << 8 | row[i]
        cdef uint64_t slot = mix_bits(digest ^ word) & slot_mask
        while self.slots[slot] and memcmp(&self.storage[self.slots[slot] - 1, 0], row, self.width):
            slot = (slot + 1) & slot_mask
        return &self.slots[slot]

    cdef grow_storage(self):
        """Double the capacity, and rehash the rows."""
        cdef Py_ssize_t capacity = max(2 * self.storage.shape[0], MIN_CAPACITY), row_id
        storage = np.empty((capacity, self.width), np.uint8)
        storage[:self.row_count] = self.rows
        self.slots = np.zeros(2 * capacity, np.int64)
        self.storage = storage
        for row_id in range(self.row_count):
            self.find_slot(&self.storage[row_id, 0])[0] = row_id + 1

    cdef int64_t insert_row(self, const uint8_t* row) except -1:
        if self.row_count == self.storage.shape[0]:
            self.grow_storage()
        cdef int64_t* slot = self.find_slot(row)
        if not slot[0]:
            memcpy(&self.storage[self.row_count, 0], row, self.width)
            self.row_count += 1
            slot[0] = self.row_count
        return slot[0] - 1

    def add_rows(self, const uint8_t[:, ::1] rows):
        """Return the ID of each row. A new row gets the next unused ID."""
        if rows.shape[1] != self.width:
            raise ValueError(f"expected rows of {self.width} bytes, got {rows.shape[1]}")
        cdef int64_t[::1] row_ids = np.empty(rows.shape[0], np.int64)
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            row_ids[i] = self.insert_row(&rows[i, 0])
        return row_ids.base

    def add_row(self, bytes row not None):
        """Return the ID of one row, without the overhead of a NumPy array."""
        if len(row) != self.width:
            raise ValueError(f"expected a row of {self.width} bytes, got {len(row)}")
        return self.insert_row(row)

    def add_bit_row(self, bytes bits not None):
        """Return the ID of a row that is given as one byte for each bit. It is stored as by `numpy.packbits`."""
        cdef const uint8_t* source = bits
        cdef bytearray packed_row = bytearray((len(bits) + 7) // 8)
        cdef char* target = packed_row
        cdef Py_ssize_t i
        for i in range(len(bits)):
            target[i >> 3] |= source[i] << (7 - (i & 7))
        return self.add_row(bytes(packed_row))

    def get_bits(self, Py_ssize_t row_id, Py_ssize_t bit_count):
        """Return the first `bit_count` bits of a row, as a buffer of native 64-bit integers."""
        if not (0 <= row_id < self.row_count and 0 <= bit_count <= 8 * self.width):
            raise IndexError(
                f"row_id={row_id} or bit_count={bit_count} is out of range for {self.row_count} rows "
                f"of {self.width} bytes"
            )
        cdef bytearray result = bytearray(bit_count * sizeof(int64_t))
        cdef int64_t* bits = <int64_t*><char*>result
        cdef Py_ssize_t i
        for i in range(bit_count):
            bits[i] = self.storage[row_id, i >> 3] >> (7 - (i & 7)) & 1
        return result

    @property
    def rows(self):
        """A view of the distinct rows, by ID."""
        return self.storage.base[:self.row_count]

    def __len__(self):
        return self.row_count

    def __reduce__(self):
        return RowIndex, (self.width,), (self.rows,)

    def __setstate__(self, state):
        self.add_rows(state[0])
