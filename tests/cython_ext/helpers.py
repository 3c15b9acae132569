"""Inputs and conversions that the kernels' tests share."""

import numpy as np

from cython_ext.containers.scopes import Layout
from cython_ext.vector.packed_rows import PackedRows
from tests import reference

# Around the size of a block (64), of the widest vector of blocks (512), and of a chunk of blocks (4096).
ROW_COUNTS = [1, 63, 64, 65, 513, 4200]
CARDS = {"binary": [2] * 7, "mixed": [3, 1, 2, 5, 4, 2, 17]}


def pack_codes(codes, cards, observed_mask=None):
    cards = np.array(cards, np.int32)
    rows = PackedRows.from_codes(codes, cards)
    if observed_mask is None:
        return rows
    return rows.mask_cells(PackedRows.from_codes(observed_mask, np.full_like(cards, 2)))


def flatten_factors(factors, cards):
    """Return the layout and log cells of (scope, table) pairs."""
    with np.errstate(divide="ignore"):
        log_cells = np.log(np.concatenate([np.ravel(table) for _, table in factors]))
    return Layout.from_lists(cards, [scope for scope, _ in factors]), log_cells


def generate_data(row_count, cards, is_weighted):
    """Return dependent codes, and either None or weights of which some are 0 but the first is not."""
    rng = np.random.default_rng(row_count)
    weights = None
    if is_weighted:
        weights = rng.random(row_count) * (rng.random(row_count) < 0.8)
        weights[0] += 1
    return reference.random_codes(rng, row_count, cards), weights
