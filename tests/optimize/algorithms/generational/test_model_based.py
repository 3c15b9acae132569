import numpy as np
import pytest

import graphmodels as gm
import optimize
from optimize.problems import Deceptive, OneMax
from tests.optimize.helpers import GENERATIONAL_CLASSES, get_evaluated_rows


class PlainMarginals:
    """A user's model on 20 bits, which does not follow scikit-learn's conventions."""

    def fit(self, X, states):
        assert X.dtype == np.int64
        assert list(map(list, states)) == [[0, 1]] * 20
        self.probabilities = X.mean(axis=0).clip(0.05, 0.95)

    def sample(self, n, random_state):
        return np.random.default_rng(random_state).random((n, 20)) < self.probabilities


@pytest.mark.parametrize("model", [PlainMarginals(), gm.ChowLiuTree(), gm.MixtureOfTrees(2), gm.KikuchiApproximation()])
def test_eda_accepts_any_model_and_does_not_modify_it(model):
    original_attributes = dict(vars(model))
    algorithm = optimize.EDA(model, population_size=100)
    result, repeated_result = (optimize.maximize(sum, 20, algorithm=algorithm, target=20, seed=0) for _ in range(2))
    assert result.fun == 20
    assert result.evaluations.equals(repeated_result.evaluations)
    assert type(result.model) is type(model)
    assert vars(model) == original_attributes


def test_sample_outside_the_space_raises():
    class InvalidSampler(PlainMarginals):
        def sample(self, n, random_state):
            return np.full((n, 20), 2)

    with pytest.raises(ValueError, match="the model's sample has 2 for variable 0"):
        optimize.maximize(sum, 20, algorithm=optimize.EDA(InvalidSampler()))


def test_model_class_instead_of_an_instance_raises():
    with pytest.raises(TypeError, match="model must be an instance"):
        optimize.EDA(gm.ChowLiuTree)


@pytest.mark.parametrize("algorithm_class", [cls for cls in GENERATIONAL_CLASSES if cls is not optimize.SGA])
def test_model_keeps_the_states_of_a_converged_column(algorithm_class):
    result = optimize.maximize(sum, [3] * 30, algorithm=algorithm_class(population_size=4), max_generations=5, seed=0)
    assert list(result.model.states_.values()) == [[0, 1, 2]] * 30


@pytest.mark.parametrize(
    "name", ["tree-fda", "comit", "bmda", "mimic", "fda", "mn-fda", "mn-eda", "mt-fda", "mk-eda", "pada"]
)
def test_named_algorithms_are_not_regularized(name):
    result = optimize.maximize(sum, [4] * 20, algorithm=name, max_generations=2, seed=0)
    assert result.model.regularize is False


# 60 of 200 solutions on 20 variables are selected. The selection intensity of that truncation is 1.159.
@pytest.mark.parametrize(("prior", "expected"), [("slides", 3), ("thesis", 3 * 1.159)])
def test_named_prior_is_computed_from_the_selection(prior, expected):
    algorithm = optimize.UMDA(population_size=200, selection=optimize.Truncation(0.3), prior=prior)
    result = optimize.maximize(OneMax(20), algorithm=algorithm, max_generations=2, seed=0)
    assert result.model.prior == pytest.approx(expected, rel=0.01)


def test_probabilistic_elitism_evaluates_the_most_probable_solutions():
    algorithm = optimize.TreeFDA(population_size=50, probabilistic_elitism=3)
    result = optimize.maximize(Deceptive(40), algorithm=algorithm, max_generations=2, seed=0)
    assert set(map(tuple, result.model.most_probable(3))) <= set(map(tuple, get_evaluated_rows(result)))


@pytest.mark.parametrize(
    ("algorithm_class", "settings"),
    [
        (optimize.MNEDA, {"blocks": 4}),
        (optimize.MNEDA, {"exact_if_chordal": True}),
        (optimize.MNEDA, {"test": "bic"}),
        (optimize.MKEDA, {"shared_structure": True}),
        (optimize.MTFDA, {"n_components": "auto"}),
        (optimize.MTFDA, {"choice_variable": 3, "adaptive_prior": True, "max_overfit": 0.75}),
        (optimize.EBNA, {"variant": "k2"}),
    ],
)
def test_traps_are_solved_with_non_default_model_settings(algorithm_class, settings):
    algorithm = algorithm_class(population_size=1000, **settings)
    result = optimize.maximize(Deceptive(20).shuffled(0), algorithm=algorithm, target=20, max_generations=15, seed=0)
    assert result.fun == 20
