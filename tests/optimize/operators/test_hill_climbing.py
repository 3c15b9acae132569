import pytest

import optimize


@pytest.mark.parametrize(
    ("local_search", "expected_reason"), [(optimize.HillClimbing(0.5), "target"), (None, "max_generations")]
)
def test_hill_climbing_finds_an_optimum_that_uniform_sampling_does_not(local_search, expected_reason):
    algorithm = optimize.UMDA(population_size=40, prior=1e9, local_search=local_search)  # the prior makes it uniform
    result = optimize.maximize(sum, [4] * 15, algorithm=algorithm, target=45, max_generations=25, seed=0)
    assert result.stop_reason == expected_reason
