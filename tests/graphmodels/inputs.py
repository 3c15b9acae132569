"""Seeded tables and networks that several test modules share."""

import networkx as nx
import numpy as np


def make_chain_table(row_count, column_count=6, state_count=3):
    """Return codes in which each column is the previous one, sometimes incremented."""
    increments = np.random.default_rng(0).random((row_count, column_count)) < 0.3
    return increments.cumsum(axis=1) % state_count


def make_grid_factors(side):
    rng = np.random.default_rng(0)
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
    return [(edge, rng.random((2, 2)) + 0.5) for edge in graph.edges]


def mask_at_random(codes, fraction, seed=1):
    """Return a float copy in which each cell is NaN with probability `fraction`."""
    return np.where(np.random.default_rng(seed).random(codes.shape) < fraction, np.nan, codes)
