"""Empirical entropies and mutual information, in nats."""

import numpy as np
from scipy.special import entr

from cython_ext.containers.arrays import Floats, Integers
from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from cython_ext.vector.pairs import compute_pair_statistics

MIN_DENOMINATOR = 1e-300  # turns 0 / 0 into 0


def compute_entropies(counter: TableCounter, scopes: Scopes) -> Floats:
    """Return the joint entropy of each scope, over the rows in which all its variables are observed."""
    if not len(scopes):
        return np.empty(0)
    layout = Layout.from_scopes(scopes)
    counts = counter.count_tables(layout)
    starts = layout.offsets[:-1]
    totals = np.maximum(np.add.reduceat(counts, starts), MIN_DENOMINATOR)
    return np.add.reduceat(entr(counts / np.repeat(totals, np.diff(layout.offsets))), starts)


def compute_mutual_information(codes: Integers, cards: Integers) -> Floats:
    """Return the mutual information of all pairs of columns of `codes`, with their entropies on the diagonal."""
    int32_cards = np.ascontiguousarray(cards, np.int32)
    counter = TableCounter(PackedRows.from_codes(codes, int32_cards))
    if not codes.size:
        raise ValueError(f"codes must have at least one row and one column, but its shape is {codes.shape}")
    information = compute_pair_statistics(counter, pearson=False)[0] / (2 * len(codes))  # G² = 2 N I
    np.fill_diagonal(information, compute_entropies(counter, Scopes.from_singletons(int32_cards)))
    return information
