"""Conversion between matrices of integer codes and the bit planes of `PackedRows`.

A row-major matrix is treated as bytes, whatever its integer type, and converted in tiles of 64 rows by VECTOR_BYTES
byte columns. For each bit, shifts collect 8 rows into each byte, and an 8 × 8 transposition of bytes then brings the 64
rows of a column into one word. A contiguous column needs no transposition: the sign bits of its bytes are a plane.

Packing also validates the codes. A set bit beyond a variable's planes is found by OR-ing all input, and a code that
fits the planes but is not below the cardinality is found afterwards, on the planes.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from cython_ext.containers.bits cimport count_code_bits
from cython_ext.vector.simd cimport (
    LANES64, VECTOR_BYTES, extract_sign_bits, has_set_bit, load_u64, splat_u64, store_u64, u64v,
)

import numpy as np

from cython_ext.runtime.threads import parallel_for

cdef enum:
    # Blocks of one column that are packed before the next column's, so that reads are sequential and writes cached.
    STRIP_BLOCKS = 128

cdef const uint64_t LOW_BIT_OF_EACH_BYTE = 0x0101010101010101ULL

# Estimated times for one byte of codes, which decide how many threads are used.
cdef const double PACK_NANOSECONDS = 0.04
cdef const double PACK_COLUMN_NANOSECONDS = 0.1
cdef const double UNPACK_NANOSECONDS = 0.08


cdef class ByteColumns:
    """The mapping from the bytes of a little-endian row of codes to bit planes."""

    cdef Py_ssize_t row_bytes, tile_count
    cdef int32_t[::1] first_planes  # by byte column
    cdef uint8_t[::1] bit_counts  # by byte column: how many of its low bits are stored
    cdef uint8_t[::1] invalid_bits  # by byte column: the bits that no valid code has
    cdef uint8_t[::1] max_bit_counts  # by tile

    def __init__(self, const int32_t[::1] cards, Py_ssize_t itemsize, bint is_signed):
        cdef Py_ssize_t variable, column, tile, plane = 0
        cdef int remaining_bits, bit_count
        self.row_bytes = len(cards) * itemsize
        self.tile_count = (self.row_bytes + VECTOR_BYTES - 1) // VECTOR_BYTES
        self.first_planes = np.zeros(self.row_bytes, np.int32)
        self.bit_counts = np.zeros(self.row_bytes, np.uint8)
        self.invalid_bits = np.zeros(self.tile_count * VECTOR_BYTES, np.uint8)
        self.max_bit_counts = np.zeros(self.tile_count, np.uint8)
        for variable in range(len(cards)):
            remaining_bits = count_code_bits(cards[variable])
            for column in range(variable * itemsize, (variable + 1) * itemsize):
                bit_count = min(remaining_bits, 8)
                tile = column // VECTOR_BYTES
                self.first_planes[column] = plane
                self.bit_counts[column] = bit_count
                self.invalid_bits[column] = (0xFF << bit_count) & 0xFF
                self.max_bit_counts[tile] = max(self.max_bit_counts[tile], bit_count)
                plane += bit_count
                remaining_bits -= bit_count
            if is_signed:
                self.invalid_bits[(variable + 1) * itemsize - 1] |= 0x80
            plane += remaining_bits  # the planes beyond the integer type stay 0


cdef inline void swap_byte_groups(u64v* words, int distance, uint64_t low_mask) noexcept nogil:
    """Run one stage of `transpose_bytes`: swap the off-diagonal blocks of `distance` × `distance` bytes."""
    cdef int i
    cdef u64v difference
    for i in range(8):
        if not i & distance:
            difference = ((words[i] >> (8 * distance)) ^ words[i + distance]) & splat_u64(low_mask)
            words[i + distance] ^= difference
            words[i] ^= difference << (8 * distance)


cdef inline void transpose_bytes(u64v* words) noexcept nogil:
    """In each lane, swap byte j of words[i] with byte i of words[j], for i, j < 8."""
    swap_byte_groups(words, 4, 0x00000000FFFFFFFFULL)
    swap_byte_groups(words, 2, 0x0000FFFF0000FFFFULL)
    swap_byte_groups(words, 1, 0x00FF00FF00FF00FFULL)


cdef bint pack_tile(
    ByteColumns columns, Py_ssize_t tile, const uint8_t* source, Py_ssize_t row_stride, uint64_t* block
) noexcept nogil:
    """Pack 64 rows of VECTOR_BYTES bytes. Return False if an invalid bit is set."""
    cdef Py_ssize_t first_column = tile * VECTOR_BYTES, column
    cdef Py_ssize_t column_count = min(VECTOR_BYTES, columns.row_bytes - first_column)
    cdef const int32_t* first_planes = &columns.first_planes[first_column]
    cdef const uint8_t* bit_counts = &columns.bit_counts[first_column]
    cdef int bit, row_group, row
    cdef u64v words[8]
    cdef u64v row_bytes, all_bits = splat_u64(0), low_bits = splat_u64(LOW_BIT_OF_EACH_BYTE)
    cdef uint64_t planes[8][LANES64]  # [column % 8, column // 8]
    for bit in range(max(columns.max_bit_counts[tile], 1)):  # at least one pass, for the validation
        for row_group in range(8):
            words[row_group] = splat_u64(0)
            for row in range(8):
                row_bytes = load_u64(source + (8 * row_group + row) * row_stride)
                all_bits |= row_bytes
                words[row_group] |= ((row_bytes >> bit) & low_bits) << row
        transpose_bytes(words)
        for row_group in range(8):
            store_u64(planes[row_group], words[row_group])
        for column in range(column_count):
            if bit < bit_counts[column]:
                block[first_planes[column] + bit] = planes[column & 7][column >> 3]
    return not has_set_bit(all_bits & load_u64(&columns.invalid_bits[first_column]))


cdef void unpack_tile(
    ByteColumns columns, Py_ssize_t tile, const uint64_t* block, uint8_t* target, Py_ssize_t row_stride
) noexcept nogil:
    """Write 64 rows of VECTOR_BYTES bytes, by reversing the steps of `pack_tile`."""
    cdef Py_ssize_t first_column = tile * VECTOR_BYTES, column
    cdef Py_ssize_t column_count = min(VECTOR_BYTES, columns.row_bytes - first_column)
    cdef const int32_t* first_planes = &columns.first_planes[first_column]
    cdef const uint8_t* bit_counts = &columns.bit_counts[first_column]
    cdef int bit, row_group, row
    cdef u64v words[8]
    cdef u64v row_bytes, low_bits = splat_u64(LOW_BIT_OF_EACH_BYTE)
    cdef uint64_t planes[8][LANES64]  # [column % 8, column // 8]
    cdef uint8_t* row_target
    for bit in range(max(columns.max_bit_counts[tile], 1)):
        memset(planes, 0, sizeof(planes))
        for column in range(column_count):
            if bit < bit_counts[column]:
                planes[column & 7][column >> 3] = block[first_planes[column] + bit]
        for row_group in range(8):
            words[row_group] = load_u64(planes[row_group])
        transpose_bytes(words)
        for row_group in range(8):
            for row in range(8):
                row_target = target + (8 * row_group + row) * row_stride
                row_bytes = ((words[row_group] >> row) & low_bits) << bit
                if bit:
                    row_bytes |= load_u64(row_target)
                memcpy(row_target, &row_bytes, VECTOR_BYTES)


cdef bint are_codes_in_range(const uint64_t* block, const int32_t[::1] cards) noexcept nogil:
    """Return whether each code in a block is below its cardinality, by bit-sliced comparison from the lowest bit."""
    cdef Py_ssize_t variable
    cdef int bit, bit_count
    cdef uint64_t exceeding_rows
    for variable in range(cards.shape[0]):
        bit_count = count_code_bits(cards[variable])
        exceeding_rows = 0
        for bit in range(bit_count):
            if (cards[variable] - 1) >> bit & 1:
                exceeding_rows &= block[bit]
            else:
                exceeding_rows |= block[bit]
        if exceeding_rows:
            return False
        block += bit_count
    return True


cdef bint has_unused_codes(cards) except -1:
    """Return whether some cardinality is not a power of two, in which case `are_codes_in_range` is needed."""
    return (cards & (cards - 1)).any()


cdef inline bint pack_block(
    ByteColumns columns, const uint8_t* source, Py_ssize_t row_count, uint64_t* block
) noexcept nogil:
    """Pack the first 64 of the `row_count` rows at `source`. Return False if an invalid bit is set."""
    cdef Py_ssize_t row_bytes = columns.row_bytes, size = row_count * row_bytes, tile, offset, row, row_stride
    cdef const uint8_t* tile_source
    cdef uint8_t padded_tile[64][VECTOR_BYTES]
    cdef bint is_valid = True
    for tile in range(columns.tile_count):
        offset = tile * VECTOR_BYTES
        tile_source = source + offset
        row_stride = row_bytes
        if offset + 63 * row_bytes + VECTOR_BYTES > size:  # vector loads would read past the end of the array
            memset(padded_tile, 0, sizeof(padded_tile))
            for row in range(min(64, row_count)):
                memcpy(padded_tile[row], source + offset, min(VECTOR_BYTES, size - offset))
                offset += row_bytes
            tile_source = padded_tile[0]
            row_stride = VECTOR_BYTES
        is_valid &= pack_tile(columns, tile, tile_source, row_stride, block)
    return is_valid


def pack(codes, const int32_t[::1] cards, uint64_t[:, ::1] blocks):
    """Fill `blocks`, which must be all 0, from the matrix `codes`. Return False if a code is out of range."""
    if codes.size == 0:
        return True
    cdef ByteColumns columns = ByteColumns(cards, codes.itemsize, codes.dtype.kind == "i")
    cdef bint needs_range_check = has_unused_codes(cards.base)
    invalid_chunks = []

    def pack_blocks(Py_ssize_t start, Py_ssize_t stop):
        cdef const uint8_t[:, ::1] rows = np.ascontiguousarray(codes[64 * start:64 * stop]).view(np.uint8)
        cdef Py_ssize_t block, first_row
        cdef bint is_valid = True
        with nogil:
            for block in range(start, stop):
                first_row = 64 * (block - start)
                is_valid &= pack_block(columns, &rows[first_row, 0], rows.shape[0] - first_row, &blocks[block, 0])
                if needs_range_check:
                    is_valid &= are_codes_in_range(&blocks[block, 0], cards)
        if not is_valid:
            invalid_chunks.append(start)

    parallel_for(pack_blocks, len(blocks), PACK_NANOSECONDS * len(codes) * columns.tile_count * VECTOR_BYTES)
    return not invalid_chunks


ctypedef fused multibyte_t:
    uint16_t
    uint32_t
    uint64_t


cdef inline uint64_t split_bytes(const multibyte_t* codes, uint8_t* low_bytes, uint8_t* high_bytes) noexcept nogil:
    """Extract the two lowest bytes of 64 codes, and return the OR of the codes."""
    cdef multibyte_t all_bits = 0
    cdef int row
    for row in range(64):
        all_bits |= codes[row]
        low_bytes[row] = <uint8_t>codes[row]
        high_bytes[row] = <uint8_t>(codes[row] >> 8)
    return all_bits


cdef inline bint pack_column_block(const uint8_t* codes, int itemsize, int bit_count, uint64_t* planes) noexcept nogil:
    """Pack 64 contiguous codes of one variable. Return False if a bit beyond `bit_count` is set."""
    cdef uint8_t byte_columns[2][64]
    cdef const uint8_t* low_bytes = codes if itemsize == 1 else byte_columns[0]
    cdef const uint8_t* source
    cdef uint64_t all_bits = 0, plane
    cdef u64v all_bytes = splat_u64(0)
    cdef int bit, vector
    if itemsize == 2:
        all_bits = split_bytes(<const uint16_t*>codes, byte_columns[0], byte_columns[1])
    elif itemsize == 4:
        all_bits = split_bytes(<const uint32_t*>codes, byte_columns[0], byte_columns[1])
    elif itemsize == 8:
        all_bits = split_bytes(<const uint64_t*>codes, byte_columns[0], byte_columns[1])
    for bit in range(bit_count):
        source = low_bytes if bit < 8 else byte_columns[1]
        plane = 0
        for vector in range(64 // VECTOR_BYTES):
            plane |= (
                extract_sign_bits(load_u64(source + vector * VECTOR_BYTES) << (7 - (bit & 7))) << vector * VECTOR_BYTES
            )
        planes[bit] = plane
    if itemsize > 1:
        return all_bits >> bit_count == 0
    for vector in range(64 // VECTOR_BYTES):
        all_bytes |= load_u64(codes + vector * VECTOR_BYTES)
    return not has_set_bit(all_bytes & splat_u64(LOW_BIT_OF_EACH_BYTE * (0xFF << bit_count & 0xFF)))


def pack_columns(list columns, const int32_t[::1] cards, uint64_t[:, ::1] blocks):
    """Like `pack`, for a list of columns. Each must be aligned, contiguous and not empty."""
    cdef Py_ssize_t row_count = len(columns[0]), index
    if len(columns) != len(cards) or set(map(len, columns)) != {row_count} or len(blocks) != (row_count + 63) // 64:
        raise ValueError(f"expected {len(cards)} columns of equal length, which fill {len(blocks)} blocks")
    cdef size_t[::1] addresses = np.empty(len(cards), np.uintp)
    cdef uint8_t[::1] itemsizes = np.empty(len(cards), np.uint8)
    cdef uint8_t[::1] bit_counts = np.empty(len(cards), np.uint8)  # to store, which never includes a sign bit
    cdef const uint8_t[::1] column_bytes
    cdef bint needs_range_check = has_unused_codes(cards.base)
    for index, column in enumerate(columns):
        column_bytes = column.view(np.uint8)
        addresses[index] = <size_t>&column_bytes[0]
        itemsizes[index] = column.itemsize
        bit_counts[index] = min(count_code_bits(cards[index]), 8 * column.itemsize - (column.dtype.kind == "i"))
    invalid_chunks = []

    def pack_strips(Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t strip, variable, block, end_block, plane, itemsize
        cdef const uint8_t* codes
        cdef uint64_t padded_codes[64]
        cdef bint is_valid = True
        with nogil:
            for strip in range(start, stop):
                end_block = min(STRIP_BLOCKS * (strip + 1), blocks.shape[0])
                plane = 0
                for variable in range(cards.shape[0]):
                    itemsize = itemsizes[variable]
                    for block in range(STRIP_BLOCKS * strip, end_block):
                        codes = <const uint8_t*>addresses[variable] + 64 * block * itemsize
                        if 64 * (block + 1) > row_count:
                            memset(padded_codes, 0, sizeof(padded_codes))
                            memcpy(padded_codes, codes, (row_count & 63) * itemsize)
                            codes = <const uint8_t*>padded_codes
                        is_valid &= pack_column_block(codes, itemsize, bit_counts[variable], &blocks[block, 0] + plane)
                    plane += count_code_bits(cards[variable])
                if needs_range_check:
                    for block in range(STRIP_BLOCKS * strip, end_block):
                        is_valid &= are_codes_in_range(&blocks[block, 0], cards)
                if not is_valid:
                    break
        if not is_valid:
            invalid_chunks.append(start)

    strip_count = (len(blocks) + STRIP_BLOCKS - 1) // STRIP_BLOCKS
    parallel_for(pack_strips, strip_count, PACK_COLUMN_NANOSECONDS * row_count * np.sum(itemsizes))
    return not invalid_chunks


def unpack(const uint64_t[:, ::1] blocks, const int32_t[::1] cards, codes):
    """Fill `codes`, a C-ordered matrix of any integer type that is wide enough, from `blocks`."""
    if codes.size == 0:
        return
    cdef ByteColumns columns = ByteColumns(cards, codes.itemsize, False)
    cdef uint8_t[:, ::1] rows = codes.view(np.uint8)

    def unpack_blocks(Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t row_bytes = columns.row_bytes, block, tile, row, first_column, height, width
        cdef uint8_t padded_tile[64][VECTOR_BYTES]
        with nogil:
            for block in range(start, stop):
                height = min(64, rows.shape[0] - 64 * block)
                for tile in range(columns.tile_count):
                    first_column = tile * VECTOR_BYTES
                    width = min(VECTOR_BYTES, row_bytes - first_column)
                    if height == 64 and width == VECTOR_BYTES:
                        unpack_tile(columns, tile, &blocks[block, 0], &rows[64 * block, first_column], row_bytes)
                        continue
                    unpack_tile(columns, tile, &blocks[block, 0], padded_tile[0], VECTOR_BYTES)
                    for row in range(height):
                        memcpy(&rows[64 * block + row, first_column], padded_tile[row], width)

    parallel_for(unpack_blocks, len(blocks), UNPACK_NANOSECONDS * len(codes) * columns.tile_count * VECTOR_BYTES)


cdef inline void swap_bit_groups(uint64_t* words, int distance, uint64_t low_mask) noexcept nogil:
    """Run one stage of a 64 × 64 transposition: swap the off-diagonal blocks of `distance` × `distance` bits."""
    cdef int group, i
    cdef uint64_t difference
    for group in range(32 // distance):
        for i in range(2 * distance * group, 2 * distance * group + distance):
            difference = ((words[i] >> distance) ^ words[i + distance]) & low_mask
            words[i + distance] ^= difference
            words[i] ^= difference << distance


def transpose_squares(words):
    """Return a C-ordered copy of `words` in which each run of 64 words, a square matrix of bits, is transposed."""
    result = words.copy()
    cdef uint64_t[:, ::1] squares = result.reshape(-1, 64)
    cdef Py_ssize_t square
    with nogil:
        for square in range(squares.shape[0]):
            swap_bit_groups(&squares[square, 0], 32, 0x00000000FFFFFFFFULL)
            swap_bit_groups(&squares[square, 0], 16, 0x0000FFFF0000FFFFULL)
            swap_bit_groups(&squares[square, 0], 8, 0x00FF00FF00FF00FFULL)
            swap_bit_groups(&squares[square, 0], 4, 0x0F0F0F0F0F0F0F0FULL)
            swap_bit_groups(&squares[square, 0], 2, 0x3333333333333333ULL)
            swap_bit_groups(&squares[square, 0], 1, 0x5555555555555555ULL)
    return result
