"""Anomaly scores on a scale that does not depend on which values of a row are missing.

A row's log probability is standardised by the mean and variance of the log probabilities of reference rows: samples of
the model, with the same values masked.
"""

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.containers.row_index import RowIndex
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.distributions.base import Distribution
from graphmodels.inference.missing.enumeration import iter_batches

# Each distinct missingness pattern costs one score for each reference. The references are evenly spaced quantiles of a
# larger sample, which gives accurate moments from few of them.
REFERENCE_COUNT = 128
SAMPLES_PER_REFERENCE = 32
COPIES_PER_REFERENCE = 4  # held while a reference is masked and scored
# The correction to the tractable model is measured at the observed fractions 0, 1/10, ..., 1, and interpolated.
GRID_INTERVALS = 10
MIN_DEVIATION = 0.25  # in nats; keeps scores finite where the model makes nearly all rows equally probable


def compute_anomaly_scores(distribution: Distribution, rows: PackedRows) -> Floats:
    """Return each row's -log p, in standard deviations above that of the references under its missingness pattern."""
    samples = distribution.sample_rows(REFERENCE_COUNT * SAMPLES_PER_REFERENCE, None, "auto", np.random.default_rng(0))
    sample_scores = distribution.compute_log_prob(samples)
    reference_indices = np.argsort(sample_scores, kind="stable")[SAMPLES_PER_REFERENCE // 2 :: SAMPLES_PER_REFERENCE]
    if rows.observed_mask is None:
        mean = sample_scores[reference_indices].mean()
        variance = sample_scores[reference_indices].var()
    else:
        pattern_index = RowIndex(8 * rows.observed_mask.words.shape[1])
        pattern_by_row = pattern_index.add_rows(rows.observed_mask.words.view(np.uint8))
        patterns = PackedRows.from_words(pattern_index.rows.view(np.uint64), rows.observed_mask.cards)
        references = samples.take_rows(reference_indices)
        mean, variance = _compute_reference_moments(distribution, references, patterns)[:, pattern_by_row]
    return (mean - distribution.compute_log_prob(rows)) / np.sqrt(variance + MIN_DEVIATION**2)


def _mask_references(references: PackedRows, patterns: PackedRows) -> PackedRows:
    """Return all references under the first pattern, then under the second, and so on."""
    pattern_indices, reference_indices = np.divmod(np.arange(patterns.row_count * REFERENCE_COUNT), REFERENCE_COUNT)
    return references.take_rows(reference_indices).mask_cells(patterns.take_rows(pattern_indices))


def _measure_corrections(distribution: Distribution, references: PackedRows, grid_positions: Floats) -> Floats:
    """Return the true score minus that of the tractable model, by [grid point, reference], under random masks.

    Only the grid points next to one of `grid_positions` are measured.
    """
    corrections = np.zeros((GRID_INTERVALS + 1, REFERENCE_COUNT))
    if distribution.tractable_model is distribution:
        return corrections
    variable_count = len(references.cards)
    for point in np.union1d(np.floor(grid_positions), np.ceil(grid_positions)).astype(int):
        ranks = np.random.default_rng(point).permuted(np.tile(np.arange(variable_count), (REFERENCE_COUNT, 1)), axis=1)
        is_observed = ranks < variable_count * point / GRID_INTERVALS
        rows = references.mask_cells(PackedRows.from_codes(is_observed, np.full_like(references.cards, 2)))
        corrections[point] = distribution.compute_log_prob(rows) - distribution.tractable_model.compute_log_prob(rows)
    return corrections


def _compute_reference_moments(distribution: Distribution, references: PackedRows, patterns: PackedRows) -> Floats:
    """Return two rows: the mean and the variance of the references' scores under each pattern of observed values."""
    grid_positions = np.bitwise_count(patterns.words).sum(axis=1) / len(references.cards) * GRID_INTERVALS
    corrections = _measure_corrections(distribution, references, grid_positions)
    moments = np.empty((2, patterns.row_count))
    for indices, batch in iter_batches(patterns, COPIES_PER_REFERENCE * REFERENCE_COUNT):
        masked_references = _mask_references(references, batch)
        scores = distribution.tractable_model.compute_log_prob(masked_references).reshape(-1, REFERENCE_COUNT)
        interpolation_weights = np.maximum(0, 1 - np.abs(grid_positions[indices, None] - np.arange(GRID_INTERVALS + 1)))
        scores += interpolation_weights @ corrections
        moments[0, indices] = scores.mean(axis=1)
        moments[1, indices] = scores.var(axis=1)
    return moments
