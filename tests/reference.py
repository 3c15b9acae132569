"""Direct implementations, mostly by enumeration, that the tests compare against; and generators of random inputs.

A model is a list of factors, each a pair (scope, table), and `cards` has the number of states of each variable.
"""

import itertools
import math

import networkx as nx
import numpy as np
from scipy import stats

COPY_PROBABILITY = 0.35  # strong enough for a dependence to be detected in a few hundred rows
EVIDENCE_PROBABILITY = 0.3
MIN_EXPECTED_COUNT = 10  # below this the χ² approximation is poor
MIN_P_VALUE = 1e-5  # the suite makes hundreds of these tests


def all_states(cards):
    """Return every joint state as a row, in C order."""
    return np.array(list(itertools.product(*map(range, cards))))


def random_codes(rng, row_count, cards):
    """Return rows with non-uniform marginals, in which each column often copies one of two earlier ones."""
    codes = np.zeros((row_count, len(cards)), int)
    for variable, card in enumerate(cards):
        codes[:, variable] = rng.choice(card, row_count, p=rng.dirichlet(np.full(card, 2.0)))
        if variable == 0:
            continue
        for source in rng.integers(variable, size=2):
            is_copied = rng.random(row_count) < COPY_PROBABILITY
            codes[is_copied, variable] = codes[is_copied, source] % card
    return codes


def contingency(codes, cards, scope, weights=None):
    """Return the table of the weighted counts of `codes` over `scope`."""
    shape = [cards[variable] for variable in scope]
    cell_indices = np.zeros(len(codes), int)
    for variable in scope:
        cell_indices = cell_indices * cards[variable] + np.asarray(codes)[:, variable].astype(int)
    return np.bincount(cell_indices, weights, math.prod(shape)).astype(float).reshape(shape)


def independence_statistic(table, pearson):
    """Return SciPy's χ² or G², and the degrees of freedom, of a two-way table without its empty rows and columns."""
    table = table[table.sum(axis=1) > 0][:, table.sum(axis=0) > 0]
    if min(table.shape) < 2:
        return 0.0, 0
    result = stats.chi2_contingency(table, correction=False, lambda_=None if pearson else "log-likelihood")
    return result.statistic, result.dof


def random_factors(rng, n=None, zeros=0.0, max_card=4):
    """Return the factors and cardinalities of a random model on `n` variables, by default 1 to 7.

    A fraction `zeros` of the cells are 0, but at least one state has positive probability.
    """
    n = n or int(rng.integers(1, 8))
    cards = rng.integers(1, max_card + 1, n).tolist()
    positive_state = [rng.integers(card) for card in cards]
    scopes = [rng.choice(n, min(n, rng.integers(1, 4)), replace=False).tolist() for _ in range(rng.integers(2 * n))]
    scopes += [[variable] for variable in range(n) if not any(variable in scope for scope in scopes)]
    factors = []
    for scope in scopes:
        table = np.exp(rng.normal(size=[cards[variable] for variable in scope]))
        table[rng.random(table.shape) < zeros] = 0
        table[tuple(positive_state[variable] for variable in scope)] += 0.5
        factors.append((tuple(scope), table))
    return factors, cards


def grid_factors(rng, side, coupling, field=0.5, torus=False):
    """Return an Ising model on a square grid, with parameters uniform within ±`coupling` and ±`field`."""
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side, periodic=torus))
    spins = np.array([-1.0, 1.0])
    unary = [((node,), np.exp(rng.uniform(-field, field) * spins)) for node in graph]
    pairwise = [(edge, np.exp(rng.uniform(-coupling, coupling) * np.outer(spins, spins))) for edge in graph.edges]
    return unary + pairwise


def joint(factors, cards, evidence=None):
    """Return the unnormalised product of the factors as one table, with 0 where it contradicts `evidence`."""
    states = all_states(cards)
    product = np.ones(len(states))
    for scope, table in factors:
        product *= np.asarray(table)[tuple(states[:, variable] for variable in scope)]
    for variable, state in (evidence or {}).items():
        product *= states[:, variable] == state
    return product.reshape(cards)


def marginal(table, variables):
    """Return the normalised marginal of a joint table, with axes in the order of `variables`."""
    return np.einsum(table, range(table.ndim), list(variables)) / table.sum()


def possible_evidence(rng, table):
    """Return evidence of positive probability: a random subset of a state that is sampled from `table`."""
    states = np.unravel_index(rng.choice(table.size, p=table.ravel() / table.sum()), table.shape)
    return {variable: int(state) for variable, state in enumerate(states) if rng.random() < EVIDENCE_PROBABILITY}


def assert_follows(codes, table):
    """Assert that rows pass a χ² goodness-of-fit test against an unnormalised table. Rare cells are pooled."""
    observed = np.bincount(np.ravel_multi_index(np.asarray(codes, int).T, table.shape), minlength=table.size)
    expected = table.ravel() / table.sum() * len(codes)
    assert not observed[expected == 0].any()
    is_frequent = expected >= MIN_EXPECTED_COUNT
    rare_expected = expected[~is_frequent].sum()
    rare_term = (observed[~is_frequent].sum() - rare_expected) ** 2 / max(MIN_EXPECTED_COUNT, rare_expected)
    statistic = rare_term + ((observed - expected)[is_frequent] ** 2 / expected[is_frequent]).sum()
    assert stats.chi2.sf(statistic, max(1, is_frequent.sum())) > MIN_P_VALUE


def counting_numbers(outer_regions):
    """Return the non-zero counting numbers of the cluster variation method, keyed by frozenset."""
    regions = set(map(frozenset, outer_regions))
    while intersections := {first & second for first in regions for second in regions} - regions - {frozenset()}:
        regions |= intersections
    numbers = {}
    for region in sorted(regions, key=len, reverse=True):
        numbers[region] = 1 - sum(number for superset, number in numbers.items() if region < superset)
    return {region: number for region, number in numbers.items() if number}


def kikuchi_product(codes, cards, graph, prior):
    """Return the normalised Kikuchi approximation (thesis, equation 4.2) with the smoothing of equation 2.16."""
    factors = []
    for region, number in counting_numbers(nx.find_cliques(graph)).items():
        counts = contingency(codes, cards, tuple(region))
        factors.append((tuple(region), (counts + 2 * prior / counts.size) ** number))
    table = joint(factors, cards)
    return table / math.fsum(table.ravel())
