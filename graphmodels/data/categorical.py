"""Rejection of columns that look like measurements or identifiers, which a categorical model would only memorise."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

MAX_DISTINCT_VALUES = 1000
# Pairs (count, fraction). A column is rejected if its distinct values exceed both the count and that fraction of its
# observed cells. The fewer the values, the more nearly unique they must be to suggest an identifier.
DISTINCT_VALUE_LIMITS = ((MAX_DISTINCT_VALUES, 0.0), (100, 0.5), (24, 0.9), (15, 0.99))
# Non-integer numbers are rarely labels, but a short scale such as 0.5, 1.0, ..., 5.0 passes.
NON_INTEGER_VALUE_LIMITS = ((24, 0.0), (7, 0.9))


class NotCategoricalError(ValueError):
    """A column has too many distinct values. The commands replace `advice` with their own options."""

    def __init__(self, variable: Hashable, finding: str, advice: str) -> None:
        super().__init__(variable, finding, advice)
        self.variable = variable
        self.finding = finding
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.finding}. {self.advice}; or list its values in `states`"


def check_categorical(variable: Hashable, values: Sequence[Any], observed_count: float) -> None:
    """Raise ValueError unless `values`, the distinct values among `observed_count` cells, are plausible states."""
    if not values:
        raise ValueError(f"column {variable!r} is empty. Drop it, or list its values in `states`")
    if any(isinstance(value, complex) for value in values):
        raise ValueError(f"Complex data not supported, and column {variable!r} holds some")
    if any(value in (np.inf, -np.inf) for value in values):
        raise ValueError(f"column {variable!r} holds an infinite number")
    has_non_integers = any(isinstance(value, float) and not value.is_integer() for value in values)
    limits = NON_INTEGER_VALUE_LIMITS if has_non_integers else DISTINCT_VALUE_LIMITS
    if any(len(values) > max(max_count, fraction * observed_count) for max_count, fraction in limits):
        count = f"{len(values):,}" if len(values) <= MAX_DISTINCT_VALUES else f"over {MAX_DISTINCT_VALUES:,}"
        advice = "Bin it, as with pandas.qcut, if it is a measurement; drop it if it is an identifier"
        raise NotCategoricalError(variable, f"column {variable!r} has {count} distinct values", advice)
