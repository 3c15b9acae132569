"""Learning of an undirected independence graph (Santana 2004, algorithm 3.1, steps 1 and 2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from cython_ext.containers.arrays import Floats, Indices, Integers
from cython_ext.graphs.cliques import limit_degree
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.family_scores import FamilyScores
from cython_ext.vector.independence import MAX_DEGREES_OF_FREEDOM, IndependenceTest
from cython_ext.vector.pairs import compute_pair_statistics
from cython_ext.vector.structure_search import StructureSearch
from graphmodels.data.schema import TABLE_PARAMETERS, DeclaredStates, Schema
from graphmodels.data.tables import TableLike
from graphmodels.structure.constraints import EdgeConstraints
from graphmodels.structure.graph import Graph, NxGraph
from graphmodels.structure.pair_tests import TEST_NAMES, compute_critical_values, find_dependent_pairs
from graphmodels.utils.checks import check_choice, check_integer, check_number
from graphmodels.utils.docstrings import inherit_docstring

# An edge gets conditional tests only if it is among the strongest at one of its endpoints: this many for each
# neighbour that `max_degree` allows. That makes the number of tests linear in the variables, not cubic.
CANDIDATES_PER_NEIGHBOR = 4
# `max_degree` bounds the variables of a clique, but not the cells of its table where variables have many states.
MAX_CLIQUE_CELLS = 2**16
MAX_EDGE_CELLS = 2**20
RANKING_BATCH_SIZE = 256  # rows of the pair matrix that are ranked at a time, to bound the temporary memory
UNLIMITED_MOVES = 2**40  # more than any greedy structure search makes

GRAPH_LEARNING_PARAMETERS = """
Parameters
----------
confidence : float
    An edge is kept while its test statistic exceeds this quantile of χ². A higher value gives a sparser graph.
max_degree : int or None
    The maximum number of neighbours of a variable; the strongest edges are kept. None sets no limit.
rows_per_context : float
    If positive, a variable keeps more than two neighbours only while the data have this many rows for each joint
    state of its neighbours. An edge that connects two components and is significant after Bonferroni's correction is
    exempt.
test : {"g2", "chi2", "bic"}
    The likelihood-ratio test or Pearson's test. With "bic" there are no tests: each variable takes the neighbours that
    raise the BIC of its distribution given them, which requires data without missing values.
order : {0, 1, 2}
    The maximum number of variables on which a test is conditioned.
"""


@lru_cache(maxsize=64)
def _tabulate_critical_values(confidence: float, max_degrees_of_freedom: int) -> Floats:
    table = np.full(MAX_DEGREES_OF_FREEDOM + 1, np.inf)
    table[: max_degrees_of_freedom + 1] = compute_critical_values(confidence, np.arange(max_degrees_of_freedom + 1))
    return table


def _learn_graph_by_bic(counter: TableCounter) -> Graph:
    """Join each variable to those that raise the BIC of its pseudo-likelihood (Csiszár and Talata 2006)."""
    if counter.rows.observed_mask is not None:
        raise ValueError('test="bic" requires rows without missing values; use test="g2"')
    cards = counter.rows.cards
    parameter_cost = np.log(max(counter.total_weight, 2)) / 2
    # No decision trees, no acyclicity constraint, and neighbours may be removed again.
    search = StructureSearch(FamilyScores(counter, False), parameter_cost, len(cards), False, False, True)
    search.set_arcs([])
    search.apply_moves(UNLIMITED_MOVES)
    pairs = [(neighbor, variable) for variable, neighbors in enumerate(search.parents) for neighbor in neighbors]
    edges = Graph.from_pairs(cards, pairs).edges
    statistics = compute_pair_statistics(counter, pearson=False)[0][tuple(edges.T)]
    return Graph(cards, edges, statistics / (cards[edges] - 1.0).prod(axis=1)).sort_edges()


@dataclass(frozen=True)
class GraphLearner:
    """Learns a graph with the settings of `GRAPH_LEARNING_PARAMETERS`, which it validates.

    The strength of an edge is its marginal test statistic per degree of freedom.
    """

    confidence: float
    max_degree: int | None
    test: str
    order: int
    rows_per_context: float = 0
    regularize: bool = True

    def __post_init__(self) -> None:
        check_number("confidence", self.confidence, 0, 1)
        check_choice("test", self.test, (*TEST_NAMES, "bic"))
        check_integer("order", self.order, 0, 2)
        check_number("rows_per_context", self.rows_per_context, 0)
        if self.max_degree is not None:
            check_integer("max_degree", self.max_degree, 0, np.iinfo(np.int32).max)

    def learn_graph(
        self,
        counter: TableCounter,
        constraints: EdgeConstraints | None = None,
        other_counters: Sequence[TableCounter] = (),
    ) -> Graph:
        """Return the graph, strongest edges first. With `other_counters`, it is the union of each counter's graph."""
        graph = _learn_graph_by_bic(counter) if self.test == "bic" else self._learn_graph_by_tests(counter, constraints)
        if other_counters:
            graph = Graph.from_union([graph, *(self.learn_graph(other, constraints) for other in other_counters)])
        total_weight = counter.total_weight + sum(other.total_weight for other in other_counters)
        graph = self._limit_degrees(graph, total_weight / (1 + len(other_counters)))
        return constraints.constrain_graph(graph) if constraints else graph

    def _limit_degrees(self, graph: Graph, sample_size: float) -> Graph:
        """Apply `max_degree` and `rows_per_context`."""
        variable_count = len(graph.cards)
        max_degree = variable_count if self.max_degree is None else self.max_degree
        max_contexts = sample_size / self.rows_per_context if self.rows_per_context else np.inf
        bonferroni_threshold = chdtri(1, (1 - self.confidence) * 2 / variable_count**2)
        significant_count = int(np.count_nonzero(graph.strengths > bonferroni_threshold))
        return graph.select_edges(limit_degree(graph.scopes, max_degree, max_contexts, significant_count))

    def _learn_graph_by_tests(self, counter: TableCounter, constraints: EdgeConstraints | None) -> Graph:
        """Start from the marginally dependent pairs, and delete those that are conditionally independent."""
        pearson = self.test == "chi2"
        strengths, degrees = find_dependent_pairs(counter, self.confidence, pearson=pearson, regularize=self.regularize)
        strengths /= degrees
        if constraints:
            constraints.zero_forbidden_gains(strengths)
        graph = self._select_candidate_edges(counter.rows.cards, strengths)
        if not self.order:
            return graph
        max_card = int(graph.cards.max())
        max_degrees_of_freedom = min(MAX_DEGREES_OF_FREEDOM, (max_card - 1) ** 2 * max_card**self.order)
        critical_values = _tabulate_critical_values(self.confidence, max_degrees_of_freedom)
        weakest_first = np.ascontiguousarray(graph.edges[::-1])
        is_kept = IndependenceTest(counter, pearson).prune_edges(weakest_first, self.order, critical_values)
        return graph.select_edges(is_kept[::-1])

    def _select_candidate_edges(self, cards: Indices, strengths: Floats) -> Graph:
        """Return the pairs of positive strength that are among the strongest of an endpoint, strongest first."""
        variable_count = len(cards)
        limit = variable_count if self.max_degree is None else CANDIDATES_PER_NEIGHBOR * self.max_degree + 1
        if limit < variable_count:
            batches = np.array_split(strengths, -(-variable_count // RANKING_BATCH_SIZE))
            neighbors = np.concatenate([np.argpartition(batch, -limit)[:, -limit:] for batch in batches])
            variables = np.arange(variable_count)[:, None]
            pair_keys = np.minimum(variables, neighbors) * variable_count + np.maximum(variables, neighbors)
            first, second = np.divmod(np.unique(pair_keys), variable_count)
        else:
            first, second = np.nonzero(np.triu(strengths))
        graph = Graph(cards, np.column_stack([first, second]).astype(np.int32), strengths[first, second])
        return graph.sort_edges().select_edges(slice(np.count_nonzero(graph.strengths)))


def _find_oversized_cliques(graph: Graph) -> Integers:
    return np.flatnonzero((graph.cliques.table_sizes > MAX_CLIQUE_CELLS) & (graph.cliques.lengths > 2))


def limit_clique_sizes(graph: Graph) -> Graph:
    """Remove the weakest edge of each clique whose table is too large, until there is no such clique."""
    if graph.cards.max() > MAX_EDGE_CELLS**0.5:
        graph = graph.select_edges(graph.scopes.table_sizes <= MAX_EDGE_CELLS)
    while len(oversized_indices := _find_oversized_cliques(graph)):
        is_kept = np.ones(len(graph.edges), bool)
        cliques = graph.cliques.to_lists()
        for index in oversized_indices:
            clique_edges = np.flatnonzero(np.isin(graph.edges, cliques[index]).all(axis=1))
            if is_kept[clique_edges].all():  # otherwise a removal for another clique has already split it
                is_kept[clique_edges[-1]] = False
        graph = graph.select_edges(is_kept)
    return graph


@inherit_docstring(GRAPH_LEARNING_PARAMETERS, TABLE_PARAMETERS)
def independence_graph(
    X: TableLike,
    *,
    confidence: float = 0.99,
    max_degree: int | None = None,
    test: str = "chi2",
    order: int = 1,
    states: DeclaredStates = None,
    sample_weight: ArrayLike | None = None,
) -> NxGraph:
    """Learn the graph of the pairs of columns that stay dependent given any `order` of their neighbours.

    Returns
    -------
    networkx.Graph
        A graph over the columns. The "weight" of an edge is its marginal test statistic per degree of freedom.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]] * 10
    >>> list(gm.independence_graph(rows).edges)
    [(0, 1)]
    """
    learner = GraphLearner(confidence, max_degree, test, order)
    schema, rows, weights = Schema.infer(X, states, sample_weight)
    graph = learner.learn_graph(TableCounter(rows, weights))
    return graph.to_networkx(schema.domain.variables, weighted=True)
