"""Message passing between regions, on a junction tree, where it is exact."""

import numpy as np
import pytest

from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.vector.region_beliefs import RegionBeliefs, gather_factors
from tests import reference
from tests.cython_ext.helpers import flatten_factors


@pytest.mark.parametrize("cards", [[2, 2, 2, 2], [3, 5, 4, 2]])
def test_beliefs_of_two_cliques_equal_marginals_after_one_sweep(cards):
    rng = np.random.default_rng(0)
    scopes = ([2, 0, 1], [3, 1], [1, 2, 3])
    factors = [(scope, rng.random([cards[variable] for variable in scope])) for scope in scopes]
    factors[0][1][0, :, 1] = 0
    outer = Layout.from_lists(cards, [[0, 1, 2], [3, 2, 1]])
    inner = Layout.from_lists(cards, [[1, 2]])
    regions_by_factor = Scopes.from_lists([1, 1], [[0], [1], [1]])
    potentials = gather_factors(*flatten_factors(factors, cards), outer, regions_by_factor)
    beliefs = RegionBeliefs(outer, potentials, inner, Scopes.from_lists([1, 1], [[0, 1]]))
    order = np.zeros(1, np.int32)
    counting_numbers = np.array([-1.0])

    assert beliefs.run_sweep(order, counting_numbers, counting_numbers, beliefs.inner_beliefs.copy()) > 0.01
    assert beliefs.run_sweep(order, counting_numbers, counting_numbers, beliefs.inner_beliefs.copy()) < 1e-14
    joint = reference.joint(factors, cards)
    expected = np.concatenate([reference.marginal(joint, scope).ravel() for scope in outer.to_lists()])
    np.testing.assert_allclose(np.exp(beliefs.outer_beliefs), expected, atol=1e-14)
