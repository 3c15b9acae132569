import numpy as np

from optimize.problems import Ising
from tests import reference

BONDS = [(0, 1, 1.5), (2, 1, -1), (0, 1, 1)]
FIELDS = [0.5, 0, -2]


def test_energy_and_optimum_match_the_definition():
    states = reference.all_states([2] * 3)
    spins = 2 * states - 1
    expected = -sum(coupling * spins[:, i] * spins[:, j] for i, j, coupling in BONDS) - spins @ FIELDS
    problem = Ising(3, BONDS, FIELDS)
    np.testing.assert_allclose(problem(states), expected)
    assert problem.solved().optimum == expected.min()


def test_bonds_and_fields_round_trip():
    problem = Ising(3, BONDS, FIELDS)
    assert (problem.bonds, problem.fields) == (BONDS, FIELDS)


def test_each_spin_of_a_glass_has_four_neighbors():
    assert np.bincount(np.ravel(Ising.spin_glass(25, 0).graph)).tolist() == [4] * 25
