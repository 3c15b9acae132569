"""Greedy structure search, against scores computed directly from contingency tables."""

import itertools
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest
from scipy.special import gammaln, xlogy

from cython_ext.vector.counting import TableCounter
from cython_ext.vector.family_scores import FamilyScores
from cython_ext.vector.structure_search import StructureSearch
from tests import reference
from tests.cython_ext.helpers import pack_codes

PARAMETER_PENALTY = 1.5
MAX_PARENTS = 3
TOLERANCE = 1e-4


@dataclass
class Dataset:
    codes: np.ndarray
    cards: list[int]
    weights: np.ndarray | None
    k2: bool

    def build_scores(self):
        return FamilyScores(TableCounter(pack_codes(self.codes, self.cards), self.weights), self.k2)

    def score_family(self, child, parents, path=()):
        """Return the penalised score on the rows that match the (variable, state) pairs of `path`."""
        weights = np.ones(len(self.codes)) if self.weights is None else self.weights
        for variable, state in path:
            weights = np.where(self.codes[:, variable] == state, weights, 0)
        counts = reference.contingency(self.codes, self.cards, [*parents, child], weights)
        totals = counts.sum(axis=-1)
        card = self.cards[child]
        if self.k2:
            score = gammaln(counts + 1).sum() - (gammaln(totals + card) - gammaln(card)).sum()
        else:
            score = xlogy(counts, counts).sum() - xlogy(totals, totals).sum()
        return score - PARAMETER_PENALTY * totals.size * (card - 1)

    def score_network(self, parents_by_child):
        return sum(self.score_family(child, parents) for child, parents in enumerate(parents_by_child))


@pytest.fixture(params=list(itertools.product([[2] * 7, [3, 2, 1, 4, 2, 3]], [False, True], [False, True])))
def dataset(request):
    cards, is_weighted, k2 = request.param
    rng = np.random.default_rng(len(cards) + is_weighted)
    codes = reference.random_codes(rng, 150, cards)
    return Dataset(codes, cards, 0.7 * rng.integers(4, size=150) if is_weighted else None, k2)


def build_graph(parents_by_child):
    return nx.DiGraph(dict(enumerate(parents_by_child))).reverse()


def generate_neighbours(graph, allows_removal):
    """Yield the graphs that differ by one addition, or with `allows_removal` by one removal or reversal."""
    for arc in itertools.permutations(graph, 2):
        if not graph.has_edge(*arc):
            changes = [{arc}]
        elif allows_removal:
            changes = [{arc}, {arc, arc[::-1]}]
        else:
            changes = []
        for toggled_arcs in changes:
            neighbour = nx.create_empty_copy(graph)
            neighbour.add_edges_from(set(graph.edges) ^ toggled_arcs)
            yield neighbour


@pytest.mark.parametrize(("allows_removal", "escapes"), [(False, False), (True, False), (True, True)])
def test_reported_gains_are_exact_and_result_is_local_optimum(dataset, allows_removal, escapes):
    search = StructureSearch(
        dataset.build_scores(),
        PARAMETER_PENALTY,
        MAX_PARENTS,
        uses_trees=False,
        is_acyclic=True,
        allows_removal=allows_removal,
    )
    last = len(dataset.cards) - 1
    search.set_arcs([(last, 0), (0, 1), (1, last)])  # the third arc would close a cycle
    initial_score = dataset.score_network(search.parents)
    search.apply_moves(1000, escapes)
    final_score = dataset.score_network(search.parents)
    assert final_score - initial_score == pytest.approx(sum(gain for gain, _, _ in search.moves), abs=TOLERANCE)
    graph = build_graph(search.parents)
    assert nx.is_directed_acyclic_graph(graph)
    for neighbour in generate_neighbours(graph, allows_removal):
        parents_by_child = [neighbour.pred[child] for child in range(len(graph))]
        if nx.is_directed_acyclic_graph(neighbour) and max(map(len, parents_by_child)) <= MAX_PARENTS:
            assert dataset.score_network(parents_by_child) < final_score + TOLERANCE


def test_reported_gains_of_decision_trees_are_exact(dataset):
    search = StructureSearch(
        dataset.build_scores(), PARAMETER_PENALTY, max_parents=9, uses_trees=True, is_acyclic=True, allows_removal=False
    )
    search.set_arcs([])
    initial_score = dataset.score_network(search.parents)
    search.apply_moves(1000)
    final_score = sum(
        dataset.score_family(child, [], path) for child, leaves in enumerate(search.leaves) for path in leaves
    )
    assert final_score - initial_score == pytest.approx(sum(gain for gain, _, _ in search.moves), abs=TOLERANCE)
    min_expected_depth = 2 if max(dataset.cards) == 2 else 1
    assert max(map(len, itertools.chain(*search.leaves))) >= min_expected_depth
    assert nx.is_directed_acyclic_graph(build_graph(search.parents))
