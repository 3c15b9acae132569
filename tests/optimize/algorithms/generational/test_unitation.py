import numpy as np
import pytest

import graphmodels as gm
import optimize
from optimize.algorithms.generational.unitation import sample_given_ones
from tests import reference
from tests.optimize.helpers import get_evaluated_rows


@pytest.mark.parametrize("algorithm_class", [optimize.CUMDA, optimize.CFDA])
@pytest.mark.parametrize(("ones", "expected_optimum"), [(5, 85), ((2, 4), 70), (0, 0), ((19, 40), 190)])
def test_every_solution_satisfies_ones(algorithm_class, ones, expected_optimum):
    algorithm = algorithm_class(
        ones=ones, population_size=100, probabilistic_elitism=2, local_search=optimize.HillClimbing()
    )
    result = optimize.maximize(lambda x: x @ np.arange(20), 20, algorithm=algorithm, max_generations=15, seed=0)
    one_counts = get_evaluated_rows(result).sum(axis=1)
    assert np.min(ones) <= one_counts.min() <= one_counts.max() <= np.max(ones)
    assert result.fun == expected_optimum


@pytest.mark.parametrize("bounds", [(1, 1), (7, 7), (0, 2), (3, 5), (6, 8)])
def test_samples_follow_the_model_given_the_number_of_ones(bounds):
    cards = [2] * 8
    rng = np.random.default_rng(0)
    model = gm.ChowLiuTree().fit(reference.random_codes(rng, 200, cards))
    states = reference.all_states(cards)
    is_allowed = (bounds[0] <= states.sum(axis=1)) & (states.sum(axis=1) <= bounds[1])
    expected_table = (np.exp(model.score_samples(states)) * is_allowed).reshape(cards)
    reference.assert_follows(sample_given_ones(model, 20_000, bounds, rng), expected_table)


def test_more_ones_than_variables_raises():
    with pytest.raises(ValueError, match="ones must be between 0 and 8"):
        optimize.maximize(sum, 8, algorithm=optimize.CUMDA(ones=9))
