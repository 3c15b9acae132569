"""Learning of polytrees: a spanning forest as the skeleton, then its v-structures, then the remaining directions.

A v-structure is a pair of arcs a -> c <- b. The default method is LPA (Soto and others 1999), which uses statistics of
triples. The bivariate method counts only pairs.
"""

from itertools import combinations
from math import prod

import numpy as np

from cython_ext.containers.arrays import Floats, Indices, Integers
from cython_ext.containers.scopes import Scopes
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.pairs import compute_pair_statistics
from cython_ext.vector.spanning_tree import find_maximum_spanning_forest
from graphmodels.structure.constraints import EdgeConstraints
from graphmodels.structure.entropy import compute_entropies
from graphmodels.structure.pair_tests import (
    MIN_SPANNING_GAIN,
    compute_critical_values,
    compute_edge_gains,
    find_dependent_pairs,
)

# Only this many of a variable's strongest neighbours form triples with it, which keeps the triples linear in number.
MAX_TESTED_NEIGHBORS = 8
MAX_FAMILY_CELLS = 4096  # bounds the table of a conditional test, and of a variable with several parents
TIE_BREAKING_WEIGHT = 1e-6  # small enough that the marginal statistic only orders equal global dependences


def _compute_conditional_statistics(counter: TableCounter, triples: Integers) -> Floats:
    """Return G² of a and b given c for each row (a, b, c), or NaN where the table would be too large."""
    cards = counter.rows.cards
    is_small = cards[triples].prod(axis=1, dtype=float) <= MAX_FAMILY_CELLS
    entropy_ac, entropy_bc, entropy_abc, entropy_c = (
        compute_entropies(counter, Scopes.from_rows(cards, triples[is_small][:, columns]))
        for columns in ([0, 2], [1, 2], [0, 1, 2], [2])
    )
    statistics = np.full(len(triples), np.nan)
    statistics[is_small] = 2 * counter.total_weight * np.maximum(entropy_ac + entropy_bc - entropy_abc - entropy_c, 0)
    return statistics


def _compute_global_dependence(counter: TableCounter, dependence: Floats) -> Floats:
    """Return LPA's ranking of the pairs: the minimum of a pair's marginal `dependence` and G² given any third variable.

    A pair that is not among the strongest of either variable gets only the tie-breaking term.
    """
    neighbors = np.argsort(-dependence, axis=1, kind="stable")[:, :MAX_TESTED_NEIGHBORS]
    variables = np.arange(len(dependence))[:, None]
    a, b, c = np.broadcast_arrays(variables[:, :, None], neighbors[:, :, None], neighbors[:, None, :])
    is_tested = (b != c) & (dependence[a, b] > 0) & (dependence[a, c] > 0) & (dependence[b, c] > 0)
    triples = np.column_stack([a[is_tested], b[is_tested], c[is_tested]])
    minima = np.zeros_like(dependence)
    minima[variables, neighbors] = dependence[variables, neighbors]
    minima = np.maximum(minima, minima.T)
    np.fmin.at(minima, (triples[:, 0], triples[:, 1]), _compute_conditional_statistics(counter, triples))
    return np.minimum(minima, minima.T) + TIE_BREAKING_WEIGHT * dependence


def _find_skeleton(gains: Floats, min_gain: float, constraints: EdgeConstraints | None) -> list[list[int]]:
    """Return the neighbours of each variable in the maximum spanning forest of the gains above `min_gain`."""
    if constraints:
        gains = gains.copy()
        constraints.constrain_tree_gains(gains)
    neighbors: list[list[int]] = [[] for _ in gains]
    for child, parent in enumerate(find_maximum_spanning_forest(gains, min_gain)[1].tolist()):
        if parent >= 0:
            neighbors[child].append(parent)
            neighbors[parent].append(child)
    return neighbors


def _list_candidate_v_structures(neighbors: list[list[int]], dependence: Floats) -> Integers:
    """Return a row (a, b, c) for each path a - c - b in the skeleton, among the strongest neighbours of c."""
    triples = []
    for center, adjacent in enumerate(neighbors):
        strongest = sorted(adjacent, key=dependence[center].__getitem__, reverse=True)[:MAX_TESTED_NEIGHBORS]
        triples += [(*pair, center) for pair in combinations(strongest, 2)]
    return np.array(triples, int).reshape(-1, 3)


class _Orientation:
    """The parents of each variable, while the edges of a skeleton are being directed."""

    def __init__(self, cards: Indices, max_parents: int, constraints: EdgeConstraints | None) -> None:
        self._cards = cards
        self._max_parents = max_parents
        self._required_parents: list[list[int]] = [[] for _ in cards]
        if constraints:
            for parent, child in constraints.required_arcs:
                self._required_parents[child].append(parent)
        self.parents = [list(required) for required in self._required_parents]

    def _is_within_limits(self, child: int, parents: list[int]) -> bool:
        if len(parents) == 1:
            return True
        return len(parents) <= self._max_parents and prod(self._cards[[*parents, child]].tolist()) <= MAX_FAMILY_CELLS

    def add_v_structure(self, first: int, second: int, child: int) -> None:
        """Add first -> child <- second, unless that exceeds a limit or reverses an arc."""
        parents = list(dict.fromkeys([*self.parents[child], first, second]))
        if self._is_within_limits(child, parents) and child not in self.parents[first] + self.parents[second]:
            self.parents[child] = parents

    def orient_remaining_edges(self, neighbors: list[list[int]]) -> None:
        """Direct edges away from the variables that have parents, which creates the fewest new v-structures."""
        for root in sorted(range(len(neighbors)), key=lambda variable: not self.parents[variable]):
            stack = [root]
            while stack:
                source = stack.pop()
                stack += [target for target in neighbors[source] if self._orient_edge(source, target)]

    def _orient_edge(self, source: int, target: int) -> bool:
        """Direct an undirected edge, and return whether it became source -> target.

        If neither endpoint can take another parent, the edge is dropped.
        """
        if target in self.parents[source] or source in self.parents[target]:
            return False
        if self._is_within_limits(target, [*self._required_parents[target], source]):
            if not self._is_within_limits(target, [*self.parents[target], source]):
                self.parents[target] = list(self._required_parents[target])  # its other edges are directed again
            self.parents[target].append(source)
            return True
        if self._is_within_limits(source, [*self.parents[source], target]):
            self.parents[source].append(target)
        return False


def learn_polytree(
    counter: TableCounter,
    confidence: float,
    max_parents: int,
    constraints: EdgeConstraints | None,
    *,
    bivariate: bool,
    regularize: bool,
) -> list[list[int]]:
    """Return the parents of each variable. With `bivariate`, the skeleton includes pairs that test as independent."""
    cards = counter.rows.cards
    if constraints:
        constraints.check_max_parents(max_parents)
    if regularize:
        dependence = np.maximum(compute_edge_gains(counter, confidence, pearson=False, regularize=True), 0)
    else:
        dependence = find_dependent_pairs(counter, confidence, pearson=False, regularize=False)[0]
    statistics = compute_pair_statistics(counter, pearson=False)[0]

    if not bivariate:
        neighbors = _find_skeleton(_compute_global_dependence(counter, dependence), 0.0, constraints)
    elif regularize and cards.max() > 2:
        gains = compute_edge_gains(counter, 0, pearson=False, regularize=True)
        neighbors = _find_skeleton(gains, MIN_SPANNING_GAIN, constraints)
    else:
        neighbors = _find_skeleton(statistics, 0.0, constraints)

    triples = _list_candidate_v_structures(neighbors, dependence)
    a, b, c = triples.T
    if bivariate:  # a and b both depend on c, and are marginally independent
        scores = np.where(dependence[a, b] == 0, np.minimum(dependence[a, c], dependence[b, c]), 0)
    else:  # given c, a and b are significantly dependent, and more so than marginally
        critical_values = compute_critical_values(confidence, (cards[a] - 1.0) * (cards[b] - 1) * cards[c])
        thresholds = np.maximum(statistics[a, b], critical_values)
        scores = np.nan_to_num(_compute_conditional_statistics(counter, triples) - thresholds)

    orientation = _Orientation(cards, max_parents, constraints)
    for triple in triples[np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)]].tolist():
        orientation.add_v_structure(*triple)
    orientation.orient_remaining_edges(neighbors)
    return orientation.parents
