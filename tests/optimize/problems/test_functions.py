import numpy as np
import pytest

from optimize import problems
from tests import reference

F3 = [0.9, 0.8, 0, 1]


def compute_hiff(x):
    if len(x) == 1:
        return 1
    half = len(x) // 2
    block_value = len(x) if len(set(x)) == 1 else 0
    return block_value + compute_hiff(x[:half]) + compute_hiff(x[half:])


def compute_iso_torus(x, m=3):
    steps = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    one_counts = [
        sum(x[(row + down) % m * m + (column + right) % m] for down, right in steps)
        for row in range(m)
        for column in range(m)
    ]
    return {5: m * m}.get(one_counts[0], 0) + sum({0: m, 5: m - 1}.get(count, 0) for count in one_counts[1:])


def compute_cuban_even_block(a, b, c, d, e):
    return 4 * [0.595, 0.2, 0.595, 0.1, 1, 0.05, 0.09, 0.15][int(f"{a}{b}{c}", 2)] if (b, c) == (d, e) else 0


def compute_cuban_odd_block(bits):
    if bits[-1] == 0:
        return sum(bits)
    return sum(bits) - 2 if bits[0] else 0


def compute_cuban5(x):
    return compute_cuban_even_block(*x[:5]) + compute_cuban_odd_block(x[4:9]) + compute_cuban_even_block(*x[8:])


def compute_nf3_deceptive(x):
    value = F3[sum(x[1:4])] + F3[sum(x[4:])]
    return value if x[0] else 2 - value


@pytest.mark.parametrize(
    ("problem", "definition"),
    [
        (problems.OneMax(6), sum),
        (problems.BigJump(8, 3, 2), lambda x: [0, 1, 2, 3, 4, 5, 0, 0, 16][sum(x)]),
        (problems.Symmetric(7), lambda x: max(sum(x), 7 - sum(x))),
        (problems.F3Deceptive(6), lambda x: F3[sum(x[:3])] + F3[sum(x[3:])]),
        (problems.Deceptive(8, 4), lambda x: sum([3, 2, 1, 0, 4][sum(block)] for block in (x[:4], x[4:]))),
        (problems.NF3Deceptive(7), compute_nf3_deceptive),
        (problems.IsoPeak(6), lambda x: 5 * x[0] * x[1] + sum([5, 0, 4][x[i] + x[i + 1]] for i in range(1, 5))),
        (problems.IsoTorus(9), compute_iso_torus),
        (problems.Cuban5(13), compute_cuban5),
        (problems.HIFF(8), compute_hiff),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_and_optimum_match_the_definition(problem, definition):
    states = reference.all_states([2] * problem.n)
    values = problem(states)
    np.testing.assert_allclose(values, [definition(x) for x in states.tolist()])
    assert values.max() == problem.optimum
    assert problem(states[5]) == values[5]
    np.testing.assert_array_equal(np.sort(problem.shuffled(0)(states)), np.sort(values))


def test_optima_match_the_published_values():
    assert [problems.Cuban5(n).optimum for n in (37, 69, 101)] == [25.6, 47.2, 68.8]
    assert problems.HIFF(64)(np.ones(64)) == 448
    assert problems.IsoTorus(36)(np.ones(36)) == 211


@pytest.mark.parametrize(
    ("cls", "n", "expected_message"),
    [
        (problems.Deceptive, 10, "multiple of 4"),
        (problems.NF3Deceptive, 6, "1 more than a multiple of 3"),
        (problems.HIFF, 12, "power of 2"),
        (problems.IsoTorus, 10, "square"),
        (problems.Cuban5, 12, "5 more than a multiple of 8"),
    ],
)
def test_invalid_size_raises(cls, n, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        cls(n)
