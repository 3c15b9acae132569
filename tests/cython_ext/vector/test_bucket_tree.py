"""Bucket elimination, against enumeration of the joint distribution."""

import networkx as nx
import numpy as np
import pytest
from scipy.special import logsumexp

from cython_ext.containers.scopes import Layout
from cython_ext.graphs.triangulation import find_elimination_cliques
from cython_ext.vector.bucket_tree import BucketTree
from tests import reference
from tests.cython_ext.helpers import flatten_factors


def assert_matches_enumeration(factors, cards, order):
    """Check the log partition function, the conditionals, the marginals and the mode."""
    layout, log_cells = flatten_factors(factors, cards)
    tree = BucketTree(layout, log_cells, find_elimination_cliques(layout, order.astype(np.int32), np.inf))
    joint = reference.joint(factors, cards)
    assert tree.collect_messages(keep_messages=False) == pytest.approx(np.log(joint.sum()), abs=1e-12)

    tree.collect_messages()
    families, log_conditionals = tree.compute_conditionals()
    tables = np.split(np.exp(log_conditionals), families.offsets[1:-1])
    conditionals = [
        (scope, table.reshape([cards[variable] for variable in scope]))
        for scope, table in zip(families.to_lists(), tables, strict=True)
    ]
    np.testing.assert_allclose(reference.joint(conditionals, cards), joint / joint.sum(), atol=1e-14)
    expected_marginals = np.concatenate([reference.marginal(joint, scope).ravel() for scope, _ in factors])
    np.testing.assert_allclose(tree.distribute_messages(), expected_marginals, atol=1e-12)

    assert tree.collect_messages(maximize=True) == pytest.approx(np.log(joint.max()))
    mode = np.zeros(len(cards), np.int32)
    tree.complete_states(mode, len(cards))
    assert joint[tuple(mode)] == pytest.approx(joint.max())


@pytest.mark.parametrize("seed", range(40))
def test_random_model_with_zeros_in_random_order(seed):
    rng = np.random.default_rng(seed)
    factors, cards = reference.random_factors(rng, zeros=0.2)
    assert_matches_enumeration(factors, cards, rng.permutation(len(cards)))


@pytest.mark.parametrize("cards", [[2] * 14, [3, 5, 2, 7, 3, 4, 6], [40, 70, 9]])
def test_dense_model_whose_cliques_have_outer_variables(cards):
    rng = np.random.default_rng(0)
    edges = nx.gnp_random_graph(len(cards), 0.9, seed=0).edges
    factors = [(edge, np.exp(rng.normal(size=[cards[variable] for variable in edge]))) for edge in edges]
    assert_matches_enumeration(factors, cards, rng.permutation(len(cards)))


@pytest.mark.parametrize("scale", [1e-8, 1, 30, 1000])
def test_vector_exp_and_log_are_accurate_to_rounding_error(scale):
    log_cells = scale * np.random.default_rng(0).normal(size=(3, 5000))
    layout = Layout.from_lists(log_cells.shape, [[0, 1]])
    tree = BucketTree(layout, log_cells.ravel(), find_elimination_cliques(layout, np.arange(2, dtype=np.int32), np.inf))
    tree.collect_messages()
    log_conditionals = tree.compute_conditionals()[1][5000:].reshape(5000, 3)
    expected = log_cells - logsumexp(log_cells, axis=0)
    np.testing.assert_allclose(log_conditionals.T, expected, rtol=0, atol=2e-15 * (1 + scale))
