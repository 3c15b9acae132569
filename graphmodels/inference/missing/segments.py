"""Vectorised operations on segments: consecutive, non-empty runs of an array, whose lengths are `counts`.

Random numbers are hashes of one seed for each segment, so a result does not depend on how rows are batched.
"""

import numpy as np

from cython_ext.containers.arrays import Floats, Integers, Words
from cython_ext.inference.row_words import hash_rows

# Each use of a seed hashes it with its own stream number, which makes the uses independent.
SPAWN_STREAM = 0
GUMBEL_STREAM = 1
COMPONENT_STREAM = 2
MANTISSA_BITS = 52


def compute_segment_positions(counts: Integers) -> Integers:
    """Return the position of each element within its segment."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)  # type: ignore[no-any-return]


def find_segment_maxima(values: Floats, counts: Integers) -> Integers:
    """Return the index in `values` of the first maximum of each segment."""
    starts = np.cumsum(counts) - counts
    maxima = np.flatnonzero(values >= np.repeat(np.maximum.reduceat(values, starts), counts))
    return maxima[np.searchsorted(maxima, starts)]  # type: ignore[no-any-return]


def hash_to_uniform(seeds: Words, stream: int) -> Floats:
    """Return a uniform variate strictly between 0 and 1 for each seed."""
    return ((hash_rows(seeds[:, None], stream) >> np.uint64(64 - MANTISSA_BITS)) + 0.5) * 2.0**-MANTISSA_BITS


def spawn_seeds(seeds: Words, counts: Integers | int) -> Words:
    """Return a segment of `counts` new seeds for each seed."""
    counts = np.broadcast_to(counts, len(seeds))
    positions = compute_segment_positions(counts).astype(np.uint64)
    return hash_rows(np.column_stack([np.repeat(seeds, counts), positions]), SPAWN_STREAM)


def draw_from_segments(log_weights: Floats, counts: Integers, seeds: Words) -> Integers:
    """Draw an index from each segment with probability proportional to its weight, by the Gumbel-max trick."""
    uniform_variates = hash_to_uniform(spawn_seeds(seeds, counts), GUMBEL_STREAM)
    return find_segment_maxima(log_weights - np.log(-np.log(uniform_variates)), counts)
