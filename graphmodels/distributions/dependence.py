"""The mutual information of a model's edges, for `dependencies` and `plot`."""

import numpy as np

from cython_ext.containers.scopes import Scopes
from cython_ext.vector.counting import TableCounter
from graphmodels.distributions.base import Distribution
from graphmodels.structure.entropy import compute_entropies
from graphmodels.structure.graph import Graph

# The sample has a fixed number of cells, within bounds on its rows. The minimum gives an error of about 0.005 nats.
SAMPLE_CELLS = 2**23
MIN_SAMPLE_ROWS = 2**14
MAX_SAMPLE_ROWS = 2**18


def estimate_dependence_graph(distribution: Distribution, arcs: list[tuple[int, int]] | None = None) -> Graph:
    """Return `arcs`, or by default the model's edges, sorted by their mutual information in a seeded sample."""
    if arcs is None:
        graph = Graph.from_scopes(distribution.scopes)
    else:
        graph = Graph(distribution.scopes.cards, np.array(arcs, np.int32).reshape(-1, 2), np.ones(len(arcs)))
    if not len(graph.edges):
        return graph
    row_count = int(np.clip(SAMPLE_CELLS // len(graph.cards), MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    counter = TableCounter(distribution.sample_rows(row_count, None, "auto", np.random.default_rng(0)))
    variable_entropies = compute_entropies(counter, Scopes.from_singletons(graph.cards))
    information = variable_entropies[graph.edges].sum(axis=1) - compute_entropies(counter, graph.scopes)
    return Graph(graph.cards, graph.edges, np.maximum(information, 0)).sort_edges()
