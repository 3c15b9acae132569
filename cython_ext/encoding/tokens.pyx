"""A tokenizer for whitespace-separated numeric formats, such as DIMACS and UAI.

A `bytes` object always ends with a NUL byte. NUL is a delimiter, so the scanning loops need no bounds checks.
"""

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport strchr

import numpy as np

cdef enum:
    MAX_NUMBER_LENGTH = 400  # characters: enough for any double without an exponent, and a bound on parsing time
    MAX_EXACT_INTEGER_LENGTH = 15  # characters: such an integer is below 2^53, so its conversion needs no rounding


cdef inline bint is_delimiter(uint8_t character) noexcept:
    return character == c" " or c"\t" <= character <= c"\r" or character == c"#" or character == 0


cdef inline bint is_digit(uint8_t character) noexcept:
    return c"0" <= character <= c"9"


cdef inline Py_ssize_t skip_digits(const uint8_t* text, Py_ssize_t offset) noexcept:
    while is_digit(text[offset]):
        offset += 1
    return offset


cdef double parse_number(const uint8_t* token, Py_ssize_t length, uint8_t* is_integer) except? -1:
    """Return the value of a decimal number, or NaN for any other token. Set `is_integer` for a sign and digits."""
    cdef Py_ssize_t sign_length = token[0] == c"+" or token[0] == c"-"
    cdef Py_ssize_t i
    cdef int64_t magnitude = 0
    cdef char* end
    if length > MAX_NUMBER_LENGTH:
        return NAN
    is_integer[0] = length > sign_length and skip_digits(token, sign_length) == length
    if is_integer[0] and length <= MAX_EXACT_INTEGER_LENGTH:
        for i in range(sign_length, length):
            magnitude = 10 * magnitude + token[i] - c"0"
        return -magnitude if token[0] == c"-" else magnitude
    # Requiring a digit excludes "inf" and "nan", and the tokens for which the conversion would raise.
    cdef Py_ssize_t first_digit = sign_length + 1 if token[sign_length] == c"." else sign_length
    if not is_digit(token[first_digit]):
        return NAN
    cdef double value = PyOS_string_to_double(<const char*>token, &end, NULL)
    return value if <const uint8_t*>end == token + length else NAN


def scan_tokens(bytes data not None, bytes comment_characters not None):
    """Return four arrays with an entry for each token: its offset, line number, value, and whether it is an integer.

    Line numbers start at 1, and the value of a token that is not a number is NaN. A comment runs to the end of its
    line. It starts at #, or at one of `comment_characters` (letters) that either begins the line's first token or is
    a whole token after a 0, as at the end of a DIMACS clause.
    """
    cdef const uint8_t* text = data
    cdef Py_ssize_t size = len(data), max_token_count = 0, token_count = 0, start, stop
    for start in range(size):
        max_token_count += is_delimiter(text[start + 1]) and not is_delimiter(text[start])
    cdef int64_t[::1] offsets = np.empty(max_token_count, np.int64)
    cdef int32_t[::1] line_numbers = np.empty(max_token_count, np.int32)
    cdef double[::1] values = np.empty(max_token_count)
    cdef uint8_t[::1] is_integer = np.zeros(max_token_count, np.uint8)
    cdef int32_t line_number = 1
    cdef bint is_comment, begins_line
    start = 0
    while start < size:
        stop = start
        while not is_delimiter(text[stop]):
            stop += 1
        is_comment = text[start] == c"#"
        if text[start] > c"9" and strchr(comment_characters, text[start]):
            begins_line = token_count == 0 or line_numbers[token_count - 1] < line_number
            is_comment = begins_line or (stop == start + 1 and values[token_count - 1] == 0)
        if is_comment:
            while start < size and text[start] != c"\n":
                start += 1
        elif stop == start:
            line_number += text[start] == c"\n"
            start += 1
        else:
            offsets[token_count] = start
            line_numbers[token_count] = line_number
            values[token_count] = parse_number(text + start, stop - start, &is_integer[token_count])
            token_count += 1
            start = stop
    used = slice(token_count)
    return offsets.base[used], line_numbers.base[used], values.base[used], is_integer.base[used].view(bool)
