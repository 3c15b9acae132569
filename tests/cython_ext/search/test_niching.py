"""Restricted tournament replacement."""

import numpy as np

from cython_ext.search.niching import replace_nearest_rows


def test_new_row_replaces_only_its_nearest_row_unless_worse():
    rows = np.array([[0, 0, 0, 0], [1, 1, 1, 1]], np.uint8)
    fitness = np.array([5.0, 1.0])
    new_rows = np.array([[0, 0, 0, 1], [1, 1, 1, 0]], np.uint8)
    replace_nearest_rows(rows, fitness, new_rows, np.array([4.0, 2.0]), window=50, seed=0)
    assert rows.tolist() == [[0, 0, 0, 0], [1, 1, 1, 0]]
    assert fitness.tolist() == [5, 2]
