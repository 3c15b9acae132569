"""The thesis's findings, on few runs. `eda reproduce` has the full experiments."""

import pytest

import optimize
from optimize.problems import HIFF, Deceptive, Ising, IsoTorus
from tests.optimize.helpers import count_successes


@pytest.mark.parametrize(
    ("problem", "algorithm", "published_rate", "run_count"),
    [
        (Deceptive(32), optimize.MNFDA(population_size=600), 0.9, 100),
        (HIFF(64), optimize.MNEDA(population_size=1300), 1.0, 30),
    ],
    ids=["table 3.1", "table 4.8"],
)
def test_success_rate_is_within_ten_points_of_the_published_one(problem, algorithm, published_rate, run_count):
    """Each case has as many runs as its table."""
    assert count_successes(problem, algorithm, run_count) / run_count >= published_rate - 0.1


def test_mixture_has_its_published_rate_on_isotorus_and_beats_one_tree():
    run_count = 30
    mixture_count = count_successes(IsoTorus(36), optimize.MTFDA(population_size=1000, n_components=4), run_count, 12)
    tree_count = count_successes(IsoTorus(36), optimize.TreeFDA(population_size=1000), run_count, 12)
    assert mixture_count / run_count >= 0.95 - 0.1  # table 2.7
    assert (mixture_count - tree_count) / run_count > 0.1


@pytest.mark.parametrize("algorithm_class", [optimize.FDA, optimize.MNFDA, optimize.MNEDA])
def test_known_graph_solves_traps_with_a_population_too_small_to_learn_it(algorithm_class):
    problem = Deceptive(32).shuffled(0)
    algorithms = [algorithm_class(population_size=200, graph=graph) for graph in (problem.graph, None)]
    known_count, learnt_count = optimize.experiment(algorithms, problem, 8, max_generations=15, workers=1)["successes"]
    assert known_count >= 7
    assert learnt_count <= 3


def test_known_graph_halves_the_population_on_a_spin_glass():
    glass = Ising.spin_glass(36, 0).solved()
    algorithms = {
        "known": optimize.MNEDA(population_size=300, graph=glass.graph),
        "learnt": optimize.MNEDA(population_size=300),
        "learnt, doubled": optimize.MNEDA(population_size=600),
    }
    rates = optimize.experiment(algorithms, glass, 20, max_generations=12, workers=1).set_index("algorithm")[
        "success_rate"
    ]
    assert rates["known"] >= rates["learnt"] + 0.1
    assert rates["known"] >= rates["learnt, doubled"] - 0.1


def test_default_mn_eda_finds_a_ground_state():
    glass = Ising.spin_glass(64, seed=0).solved()
    assert optimize.minimize(glass, algorithm="mn-eda", target=glass.optimum, seed=0).fun == glass.optimum
