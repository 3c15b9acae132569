"""Rejects integer terms whose sum a 64-bit float would round."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from optimize.core.values import MAX_EXACT_INTEGER


def _get_integer_magnitude(term: Any, exclusive: bool) -> float:
    if isinstance(term, Integral):
        return abs(int(term))
    if isinstance(term, list | tuple):  # NumPy would convert the integers beside an infinity to floats
        return max((_get_integer_magnitude(cell, exclusive) for cell in term), default=0)
    if not isinstance(term, np.ndarray) or term.dtype.kind not in "iuO":
        return 0
    magnitudes = abs(term.astype(float))
    finite_magnitudes = magnitudes[np.isfinite(magnitudes)]
    return float(finite_magnitudes.max(initial=0) if exclusive else finite_magnitudes.sum())


def check_integer_sum(terms: Iterable[Any], *, exclusive: bool = True) -> None:
    """Raise ValueError if the integers among the terms can add up to 2**53 or more.

    Parameters
    ----------
    terms : iterable of numbers or tables
        Floats are not counted: a user who passes them expects rounding.
    exclusive : bool
        Whether a solution has one cell of each table, and not any number of its cells.
    """
    if sum(_get_integer_magnitude(term, exclusive) for term in terms) >= MAX_EXACT_INTEGER:
        raise ValueError(
            "the integer terms can add up to 2**53 or more, which a 64-bit float would round. Subtract a constant, "
            "use math.inf to forbid a combination, or pass floats to accept the rounding."
        )
