"""Anderson acceleration (1965) of a fixed-point iteration, on vectors of logarithms that may contain -inf."""

from collections import deque

import numpy as np

from cython_ext.containers.arrays import Floats

HISTORY_LENGTH = 7  # iterates in the least-squares problem; a longer history makes it ill-conditioned
MAX_CORRECTION = 2.0  # in nats for each entry, since the linear model holds only locally
# The ridge keeps the normal equations solvable when residuals are collinear, or all 0.
RELATIVE_RIDGE = 1e-10
MIN_RIDGE = 1e-300


def subtract_logs(minuend: Floats, subtrahend: Floats) -> Floats:
    """Return the difference, with 0 where either entry is -inf."""
    return np.subtract(minuend, subtrahend, out=np.zeros(len(minuend)), where=np.minimum(minuend, subtrahend) > -np.inf)


class AndersonAccelerator:
    """Extrapolates the iteration x -> g(x) from its recent values g(x) and residuals g(x) - x."""

    def __init__(self) -> None:
        self._last_value: Floats | None = None
        self._last_residual = np.empty(0)
        self._value_changes: deque[Floats] = deque(maxlen=HISTORY_LENGTH)
        self._residual_changes: deque[Floats] = deque(maxlen=HISTORY_LENGTH)

    def compute_correction(self, point: Floats, value: Floats) -> Floats:
        """Record `value` = g(`point`), and return the vector to add to it that minimises the predicted residual."""
        residual = subtract_logs(value, point)
        if self._last_value is not None:
            self._value_changes.append(subtract_logs(value, self._last_value))
            self._residual_changes.append(residual - self._last_residual)
        self._last_value = value.copy()
        self._last_residual = residual
        if not self._value_changes:
            return np.zeros(len(value))
        residual_changes = np.array(self._residual_changes)
        # einsum, unlike BLAS, adds in the same order at any thread count.
        gram = np.einsum("ik,jk->ij", residual_changes, residual_changes)
        ridge = (RELATIVE_RIDGE * gram.trace() + MIN_RIDGE) * np.eye(len(gram))
        weights = np.linalg.solve(gram + ridge, np.einsum("ik,k->i", residual_changes, residual))
        correction: Floats = -np.einsum("i,ik->k", weights, np.array(self._value_changes))
        return correction.clip(-MAX_CORRECTION, MAX_CORRECTION)

    def compute_rollback(self, point: Floats) -> Floats:
        """Return the vector to add to `point` to restore the last recorded value, without its correction."""
        assert self._last_value is not None
        return subtract_logs(self._last_value, point)
