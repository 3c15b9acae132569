"""Decides whether the residual of a learnt sum is rounding error or a missing term."""

import math

import numpy as np

from optimize.core.arrays import Values

# Floating-point error of a coefficient: about a thousand units in the last place of the largest main effect, which
# bounds the intermediate sums of the objective, and a few of the total, which may hold a large constant.
RELATIVE_EFFECT_ERROR = 2e-13
TOTAL_ULP_ERROR = 2
# An objective that is printed with few digits, or computed in float32, has errors up to this part of a main effect.
MAX_RELATIVE_ROUNDING = 1e-3
# A main effect below this part of the largest one may itself be rounding error.
MIN_RELATIVE_EFFECT = 1e-5
# A tolerance below this part of a typical main effect hides no term that matters.
NEGLIGIBLE_RELATIVE_ERROR = 1e-6
# A few small residuals among many exact predictions are terms. More than so many of them are rounding error.
MAX_ISOLATED_RESIDUALS = 2
MIN_EXACT_PREDICTIONS = 8


class Tolerance:
    """The error that a prediction may have, estimated from the residuals seen so far.

    Parameters
    ----------
    constant : float
        The value at the base solution.
    strict : bool
        Whether only floating-point error is tolerated. Otherwise the objective may also round its own value.

    Attributes
    ----------
    error : float
        The tolerated error for each term of a prediction. It is 0 while all values are integers.
    ignored_count : int
        The number of residuals above floating-point error that were small enough to be the objective's rounding.
    """

    def __init__(self, constant: float, strict: bool) -> None:
        self.error = 0.0
        self.ignored_count = 0
        self._constant = constant
        self._strict = strict
        self._float_error = 0.0
        self._typical_effect = 0.0
        self._small_count = 0
        self._exact_count = 0

    @property
    def is_negligible(self) -> bool:
        """Whether no term that could change the optimum can have been taken for an error."""
        return not self.ignored_count and self.error <= NEGLIGIBLE_RELATIVE_ERROR * self._typical_effect

    def calibrate(self, effect_sizes: Values) -> None:
        """Set the scales from the absolute main effects."""
        max_effect = float(effect_sizes.max())
        max_value = abs(self._constant) + max_effect
        significant_effects = effect_sizes[effect_sizes > MIN_RELATIVE_EFFECT * max_effect]
        self._typical_effect = float(np.median(significant_effects)) if len(significant_effects) else 0.0
        self._float_error = RELATIVE_EFFECT_ERROR * max_effect + TOTAL_ULP_ERROR * math.ulp(max_value)
        if self._constant % 1 or (effect_sizes % 1).any() or math.ulp(max_value) > 1:
            self.error = self._float_error

    def is_rounding_error(self, residual_size: float, term_count: int) -> bool:
        """Classify the absolute residual of a prediction that sums `term_count` values, and update the estimate."""
        if residual_size % 1:
            self.error = max(self.error, self._float_error)
        if residual_size <= self.error * term_count:
            self._exact_count += 1
            return True
        if self._strict or residual_size >= MAX_RELATIVE_ROUNDING * self._typical_effect * math.sqrt(term_count):
            return False
        self._small_count += 1
        if self._small_count <= MAX_ISOLATED_RESIDUALS and self._exact_count >= MIN_EXACT_PREDICTIONS:
            return False
        self.ignored_count += 1
        if self._small_count > min(MIN_EXACT_PREDICTIONS, self._exact_count / MIN_EXACT_PREDICTIONS):
            self.error = 2 * residual_size / term_count
        return True
