"""Conversion between codes and bit planes, against shifts in NumPy."""

import numpy as np
import pytest

from cython_ext.vector.packed_rows import PackedRows
from tests.cython_ext.helpers import ROW_COUNTS, pack_codes


def compute_expected_blocks(codes, cards):
    planes = [(variable, bit) for variable, card in enumerate(cards) for bit in range((card - 1).bit_length())]
    variables, bits = np.array(planes, int).reshape(-1, 2).T
    blocks = np.zeros(((len(codes) + 63) // 64, len(planes)), np.uint64)
    for index, row in enumerate(codes):
        blocks[index // 64] |= (row[variables] >> bits & 1).astype(np.uint64) << np.uint64(index % 64)
    return blocks


@pytest.mark.parametrize("row_count", [0, *ROW_COUNTS[:-1]])
@pytest.mark.parametrize("cards", [[2], [1], [2] * 64, [2] * 131, [3, 1, 256, 2, 7] * 5, [2, 300, 65536, 1, 5]])
def test_planes_hold_code_bits_and_round_trip(row_count, cards):
    codes = np.random.default_rng(row_count).integers(cards, size=(row_count, len(cards)))
    rows = pack_codes(codes, cards)
    np.testing.assert_array_equal(rows.blocks, compute_expected_blocks(codes, cards))
    np.testing.assert_array_equal(pack_codes(np.asfortranarray(codes), cards).blocks, rows.blocks)
    np.testing.assert_array_equal(PackedRows.from_columns(list(codes.T), rows.cards).blocks, rows.blocks)
    np.testing.assert_array_equal(PackedRows.from_words(rows.to_words(), rows.cards).blocks, rows.blocks)
    np.testing.assert_array_equal([rows.get_column(variable) for variable in range(len(cards))], codes.T)
    np.testing.assert_array_equal(rows.to_codes(), codes)
    np.testing.assert_array_equal(rows.to_codes(np.int64), codes)


@pytest.mark.parametrize("dtype", [bool, "i1", "u1", "i2", ">i4", "u8"])
def test_from_codes_accepts_any_integer_type_and_strides(dtype):
    codes = np.random.default_rng(0).integers(2, size=(200, 70)).astype(dtype)
    codes.flags.writeable = False
    for view in (codes, codes[::-2], codes[:, ::3], codes[5:, 7:]):
        np.testing.assert_array_equal(pack_codes(view, [2] * view.shape[1]).to_codes(), view)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("dtype", "card", "invalid_code"),
    [("u1", 2, 2), ("i1", 256, -1), ("i1", 300, -1), ("i8", 2, 256), ("i8", 5, 5), ("u1", 1, 1)],
)
def test_from_codes_rejects_invalid_code_at_any_position(order, dtype, card, invalid_code):
    for position in [(0, 0), (70, 33), (129, 69)]:
        codes = np.zeros((130, 70), dtype, order)
        codes[position] = invalid_code
        with pytest.raises(ValueError, match="outside"):
            pack_codes(codes, [card] * 70)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">u2", "i4", "i8", "u8"])
@pytest.mark.parametrize("card", [1, 2, 5, 100, 200, 300])
def test_from_columns_packs_any_integer_type_and_rejects_invalid_codes(dtype, card):
    limits = np.iinfo(dtype)
    cards = np.array([3, card], np.int32)
    codes = np.random.default_rng(0).integers([3, min(card, limits.max)], size=(9001, 2))
    columns = [codes[:, 0], codes[:, 1].astype(dtype)]
    np.testing.assert_array_equal(PackedRows.from_columns(columns, cards).to_codes(), codes)
    for invalid_code in (-1, card, 256, 2**40, limits.min):
        if invalid_code in range(card) or not limits.min <= invalid_code <= limits.max:
            continue
        for row in (0, 8500, 9000):
            invalid_column = columns[1].copy()
            invalid_column[row] = invalid_code
            with pytest.raises(ValueError, match="outside"):
                PackedRows.from_columns([columns[0], invalid_column], cards)


def test_merge_duplicates_sums_weights_of_equal_rows():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(20, 50))[rng.integers(20, size=300)]
    weights = rng.random(300)
    rows, total_weights = pack_codes(codes, [3] * 50).merge_duplicates(weights)
    assert rows.row_count == 20
    for row, total_weight in zip(rows.to_codes(), total_weights, strict=True):
        assert total_weight == pytest.approx(weights[(codes == row).all(axis=1)].sum())
