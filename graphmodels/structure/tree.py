"""Learning and random generation of trees and forests. Each is returned as families in topological order."""

from collections.abc import Sequence

import numpy as np

from cython_ext.containers.arrays import Indices
from cython_ext.containers.scopes import Layout
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.pairs import compute_pair_statistics
from cython_ext.vector.spanning_tree import find_maximum_spanning_forest
from graphmodels.structure.constraints import EdgeConstraints
from graphmodels.structure.directed_graph import get_children
from graphmodels.structure.entropy import compute_entropies
from graphmodels.structure.pair_tests import MIN_SPANNING_GAIN, PENALTY_DEVIATIONS, compute_edge_gains


def _build_tree_families(cards: Indices, children: Indices, parents: Indices) -> Layout:
    """Return the family of each of `children`, whose parent is at the same position in `parents`, or -1 for a root."""
    variables = np.column_stack([parents, children]).ravel()
    family_sizes = 1 + (parents >= 0)
    return Layout(cards, np.concatenate([[0], np.cumsum(family_sizes)]), variables[variables >= 0])


def learn_chow_liu_tree(
    counter: TableCounter,
    confidence: float,
    constraints: EdgeConstraints | None = None,
    *,
    pearson: bool = False,
    other_counters: Sequence[TableCounter] = (),
    regularize: bool = False,
) -> Layout:
    """Return the spanning tree of maximum mutual information (Chow and Liu 1968).

    With a positive `confidence`, only pairs that test as dependent are joined, which gives a forest. With
    `other_counters`, the gains of all counters are added. With `regularize`, they are penalised for table size.
    """
    gains = compute_edge_gains(counter, confidence, pearson=pearson, regularize=regularize)
    for other in other_counters:
        gains += compute_edge_gains(other, confidence, pearson=pearson, regularize=regularize)
    if constraints:
        constraints.constrain_tree_gains(gains)
    order, parents = find_maximum_spanning_forest(gains, 0.0 if confidence else MIN_SPANNING_GAIN)
    return _build_tree_families(counter.rows.cards, order, parents[order])


def learn_greedy_chain(counter: TableCounter, regularize: bool) -> Layout:
    """Start at the variable of minimum entropy, and repeatedly append that of minimum entropy given the last."""
    cards = counter.rows.cards
    statistics = compute_pair_statistics(counter, False, False, PENALTY_DEVIATIONS if regularize else None)[0]
    # On the scale of G², so that subtracting a statistic gives the conditional entropy.
    entropies = 2 * counter.total_weight * compute_entropies(counter, Layout.from_singletons(cards))
    order = np.full(len(cards), entropies.argmin(), np.int32)
    for step in range(1, len(cards)):
        entropies[order[step - 1]] = np.inf
        order[step] = (entropies - statistics[order[step - 1]]).argmin()
    return _build_tree_families(cards, order, np.append([-1], order[:-1]))


def perturb_tree(tree: Layout, probability: float, rng: np.random.Generator) -> Layout:
    """Give each variable, with `probability`, a random new parent among those that precede it."""
    children = get_children(tree)
    parents = np.where(tree.lengths > 1, tree.variables[tree.starts[:-1]], -1)
    positions = 1 + np.flatnonzero(rng.random(len(children) - 1) < probability)
    if len(positions):
        parents[positions] = children[rng.integers(positions)]
    return _build_tree_families(tree.cards, children, parents)


def draw_random_tree(cards: Indices, rng: np.random.Generator) -> Layout:
    """Order the variables at random, and give each a random parent among those that precede it."""
    order = rng.permutation(len(cards)).astype(np.int32)
    parents = np.concatenate([[-1], order[rng.integers(np.arange(1, len(cards)))]])
    return _build_tree_families(cards, order, parents)
