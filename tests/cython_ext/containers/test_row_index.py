"""`RowIndex`, against NumPy and a dict."""

import pickle

import numpy as np
import pytest

from cython_ext.containers.row_index import RowIndex


@pytest.mark.parametrize("width", [1, 8, 13])
def test_ids_follow_first_appearance_across_growth_and_pickling(width):
    rng = np.random.default_rng(width)
    rows = rng.integers(256, size=(300, width), dtype=np.uint8)[rng.integers(300, size=1000)]
    id_by_row = {}
    expected = [id_by_row.setdefault(row.tobytes(), len(id_by_row)) for row in rows]
    index = RowIndex(width)
    assert index.add_rows(rows[:500]).tolist() == expected[:500]
    restored = pickle.loads(pickle.dumps(index))
    assert restored.add_rows(rows[500:]).tolist() == expected[500:]
    assert [row.tobytes() for row in restored.rows] == list(id_by_row)


@pytest.mark.parametrize("bit_count", [1, 8, 13, 64, 100])
def test_bit_rows_match_numpy_packbits(bit_count):
    rows = np.random.default_rng(bit_count).integers(2, size=(20, bit_count), dtype=np.uint8)
    index = RowIndex((bit_count + 7) // 8)
    row_ids = index.add_rows(np.packbits(rows, axis=1)).tolist()
    assert [index.add_bit_row(row.tobytes()) for row in rows] == row_ids
    unpacked_rows = [np.frombuffer(index.get_bits(row_id, bit_count), np.int64) for row_id in row_ids]
    np.testing.assert_array_equal(unpacked_rows, rows)
