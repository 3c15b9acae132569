"""Queries by importance sampling of missing values, for a distribution that proposes weighted completions of rows.

Times are estimated from operation counts and not measured, so that a seed gives the same result on any machine.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from cython_ext.containers.arrays import Floats, Indices, Words
from cython_ext.containers.scopes import Layout
from cython_ext.inference.row_words import hash_rows
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.inference.approximate.importance import MIN_EFFECTIVE_SAMPLE_SIZE, compute_effective_sample_size
from graphmodels.inference.methods import Method
from graphmodels.inference.missing.enumeration import BATCH_WORDS, OVERHEAD_WORDS, iter_batches
from graphmodels.inference.missing.segments import draw_from_segments
from graphmodels.inference.results import ConvergenceError, StateProbabilities
from graphmodels.utils.checks import draw_seeds
from graphmodels.utils.resampling import draw_weighted_indices

# The draws of a row double from the minimum until its score has the target standard error, or until either maximum.
TARGET_SCORE_STDERR = 0.02
MIN_ROW_DRAWS = 128
MAX_ROW_DRAWS = 16_384
MAX_ROW_NANOSECONDS = 2e7
# An imputation keeps one draw, so it needs fewer than a score.
MAX_IMPUTATION_DRAWS = 4 * MIN_ROW_DRAWS
MAX_IMPUTATION_NANOSECONDS = MAX_ROW_NANOSECONDS / 8
# Likewise for a query with evidence. The target is that of Gibbs marginals.
TARGET_PROBABILITY_STDERR = 0.002
MIN_QUERY_DRAWS = 4096
MAX_QUERY_NANOSECONDS = 1e10
EXTRA_DRAWS_PER_SAMPLE = 10  # extends that time, so that a large sample can still have distinct rows
SCORES_PER_DRAW = 2.5  # the cost of proposing and weighting a completion, relative to scoring a row
COPIES_PER_DRAW = 4  # of a completion, while it is proposed and weighted
# Bounds in a score's standard error: it stays positive, and finite when one weight dominates.
MIN_VARIANCE = 1e-12
MIN_VARIANCE_DIVISOR = 0.1


class ImportanceSampler(Protocol):
    """A distribution that can propose completions of rows with missing values."""

    cards: Indices

    @property
    def row_nanoseconds(self) -> float:
        """The estimated time to score one complete row."""

    @property
    def stratum_count(self) -> int:
        """The number of draws of `propose_completions` must be a multiple of this."""

    def propose_completions(self, rows: PackedRows, draw_count: int, seeds: Words) -> tuple[Words, Floats]:
        """Return `draw_count` completions of each row, and their log importance weights by [row, draw]."""

    def sample_rows(
        self, row_count: int, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> PackedRows: ...


def round_up_draw_count(sampler: ImportanceSampler, draw_count: float) -> int:
    return int(-(-draw_count // sampler.stratum_count)) * sampler.stratum_count


def _count_draws_within(sampler: ImportanceSampler, nanoseconds: float) -> float:
    return nanoseconds / (SCORES_PER_DRAW * sampler.row_nanoseconds)


def _sum_weights(sampler: ImportanceSampler, rows: PackedRows, draw_count: int, stream: int) -> Floats:
    """Return two rows: the log of the sum of each row's importance weights, and of the sum of their squares."""
    log_sums = np.empty((2, rows.row_count))
    for indices, batch in iter_batches(rows, COPIES_PER_DRAW * draw_count):
        _, log_weights = sampler.propose_completions(batch, draw_count, hash_rows(batch.compute_row_keys(), stream))
        shifts = log_weights.max(axis=1)
        weights = np.exp(log_weights - shifts[:, None])
        log_sums[0, indices] = shifts + np.log(weights.sum(axis=1))
        log_sums[1, indices] = 2 * shifts + np.log(np.square(weights).sum(axis=1))
    return log_sums


def estimate_log_prob(sampler: ImportanceSampler, rows: PackedRows) -> tuple[Floats, Floats]:
    """Return the log probability of each row's observed values, and its standard error.

    The draws are seeded by a hash of the row, so its result does not depend on the other rows.
    """
    log_sums = np.full((2, rows.row_count), -np.inf)
    draw_counts = np.zeros(rows.row_count)
    stderr = np.zeros(rows.row_count)
    max_draw_count = min(MAX_ROW_DRAWS, _count_draws_within(sampler, MAX_ROW_NANOSECONDS))
    active = np.arange(rows.row_count)
    total_draw_count = 0
    while len(active):
        new_draw_count = total_draw_count or round_up_draw_count(sampler, MIN_ROW_DRAWS)
        new_log_sums = _sum_weights(sampler, rows.take_rows(active), new_draw_count, stream=total_draw_count)
        log_sums[:, active] = np.logaddexp(log_sums[:, active], new_log_sums)
        total_draw_count += new_draw_count
        draw_counts[active] = total_draw_count
        # The variance of the log of a mean of log-normal weights, which keeps growing as one weight dominates.
        inverse_sample_sizes = np.exp(log_sums[1] - 2 * log_sums[0])[active]
        variances = np.maximum(inverse_sample_sizes - 1 / total_draw_count, MIN_VARIANCE)
        stderr[active] = np.sqrt(variances / np.maximum(1 - inverse_sample_sizes, MIN_VARIANCE_DIVISOR))
        active = active[stderr[active] > TARGET_SCORE_STDERR]
        if 2 * total_draw_count > max_draw_count:
            break
    return log_sums[0] - np.log(draw_counts), stderr


def resample_completions(sampler: ImportanceSampler, rows: PackedRows, seeds: Words) -> Words:
    """Return one of the proposed completions of each row, drawn in proportion to its weight."""
    draws_within_budget = _count_draws_within(sampler, MAX_IMPUTATION_NANOSECONDS)
    draw_count = round_up_draw_count(sampler, np.clip(draws_within_budget, MIN_ROW_DRAWS, MAX_IMPUTATION_DRAWS))
    completions = np.empty_like(rows.words)
    for indices, batch in iter_batches(rows, COPIES_PER_DRAW * draw_count):
        words, log_weights = sampler.propose_completions(batch, draw_count, seeds[indices])
        counts = np.full(len(indices), draw_count)
        # The complemented seeds make the selection independent of the proposals.
        completions[indices] = words[draw_from_segments(log_weights.ravel(), counts, ~seeds[indices])]
    return completions


def _draw_weighted_rows(
    sampler: ImportanceSampler,
    evidence: Indices | None,
    is_sufficient: Callable[[Floats], bool],
    max_nanoseconds: float,
    rng: np.random.Generator,
) -> tuple[Words, Floats]:
    """Draw rows that agree with the evidence until `is_sufficient(weights)`, or for `max_nanoseconds`.

    Return them and their weights, the largest of which is 1. Without evidence the rows are exact samples.
    """
    row = PackedRows.from_evidence(sampler.cards, evidence)
    word_count = row.words.shape[1]
    words = np.empty((0, word_count), np.uint64)
    log_weights = np.empty(0)
    draw_count = round_up_draw_count(sampler, MIN_QUERY_DRAWS)
    while True:
        if evidence is None:
            new_words = sampler.sample_rows(draw_count, None, "auto", rng).to_words()
            new_log_weights = np.zeros(draw_count)
        else:
            new_words, new_log_weights = sampler.propose_completions(row, draw_count, draw_seeds(rng, 1))
        words = np.vstack([words, new_words])
        log_weights = np.append(log_weights, new_log_weights)
        weights = np.exp(log_weights - log_weights.max())
        if is_sufficient(weights):
            return words, weights
        if evidence is not None and len(words) > _count_draws_within(sampler, max_nanoseconds):
            break
        draw_count = round_up_draw_count(sampler, min(len(words), 2 * BATCH_WORDS / (word_count + OVERHEAD_WORDS)))
    sample_size = compute_effective_sample_size(weights)
    if sample_size < MIN_EFFECTIVE_SAMPLE_SIZE:
        raise ConvergenceError(
            f"given this evidence, {len(words):,} importance samples have an effective sample size of only "
            f"{sample_size:.0f}. Pass less evidence, or fit a JunctionTree or a MixtureOfTrees, whose results are exact"
        )
    return words, weights


def _has_target_precision(weights: Floats) -> bool:
    """Return whether a probability of 1/2, whose variance is the largest, has the target standard error."""
    return bool(0.25 * (weights @ weights) < (TARGET_PROBABILITY_STDERR * weights.sum()) ** 2)


def estimate_marginals(
    sampler: ImportanceSampler, scopes: list[list[int]], evidence: Indices | None, rng: np.random.Generator
) -> StateProbabilities:
    """Return the concatenated joint marginals of `scopes`, in which an observed variable has a single state."""
    words, weights = _draw_weighted_rows(sampler, evidence, _has_target_precision, MAX_QUERY_NANOSECONDS, rng)
    rows = PackedRows.from_words(words, sampler.cards)
    if evidence is not None:
        scopes = [[variable for variable in scope if evidence[variable] < 0] for scope in scopes]
    layout = Layout.from_lists(sampler.cards, scopes)
    weights = weights / weights.sum()
    probabilities = TableCounter(rows, weights).count_tables(layout)
    cell_squares = TableCounter(rows, weights**2).count_tables(layout)
    total_squares = weights @ weights
    # The delta-method variance of a self-normalised estimate, from the rows inside and outside each cell.
    variances = cell_squares * (1 - probabilities) ** 2 + np.maximum(total_squares - cell_squares, 0) * probabilities**2
    # A cell without samples may still have about the weight of one, unless it is the only cell of its table.
    variances += np.where(np.repeat(layout.table_sizes > 1, np.diff(layout.offsets)), total_squares**2, 0)
    return StateProbabilities(probabilities, np.sqrt(variances), np.full(len(probabilities), np.nan))


def resample_rows(
    sampler: ImportanceSampler, row_count: int, evidence: Indices | None, rng: np.random.Generator
) -> PackedRows:
    """Sample rows given the evidence. If time allows, enough are proposed that none has to be selected twice."""

    def is_sufficient(weights: Floats) -> bool:
        return bool(weights.sum() >= max(row_count, MIN_EFFECTIVE_SAMPLE_SIZE))

    extra_nanoseconds = EXTRA_DRAWS_PER_SAMPLE * row_count * SCORES_PER_DRAW * sampler.row_nanoseconds
    words, weights = _draw_weighted_rows(
        sampler, evidence, is_sufficient, MAX_QUERY_NANOSECONDS + extra_nanoseconds, rng
    )
    return PackedRows.from_words(words[draw_weighted_indices(weights, row_count, rng)], sampler.cards)
