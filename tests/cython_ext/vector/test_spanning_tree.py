"""The maximum spanning forest, against NetworkX."""

import networkx as nx
import numpy as np
import pytest

from cython_ext.vector.spanning_tree import find_maximum_spanning_forest


@pytest.mark.parametrize("vertex_count", [1, 2, 7, 8, 9, 40])
@pytest.mark.parametrize("threshold", [-1.0, 1.5])
def test_forest_matches_networkx_and_lists_parents_first(vertex_count, threshold):
    weights = np.random.default_rng(vertex_count).random((vertex_count, vertex_count))
    weights = weights + weights.T
    order, parents = find_maximum_spanning_forest(weights, threshold)
    expected = nx.maximum_spanning_tree(nx.from_numpy_array(np.where(weights > threshold, weights, 0)))
    edges = {frozenset((vertex, parent)) for vertex, parent in enumerate(parents) if parent >= 0}
    assert edges == set(map(frozenset, expected.edges))
    assert sorted(order) == list(range(vertex_count))
    assert all(parents[vertex] in (-1, *order[:step]) for step, vertex in enumerate(order))
