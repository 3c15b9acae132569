"""Operations on `PackedRows.words`, the row-major form in which each row's bits are consecutive."""

from libc.stdint cimport int64_t

from cython_ext.containers.splitmix cimport GOLDEN_GAMMA, mix_bits

import numpy as np


cdef inline void increment_codes(
    Layout layout, uint64_t* row, const int32_t* variables, Py_ssize_t variable_count
) noexcept nogil:
    """Advance `variables` to their next joint state, as a mixed-radix counter whose first digit is fastest."""
    cdef Py_ssize_t i, code
    for i in range(variable_count):
        code = get_code(layout, row, variables[i]) + 1
        if code < layout.card[variables[i]]:
            set_code(layout, row, variables[i], code)
            return
        set_code(layout, row, variables[i], 0)


def enumerate_completions(rows, const int64_t[::1] counts):
    """Return the words of counts[r] copies of each row r, with its missing values in consecutive joint states."""
    if len(counts) != rows.row_count:
        raise ValueError(f"expected {rows.row_count} counts, got {len(counts)}")
    cdef Layout singletons = Layout.from_singletons(rows.cards)
    cdef const uint64_t[:, ::1] observed_mask = rows.observed_mask.words
    cdef uint64_t[:, ::1] completions = np.repeat(rows.words, counts, axis=0)
    cdef int32_t[::1] missing = np.empty(singletons.variable_count, np.int32)
    cdef Py_ssize_t row, missing_count, completion, word, start = 0
    with nogil:
        for row in range(counts.shape[0]):
            missing_count = list_missing_variables(&observed_mask[row, 0], singletons.variable_count, &missing[0])
            for completion in range(start + 1, start + counts[row]):
                for word in range(completions.shape[1]):
                    completions[completion, word] = completions[completion - 1, word]
                increment_codes(singletons, &completions[completion, 0], &missing[0], missing_count)
            start += counts[row]
    return completions.base


def set_cells(cards, uint64_t[:, ::1] words, row_indices, variables, codes):
    """Set variables[i] of row row_indices[i] to codes[i], in place."""
    cdef Layout singletons = Layout.from_singletons(cards)
    cdef const int64_t[:, ::1] updates = np.array([row_indices, variables, codes], np.int64)
    cdef Py_ssize_t i
    if 64 * words.shape[1] < singletons.term_count:
        raise ValueError(f"cards needs {singletons.term_count} bits in a row, but words has {64 * words.shape[1]}")
    if np.min(updates, initial=0) < 0 or (row_indices >= len(words)).any() or (codes >= cards[variables]).any():
        raise ValueError("an entry of row_indices, variables or codes is out of range")
    with nogil:
        for i in range(updates.shape[1]):
            set_code(singletons, &words[updates[0, i], 0], updates[1, i], updates[2, i])


def hash_rows(const uint64_t[:, ::1] words, uint64_t seed):
    """Return a 64-bit hash of each row, which depends only on its content and `seed`."""
    cdef uint64_t[::1] hashes = np.full(len(words), mix_bits(seed), np.uint64)
    cdef Py_ssize_t row, word
    with nogil:
        for row in range(words.shape[0]):
            for word in range(words.shape[1]):
                hashes[row] = mix_bits(hashes[row] + words[row, word] + GOLDEN_GAMMA)
    return hashes.base
