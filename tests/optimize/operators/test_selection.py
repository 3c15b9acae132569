import numpy as np
import pytest

import optimize
from optimize.operators.selection import compute_selection_intensity


@pytest.mark.parametrize(
    ("selection", "fitness", "expected_weights"),
    [
        (optimize.Truncation(0.5), [1, 4, 2, 3], [0, 1, 0, 1]),
        (optimize.Tournament(2), [1, 4, 2, 3], [1, 7, 3, 5]),
        (optimize.Tournament(3), [1, 1, 2, 1], [9, 9, 37, 9]),
        (optimize.Proportional(), [1, 4, 2, 3], [1, 4, 2, 3]),
        (optimize.Proportional(), [-1, -4, -np.inf, -3], [3, 0, 0, 1]),
        (optimize.Proportional(), [0, 0, 0, 0], [1, 1, 1, 1]),
        (optimize.Boltzmann(2), [5000, 5002, 0, 5004], [1, np.e, 0, np.e**2]),
        (optimize.Boltzmann(), [np.inf, 1, np.inf, 1], [1, 0, 1, 0]),
    ],
)
def test_selection_frequencies_match_their_probabilities(selection, fitness, expected_weights):
    rng = np.random.default_rng(0)
    indices = np.concatenate([selection(np.array(fitness, float), rng) for _ in range(2000)])
    frequencies = np.bincount(indices, minlength=4) / len(indices)
    np.testing.assert_allclose(frequencies, np.divide(expected_weights, sum(expected_weights)), atol=0.015)


def test_standard_deviation_schedule_is_invariant_to_affine_transforms():
    fitness = np.random.default_rng(0).normal(size=5000)
    selection = optimize.BoltzmannSDS(1)
    indices = selection(fitness, np.random.default_rng(0))
    np.testing.assert_array_equal(selection(1e6 * fitness + 3, np.random.default_rng(0)), indices)
    assert fitness[indices].mean() == pytest.approx(1, abs=0.1)


def test_intensity_of_30_percent_truncation_is_the_published_value():
    assert compute_selection_intensity(np.arange(10_000.0), np.arange(7000, 10_000)) == pytest.approx(1.159, abs=0.002)


@pytest.mark.parametrize(
    ("cls", "argument", "expected_name"),
    [(optimize.Truncation, 15, "ratio"), (optimize.Tournament, 0, "size"), (optimize.Boltzmann, 0, "temperature")],
)
def test_invalid_parameter_raises(cls, argument, expected_name):
    with pytest.raises(ValueError, match=f"{expected_name} must be"):
        cls(argument)
