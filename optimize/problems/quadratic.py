"""Converts matrices and graphs to terms on pairs of bits."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cython_ext.containers.arrays import Integers
from cython_ext.containers.scopes import Layout
from graphmodels.utils.checks import check_number
from optimize.core.arrays import Values
from optimize.core.values import MAX_EXACT_INTEGER
from optimize.problems.precision import check_integer_sum
from optimize.problems.terms import Tables

# The value of a pair of weight 1 at the bits 00, 01, 10 and 11.
PRODUCT_TABLE = (0, 0, 0, 1)
CUT_TABLE = (0, 1, 1, 0)
ISING_TABLE = (-1, 1, 1, -1)


class WeightedPairs(NamedTuple):
    """Pair k joins the variables with the indices `first[k]` and `second[k]`, which may be equal."""

    first: Integers
    second: Integers
    weights: Values


def build_pair_tables(bit_count: int, pairs: WeightedPairs, table: ArrayLike, unary_tables: ArrayLike = ()) -> Tables:
    """Return `table` times the weight of each pair, followed by `unary_tables`: no rows, or one for each bit."""
    weights = np.asarray(pairs.weights)
    unary_cells = np.asarray(unary_tables, float).ravel()
    is_real = weights.dtype.kind in "biufO"
    if not (is_real and np.isfinite(weights.astype(float)).all() and np.isfinite(unary_cells).all()):
        raise ValueError("every weight must be a finite real number")
    pair_count = len(pairs.first)
    unary_count = len(unary_cells) // 2
    starts = np.append(2 * np.arange(pair_count), 2 * pair_count + np.arange(unary_count + 1))
    variables = np.append(np.column_stack([pairs.first, pairs.second]), np.arange(unary_count))
    layout = Layout(np.full(bit_count, 2), starts, variables)
    return layout, np.append(np.outer(weights.astype(float), np.ravel(table)), unary_cells)


def extract_matrix_pairs(Q: Any) -> tuple[Sequence[Hashable], WeightedPairs]:
    """Return the variables' labels and the entries of a dense or sparse matrix, or of a dict {(u, v): q}."""
    is_sparse = hasattr(Q, "tocoo")  # SciPy's dictionary of keys is also a mapping
    if isinstance(Q, Mapping) and not is_sparse:
        if not all(isinstance(key, tuple) and len(key) == 2 for key in Q):
            raise TypeError("the keys of Q must be pairs of variables")
        labels = list(dict.fromkeys(label for key in Q for label in key))
        return _encode_pairs(labels, [(*key, weight) for key, weight in Q.items()])
    matrix: Any = Q.tocoo() if is_sparse else np.asarray(Q)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise ValueError(f"Q must be a square matrix of real numbers, not {matrix.dtype} of shape {matrix.shape}")
    check_integer_sum([matrix.data if is_sparse else matrix], exclusive=False)
    if is_sparse:
        return range(matrix.shape[0]), WeightedPairs(matrix.row, matrix.col, matrix.data)
    upper_triangle = np.triu(matrix).astype(float) + np.tril(matrix, -1).T
    rows, columns = np.nonzero(upper_triangle)
    return range(len(matrix)), WeightedPairs(rows, columns, upper_triangle[rows, columns])


def extract_graph_pairs(graph: Any, weight_attribute: str | None) -> tuple[Sequence[Hashable], WeightedPairs]:
    """Return the nodes and the edges of a networkx graph. An edge without the attribute has weight 1."""
    if not hasattr(graph, "is_directed") or graph.is_directed():
        raise TypeError(f"graph must be an undirected networkx graph, not {type(graph).__name__}")
    edges = [(u, v, attributes.get(weight_attribute, 1)) for u, v, attributes in graph.edges(data=True)]
    return _encode_pairs(list(graph.nodes), edges)


def _encode_pairs(
    labels: Sequence[Hashable], edges: Sequence[tuple[Any, Any, Any]]
) -> tuple[Sequence[Hashable], WeightedPairs]:
    """Replace labels by indices. Labels that are a permutation of 0..n-1 are their own indices."""
    if all(isinstance(label, Integral) for label in labels) and set(labels) == set(range(len(labels))):
        labels = range(len(labels))
    index_by_label = {label: index for index, label in enumerate(labels)}
    endpoints = np.array([(index_by_label[u], index_by_label[v]) for u, v, _ in edges], np.int64).reshape(-1, 2)
    weights = np.array([check_number("a weight", weight) for *_, weight in edges])
    if abs(weights).sum() >= MAX_EXACT_INTEGER:
        check_integer_sum(weight for *_, weight in edges)
    return labels, WeightedPairs(endpoints[:, 0], endpoints[:, 1], weights)
