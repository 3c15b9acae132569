"""Exact marginalisation and imputation of missing values, by enumerating the completions of each row.

A completion is the row with a state assigned to each missing value. Completions are held as words: the bit-packed
codes of one row in each row of an array. Those of one input row form a segment, a contiguous run in such an array.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Integers, Words
from cython_ext.inference.row_words import enumerate_completions
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.inference.factors import MIN_LOG_SHIFT, compute_log
from graphmodels.inference.missing.segments import draw_from_segments, find_segment_maxima

type LogProb = Callable[[PackedRows], Floats]  # scores complete rows

# A row is enumerated if that costs about as much as sampling it: if its completions are within either limit.
MAX_COMPLETIONS = 256
MAX_COMPLETION_CELLS = 2**17
MAX_LOG2_COUNT = 500  # a count of joint states is capped at 2^500, so that it and its square are finite
BATCH_WORDS = 2**20  # bounds the temporary memory to a few times 8 MiB
OVERHEAD_WORDS = 4.0  # beside each completion: its score, seed and indices


def _count_completions(rows: PackedRows) -> Floats:
    assert rows.observed_mask is not None
    log2_counts = np.zeros(rows.row_count)
    for card in np.unique(rows.cards):
        column_mask = PackedRows.from_codes((rows.cards == card)[None], rows.observed_mask.cards).words
        log2_counts += np.log2(float(card)) * np.bitwise_count(column_mask & ~rows.observed_mask.words).sum(axis=1)
    return np.exp2(np.minimum(log2_counts, MAX_LOG2_COUNT)).round()


def find_enumerable_rows(rows: PackedRows) -> NDArray[np.bool_]:
    """Return the mask of the rows that have few enough completions to enumerate."""
    return _count_completions(rows) <= max(MAX_COMPLETIONS, MAX_COMPLETION_CELLS // len(rows.cards))


def iter_batches(rows: PackedRows, copy_counts: Floats | Integers | float) -> Iterator[tuple[Integers, PackedRows]]:
    """Yield the indices and rows of batches that fit in `BATCH_WORDS` when each row is copied `copy_counts` times."""
    word_counts = np.broadcast_to(copy_counts, rows.row_count) * (rows.words.shape[1] + OVERHEAD_WORDS)
    boundaries = np.flatnonzero(np.diff(np.cumsum(word_counts) // BATCH_WORDS, prepend=-1, append=-1))
    for start, stop in pairwise(boundaries):
        indices = np.arange(start, stop)
        yield indices, rows.take_rows(indices)


def _iter_scored_completions(log_prob: LogProb, rows: PackedRows) -> Iterator[tuple[Integers, Integers, Words, Floats]]:
    """Yield, for each batch: the row indices, their numbers of completions, the completions, and their scores."""
    counts = _count_completions(rows).astype(np.int64)
    for indices, batch in iter_batches(rows, counts):
        words = enumerate_completions(batch, counts[indices])
        yield indices, counts[indices], words, log_prob(PackedRows.from_words(words, rows.cards))


def sum_completions(log_prob: LogProb, rows: PackedRows) -> Floats:
    """Return the log probability of each row's observed values."""
    log_sums = np.empty(rows.row_count)
    for indices, counts, _, scores in _iter_scored_completions(log_prob, rows):
        starts = np.cumsum(counts) - counts
        shifts = np.maximum(np.maximum.reduceat(scores, starts), MIN_LOG_SHIFT)
        log_sums[indices] = shifts + compute_log(np.add.reduceat(np.exp(scores - np.repeat(shifts, counts)), starts))
    return log_sums


def select_completions(log_prob: LogProb, rows: PackedRows, seeds: Words | None) -> Words:
    """Return a draw of each row's completion, with one seed a row, or its most probable one if `seeds` is None."""
    selected = np.empty_like(rows.words)
    for indices, counts, words, scores in _iter_scored_completions(log_prob, rows):
        if seeds is None:
            selected[indices] = words[find_segment_maxima(scores, counts)]
        else:
            selected[indices] = words[draw_from_segments(scores, counts, seeds[indices])]
    return selected
