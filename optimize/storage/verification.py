"""Tests by re-evaluation whether an objective with an unknown fingerprint has the values of a checkpoint."""

import math
import statistics
from collections.abc import Callable

import numpy as np

from optimize.core.arrays import Codes
from optimize.storage.checkpoint import FORMAT_1_OBJECTIVE_ID, Checkpoint

type Evaluator = Callable[[Codes], list[float]]

# Evaluations outside the budget. Three distant solutions cover both values of most binary variables.
MAX_REEVALUATIONS = 3
# A sum in another order differs by a few units in the last place, or near zero by a small part of the terms' size.
ULP_TOLERANCE = 16
SPREAD_TOLERANCE = 1e-12
# The probability of rejecting a file of format 1 whose noisy objective has not changed.
FALSE_REJECTION_RATE = 1e-3


def _select_distant_rows(codes: Codes, first_index: int, count: int) -> list[int]:
    """Return up to `count` distinct rows, each as far as possible in Hamming distance from those before it."""
    indices = [first_index]
    distances = np.full(len(codes), codes.shape[1])
    while len(indices) < count:
        distances = np.minimum(distances, np.count_nonzero(codes != codes[indices[-1]], axis=1))
        if not distances.any():
            break
        indices.append(int(distances.argmax()))
    return indices


def _compute_spread(values: list[float]) -> float:
    """Return the median absolute deviation of the finite values."""
    finite_values = [float(value) for value in values if math.isfinite(value)] or [0.0]
    median = statistics.median_low(finite_values)
    return statistics.median_low(abs(value - median) for value in finite_values)


def _values_agree(stored: float, current: float, spread: float) -> bool:
    if not math.isfinite(stored) or (stored.is_integer() and current.is_integer()):
        return stored == current
    return abs(stored - current) <= ULP_TOLERANCE * math.ulp(stored) + SPREAD_TOLERANCE * spread


def _is_explained_by_noise(stored: float, repeats: list[float], declared_noisy: bool) -> bool:
    """Return whether `stored` lies in the prediction interval of repeated evaluations of the same solution."""
    from scipy.special import stdtrit

    if len(set(repeats)) == 1 or not all(map(math.isfinite, repeats)):
        return declared_noisy
    quantile = stdtrit(len(repeats) - 1, 1 - FALSE_REJECTION_RATE / 2)
    half_width = quantile * statistics.stdev(repeats) * math.sqrt(1 + 1 / len(repeats))
    return bool(abs(stored - statistics.fmean(repeats)) <= half_width)


def verify_checkpoint(
    checkpoint: Checkpoint, evaluate: Evaluator, objective_name: str, sign: int, *, noisy: bool, exhaustive: bool
) -> None:
    """Raise ValueError, with the file unmodified, unless the objective reproduces stored values.

    If the values agree and a solution that had failed now has a value, the stored failures are discarded.

    Parameters
    ----------
    checkpoint : Checkpoint
        The stored evaluations.
    evaluate : callable
        Returns the current values of rows of codes, with NaN for a failure.
    objective_name : str
        All that a file of format 1 knows of its objective.
    sign : int
        1 when maximising and -1 when minimising.
    noisy : bool
        Whether the run is declared noisy.
    exhaustive : bool
        Whether to re-evaluate every solution. A `Problem` is cheap, and its results come with proofs.
    """
    is_failure = np.isnan(np.array(checkpoint.values, float))
    if is_failure.all():
        checkpoint.discard_failures()
        return
    codes = checkpoint.codes[~is_failure]
    values = [value for value in checkpoint.values if not math.isnan(value)]
    spread = _compute_spread(values)
    budget = MAX_REEVALUATIONS - int(is_failure.any())
    best_index = int(np.argmax(sign * np.array(values, float)))
    indices = range(len(values)) if exhaustive else _select_distant_rows(codes, best_index, budget)
    current_values = evaluate(codes) if exhaustive else (evaluate(codes[[index]])[0] for index in indices)
    for used_count, (index, current) in enumerate(zip(indices, current_values, strict=True), 1):
        if _values_agree(values[index], current, spread):
            continue
        # Noise can hide a change, so it excuses a difference only where the file has no fingerprint to compare.
        is_format_1 = checkpoint.objective_ids[-1] == FORMAT_1_OBJECTIVE_ID
        if is_format_1 and not exhaustive and checkpoint.last_start.get("objective") == objective_name:
            repeats = [current, *(evaluate(codes[[index]])[0] for _ in range(MAX_REEVALUATIONS - used_count))]
            if _is_explained_by_noise(values[index], repeats, noisy):
                return
        raise ValueError(
            f"{checkpoint} has the values of another objective: the solution "
            f"{checkpoint.space.decode_row(codes[index])!r:.200} had the value {values[index]} and now has {current}. "
            f"Pass a different path or, if the stored values are still valid and differ only by noise, "
            f"objective_id={checkpoint.objective_ids[-1]!r} (--objective-id)."
        )
    if is_failure.any() and not math.isnan(evaluate(checkpoint.codes[is_failure][:1])[0]):
        checkpoint.discard_failures()
