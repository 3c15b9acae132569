import itertools
import pickle

import numpy as np
import pytest

import optimize
from optimize.problems import HIFF, Deceptive, Ising
from tests.optimize.helpers import RecordingObjective

TRAPS = Deceptive(100, 5).shuffled(0)


def create_sparse_problem(cards, seed):
    """Return a sum of random tables on three variables each."""
    rng = np.random.default_rng(seed)
    scopes = [tuple(rng.choice(len(cards), 3, replace=False)) for _ in cards]
    terms = [(scope, rng.normal(size=[cards[variable] for variable in scope])) for scope in scopes]
    return optimize.Additive(cards, terms)


def run_to_target(objective, space, target, **settings):
    """Maximise the objective as a black box, until it reaches the target up to rounding."""
    target -= 1e-12 * abs(target)
    return optimize.maximize(lambda x: objective(x), space, target=target, max_evaluations=20_000, seed=0, **settings)


def count_alternations(x):
    return int((x[1:] != x[:-1]).sum())


@pytest.mark.parametrize("cards", [[2] * 40, [2, 3, 1, 4] * 5])
def test_learnt_network_equals_a_sparse_objective(cards):
    problem = create_sparse_problem(cards, 1)
    result = optimize.minimize(lambda x: -problem(x), cards, seed=0)
    rows = np.random.default_rng(0).integers(cards, size=(200, len(cards)))
    assert result.model.log_product(rows) == pytest.approx(problem(rows))
    assert -result.fun == pytest.approx(optimize.maximize(problem).fun)
    assert result.stop_reason == "converged"
    expected_edges = [edge for edge in problem.graph if all(cards[variable] > 1 for variable in edge)]
    assert sorted(tuple(sorted(edge)) for edge in result.model.to_networkx().edges) == expected_edges


@pytest.mark.parametrize(
    "transform",
    [float, np.float32, lambda y: np.exp(y / 7), lambda y: -np.log(101 - y), lambda y: y * 1e-9, lambda y: y + 1e7],
    ids=["identity", "float32", "exp", "log", "scale", "offset"],
)
def test_traps_need_few_evaluations_under_an_output_transform(transform):
    assert run_to_target(lambda x: float(transform(TRAPS(x))), 100, float(transform(100.0))).nfev < 2500


@pytest.mark.parametrize(
    ("objective", "variable_count", "expected"),
    [
        (lambda x: 3000 * x[30:].sum() + count_alternations(x[:30]), 70, 120_029),
        (lambda x: np.pi * x[30:].sum() + 1e-10 * count_alternations(x[:30]), 90, np.pi * 60 + 29e-10),
        (lambda x: 10**8 * count_alternations(x[30:]) + count_alternations(x[:30]), 90, 59 * 10**8 + 29),
        (lambda x: 10**13 + count_alternations(x), 30, 10**13 + 29),
        (lambda x: 4 * 10**15 + count_alternations(x), 90, 4 * 10**15 + 89),
        (lambda x: 1e12 + 0.1 * count_alternations(x), 30, 1e12 + 0.1 * 29),
    ],
)
def test_small_terms_are_not_treated_as_rounding_error(objective, variable_count, expected):
    # A target only stops a run, so this fails if the run converges below the optimum.
    assert optimize.maximize(objective, variable_count, target=expected, seed=2).fun == expected


@pytest.mark.parametrize("variable_count", [30, 80, 300])
def test_linear_function_needs_under_two_evaluations_per_variable(variable_count):
    weights = np.random.default_rng(variable_count).normal(size=variable_count)
    assert run_to_target(weights.__matmul__, variable_count, weights.clip(0).sum()).nfev < 2 * variable_count


def test_objectives_that_are_not_sparse_sums_are_solved():
    hiff = HIFF(32).shuffled(0)
    assert run_to_target(hiff, 32, hiff.optimum).stop_reason == "target"
    traps = Deceptive(30, 5).shuffled(0)
    result = run_to_target(lambda x: traps(x) + 0.9 * np.sin(traps(x)), 30, 30 + 0.9 * np.sin(30))
    assert result.stop_reason == "target"


def test_leading_ones_needs_few_evaluations_despite_its_plateaus():
    assert run_to_target(lambda x: x.cumprod().sum(), 100, 100).nfev < 1500


@pytest.mark.parametrize("component", ["network", "warps", "mixing", "plateaus", "kicks", "surrogate"])
def test_spin_glass_is_solved_with_any_one_component_disabled(component):
    glass = Ising.spin_glass(36, seed=0).solved()
    algorithm = optimize.Adaptive(**{component: False})
    assert run_to_target(lambda x: -glass(x), 36, -glass.optimum, algorithm=algorithm).stop_reason == "target"


# Each bound is about 10% above the maximum over eight seeds: 2,120 and 4,480. One at a time takes up to 980.
@pytest.mark.parametrize(("batch_size", "max_evaluations"), [(8, 2320), (64, 4928)])
def test_batches_are_full_and_reach_the_optimum_within_budget(batch_size, max_evaluations):
    batch_sizes = set()

    def evaluate_batch(rows):
        batch_sizes.add(len(rows))
        return TRAPS(rows)

    result = optimize.maximize(
        evaluate_batch, 100, vectorized=True, batch_size=batch_size, target=100, max_evaluations=max_evaluations, seed=0
    )
    assert result.fun == 100
    assert batch_sizes == {batch_size}


def test_long_ordered_ranges_are_searched_at_every_scale():
    optimum = np.array([123, 4567, 7, 890])
    result = optimize.minimize(lambda x: abs(x - optimum).sum(), [1000, 10_000, 30, 1000], max_evaluations=600, seed=0)
    assert result.fun <= 3


@pytest.mark.parametrize("cards", [[2], [1, 1], [3, 1, 4], [2] * 10, [300, 2]])
def test_small_space_is_exhausted_without_repeats(cards):
    table = np.random.default_rng(0).normal(size=cards)
    objective = RecordingObjective(lambda x: table[tuple(x)])
    result = optimize.maximize(objective, cards, max_evaluations=10**6, seed=0)
    assert sorted(objective.calls) == list(itertools.product(*map(range, cards)))
    assert (result.fun, result.stop_reason) == (table.max(), "exhausted")


@pytest.mark.parametrize("penalty", [np.nan, -np.inf, -1e300])
def test_optimum_is_found_despite_failures_and_huge_penalties(penalty):
    traps = Deceptive(40, 4)
    result = run_to_target(lambda x: penalty if x[0] > x[9] or x[3] + x[17] + x[30] == 0 else traps(x), 40, 40)
    assert result.stop_reason == "target"


def test_run_with_a_larger_budget_begins_with_the_same_evaluations():
    settings = {"algorithm": optimize.Adaptive(), "seed": 1}
    short_run = optimize.maximize(HIFF(32), max_evaluations=300, **settings)
    long_run = optimize.maximize(HIFF(32), max_evaluations=900, **settings)
    assert long_run.evaluations[:300].equals(short_run.evaluations)


def test_pickled_result_keeps_the_model_of_its_generation():
    results = []
    optimize.maximize(
        create_sparse_problem([2] * 90, 0).__call__, 90, max_evaluations=900, callback=results.append, seed=0
    )
    earlier, later = pickle.loads(pickle.dumps([results[5], results[8]]))
    assert 0 < earlier.model.to_networkx().number_of_edges() < later.model.to_networkx().number_of_edges()
