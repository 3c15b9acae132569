"""Validation and normalisation of `sample_weight`."""

import numpy as np
from numpy.typing import ArrayLike

from cython_ext.containers.arrays import Floats

# From here on every float64 is an integer, so being one does not identify a count.
MAX_FLOAT_COUNT = 2.0**53
# A computed count such as 0.07 * 100 misses its integer by rounding error. Both tolerances must hold, so that
# neither tiny nor huge relative weights are taken for counts.
RELATIVE_TOLERANCE = 1e-13
ABSOLUTE_TOLERANCE = 1e-9


def normalize_weights(sample_weight: ArrayLike | None, row_count: int) -> Floats | None:
    """Validate a user's weights, and return them on the scale of row counts.

    Integer weights are counts. Any others are relative, and are scaled to sum to their effective sample size,
    (Σw)² / Σw² (Kish 1965). Only public entry points call this: EM's responsibilities are not renormalised.

    Parameters
    ----------
    sample_weight : array-like of shape (row_count,) or None
        Non-negative finite numbers, not all 0.
    row_count : int
        The number of rows of the table.

    Returns
    -------
    ndarray or None
        None if every row has weight 1.
    """
    if sample_weight is None:
        return None
    weights = _validate_weights(sample_weight, row_count)
    counts = np.rint(weights)
    tolerance = np.minimum(RELATIVE_TOLERANCE * weights, ABSOLUTE_TOLERANCE)
    is_integer_dtype = np.asarray(sample_weight).dtype.kind in "iu"
    if is_integer_dtype or (counts.max() < MAX_FLOAT_COUNT and (np.abs(weights - counts) <= tolerance).all()):
        weights = counts
    else:
        weights = weights / weights.max()  # so that the squares neither overflow nor all underflow
        weights *= weights.sum() / np.square(weights).sum()
    return None if (weights == 1).all() else weights


def _validate_weights(sample_weight: ArrayLike, row_count: int) -> Floats:
    try:
        weights = np.asarray(sample_weight, float)
    except TypeError, ValueError, OverflowError:
        raise ValueError("sample_weight must hold numbers") from None
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight must have a number for each of {row_count} rows, not {weights.shape}")
    if not (weights.min() >= 0 and weights.max() < np.inf):
        raise ValueError("sample_weight must be finite and not negative")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row")
    return weights
