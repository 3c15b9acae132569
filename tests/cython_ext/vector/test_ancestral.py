"""Ancestral sampling and its random number generators."""

import numpy as np
import pytest

from cython_ext.vector.ancestral import AncestralSampler
from tests import reference
from tests.cython_ext.helpers import flatten_factors


def generate_conditionals(rng, cards):
    """Return the families of a random Bayesian network in topological order. Some probabilities are 0."""
    order = rng.permutation(len(cards)).tolist()
    families = []
    for step, child in enumerate(order):
        parents = rng.permutation(order[:step])[: rng.integers(6)].astype(int)
        scope = [*parents, child]
        table = rng.random([cards[variable] for variable in scope])
        table[(table <= 0.3) & (table < table.max(axis=-1, keepdims=True))] = 0
        families.append((scope, table / table.sum(axis=-1, keepdims=True)))
    return families


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cards", [[2] * 7, [3, 1, 2, 5, 4], [300, 3]])
def test_samples_follow_network_and_smaller_sample_is_prefix(seed, cards):
    families = generate_conditionals(np.random.default_rng(seed), cards)
    sampler = AncestralSampler(*flatten_factors(families, cards))
    codes = sampler.sample_rows(50_001, seed).to_codes()
    reference.assert_follows(codes, reference.joint(families, cards))
    np.testing.assert_array_equal(sampler.sample_rows(65, seed).to_codes(), codes[:65])


def test_samples_are_independent_across_lanes_generators_and_blocks():
    families = [([variable], [0.5, 0.5]) for variable in range(4)]
    codes = AncestralSampler(*flatten_factors(families, [2] * 4)).sample_rows(2**17, 0).to_codes()
    for lag in (1, 16, 64):
        row_pairs = codes.reshape(-1, 2, lag, 4).swapaxes(1, 2).reshape(-1, 8)
        reference.assert_follows(row_pairs, np.ones([2] * 8))


def mix_bits(word):
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def rotate_left(words, distance):
    return words << np.uint32(distance) | words >> np.uint32(32 - distance)


def test_random_bits_match_splitmix64_and_xoshiro128():
    seed = 7
    rng_state = mix_bits(mix_bits(seed))
    words = [mix_bits((rng_state + step * 0x9E3779B97F4A7C15) % 2**64) for step in range(1, 33)]
    s0, s1, s2, s3 = np.array(words, np.uint64).view(np.uint32).reshape(4, 16)
    outputs = []
    for _ in range(4):
        outputs.append(rotate_left(s0 + s3, 7) + s0)
        s0, s1, s2, s3 = s0 ^ s3 ^ s1, s1 ^ s2 ^ s0, s2 ^ s0 ^ s1 << np.uint32(9), rotate_left(s3 ^ s1, 11)
    # A uniform variable of 256 states takes the top byte of its random word.
    sampler = AncestralSampler(*flatten_factors([([0], np.full(256, 1 / 256))], [256]))
    np.testing.assert_array_equal(sampler.sample_rows(64, seed).to_codes().ravel(), np.concatenate(outputs) >> 24)
