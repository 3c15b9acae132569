"""Finds a monotone transform under which the objective is a sum, such as the logarithm of a product.

The effects of two changes that do not interact add up on that scale. A triple is the fitness of the base solution with
one change, with another, and with both. The candidates are the transforms of Box and Cox (1964) with any origin, and
Manly's exponential (1976). One is fitted to a triple, and must then make several others additive too.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from optimize.algorithms.adaptive.polynomial import MAX_FITNESS_CHANGE
from optimize.core.arrays import Values

POWERS = (0, 2, 0.5, -1, 3, 1 / 3, -2, -0.5)
# A transform has one free parameter. It is accepted if it removes all but this part of the non-additivity of so many
# distinct triples, which does not happen by chance.
MIN_ADDITIVE_TRIPLES = 4
RELATIVE_TOLERANCE = 1e-6
# A non-additivity below this part of the base fitness is rounding error.
MIN_RELATIVE_NON_ADDITIVITY = 1e-11
# The search for the curvature stays this far from the pole of a power, below an exponent of 30, and away from 0.
POLE_MARGIN = 1e-6
MAX_EXPONENT = 30
MIN_RELATIVE_CURVATURE = 1e-8
# An argument this close to the pole is the pole, up to the error of the fitted curvature.
POLE_TOLERANCE = 1e-7


@dataclass(frozen=True)
class OutputTransform:
    """An increasing function that is 0 at `origin` and has slope 1 there. With `power=None` it is exponential."""

    origin: float
    curvature: float
    power: float | None

    def transform_array(self, fitnesses: Values) -> Values:
        scaled = self.curvature * (fitnesses - self.origin)
        with np.errstate(all="ignore"):
            if self.power is None:
                return np.expm1(scaled) / self.curvature
            logarithms = np.log1p(np.where(abs(scaled + 1) < POLE_TOLERANCE, -1, scaled))
            return (np.expm1(self.power * logarithms) / self.power if self.power else logarithms) / self.curvature

    def __call__(self, fitness: float) -> float:
        return float(self.transform_array(np.array(fitness))) if math.isfinite(fitness) else math.nan


def _compute_non_additivity(transform: Callable[[Values], Values], triples: Values) -> Values:
    with np.errstate(invalid="ignore"):
        return np.asarray(transform(triples) @ np.array([1.0, 1.0, -1.0]), float)


def _fit_transforms(origin: float, triple: Values, power: float | None) -> Iterator[OutputTransform]:
    """Yield the convex and the concave transform of that power that make the triple additive, where they exist."""
    from scipy.optimize import brentq

    def compute_error(curvature: float) -> float:
        return float(_compute_non_additivity(OutputTransform(origin, curvature, power).transform_array, triple))

    for sign in (1, -1):
        distance_towards_pole = (-sign * (triple - origin)).max()
        if power is not None and distance_towards_pole > 0:
            max_curvature = sign * ((1 - POLE_MARGIN) / distance_towards_pole)
        else:
            max_curvature = sign * (MAX_EXPONENT / abs(triple - origin).max())
        min_curvature = max_curvature * MIN_RELATIVE_CURVATURE
        if compute_error(max_curvature) * compute_error(min_curvature) < 0:
            curvature = brentq(compute_error, min_curvature, max_curvature, xtol=1e-300, disp=False)
            yield OutputTransform(origin, curvature, power)


def find_output_transform(origin: float, triples: Values) -> OutputTransform | None:
    """Return a transform under which the triples are additive, or None. `origin` is the base solution's fitness."""
    is_finite = (abs(triples) < MAX_FITNESS_CHANGE).all(axis=1)
    triples = np.column_stack([np.sort(triples[:, :2]), triples[:, 2]])[is_finite]
    triples = triples[np.unique(np.float32(triples - origin), axis=0, return_index=True)[1]]
    raw_errors = abs(_compute_non_additivity(lambda fitnesses: fitnesses - origin, triples))
    is_informative = raw_errors > MIN_RELATIVE_NON_ADDITIVITY * abs(origin)
    triples = triples[is_informative]
    raw_errors = raw_errors[is_informative]
    for triple in triples[np.argsort(-raw_errors)[: max(0, len(triples) - MIN_ADDITIVE_TRIPLES + 1)]]:
        for power in (None, *POWERS):
            for transform in _fit_transforms(origin, triple, power):
                errors = abs(_compute_non_additivity(transform.transform_array, triples))
                if (errors < RELATIVE_TOLERANCE * raw_errors).sum() >= MIN_ADDITIVE_TRIPLES:
                    return transform
    return None
