import numpy as np
import pytest

from optimize.algorithms.adaptive.output_transforms import find_output_transform

BASE_VALUE = 5
FIRST_EFFECTS, SECOND_EFFECTS = np.random.default_rng(0).uniform(-1, 1, (2, 10))
# The values of an additive function after one change, another change, and both.
TRIPLES = BASE_VALUE + np.column_stack([FIRST_EFFECTS, SECOND_EFFECTS, FIRST_EFFECTS + SECOND_EFFECTS])


def test_transform_makes_a_squared_sum_additive():
    transformed = find_output_transform(float(BASE_VALUE**2), TRIPLES**2).transform_array(TRIPLES**2)
    assert transformed[:, 0] + transformed[:, 1] == pytest.approx(transformed[:, 2])


def test_no_transform_is_found_outside_the_supported_family():
    assert find_output_transform(BASE_VALUE + np.sin(BASE_VALUE), TRIPLES + np.sin(TRIPLES)) is None
