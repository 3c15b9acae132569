"""EDAs for a constraint on the unitation, which is a solution's number of ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import graphmodels as gm
from optimize.algorithms.generational.base import GenerationalSearch
from optimize.algorithms.generational.markov import FDA, UMDA
from optimize.algorithms.generational.model_based import NamedEDA, inherit_eda_docstring
from optimize.core.arrays import Codes, Indices
from optimize.core.constraints import Ones, check_ones, repair_ones
from optimize.core.space import Space

# Rejection sampling gives up after this many batches. A batch has at most so many cells beyond the requested rows.
MAX_BATCHES = 24
MAX_EXTRA_BATCH_CELLS = 2**24
# A batch is larger than the expected need by this factor and this number of rows, so that it is usually the last.
BATCH_SIZE_FACTOR = 1.2
BATCH_SIZE_MARGIN = 64
# The batch is sized for at least this acceptance rate, because the next tilt will raise a lower one.
MIN_ACCEPTANCE_RATE = 0.05
# These damp Newton's method where the number of ones has almost no variance.
VARIANCE_OFFSET = 0.1
MAX_TILT_STEP = 2


@dataclass(frozen=True, kw_only=True)
class _UnitationEDA(NamedEDA):
    """An EDA that samples its model given the number of ones, and repairs at random any row that still violates it.

    Parameters
    ----------
    ones : int, (int, int) or None
        The number of ones in every solution, or its minimum and maximum. Any value but a variable's first counts as a
        one. New solutions follow the model's distribution given that number.
    """

    ones: Ones | None = None

    def start(self, space: Space, rng: np.random.Generator) -> GenerationalSearch:
        check_ones(self.ones, space.cards)
        return super().start(space, rng)

    def _repair_rows(self, rows: Codes, space: Space, rng: np.random.Generator) -> Codes:
        return repair_ones(rows, space.cards, check_ones(self.ones, space.cards), rng)

    def _sample_model(self, model: Any, row_count: int, rng: np.random.Generator) -> Any:
        return sample_given_ones(model, row_count, check_ones(self.ones, np.full(len(model.states_), 2)), rng)


def sample_given_ones(model: Any, row_count: int, bounds: tuple[int, int], rng: np.random.Generator) -> Codes:
    """Sample the model given that the number of ones is within `bounds`.

    This is rejection sampling from the model times exp(tilt × ones), with the tilt adapted after each batch. If the
    model makes the bounds too improbable, the missing rows come from the last batch and need repair.
    """
    min_ones, max_ones = bounds
    batch = model.sample(row_count, random_state=rng)
    variable_count = batch.shape[1]
    accepted_rows = batch[:0]
    tilt = 0.0
    factors = None
    for _ in range(MAX_BATCHES):
        one_counts = np.count_nonzero(batch, axis=1)
        least_favored_count = min_ones if tilt > 0 else max_ones
        is_within_bounds = (min_ones <= one_counts) & (one_counts <= max_ones)
        acceptance = is_within_bounds * np.exp(np.minimum(0, tilt * (least_favored_count - one_counts)))
        accepted_rows = np.concatenate([accepted_rows, batch[rng.random(len(batch)) < acceptance]])
        if len(accepted_rows) >= row_count or row_count == 1:  # one row has no variance to estimate a tilt from
            break
        target_count = least_favored_count if tilt else np.clip(one_counts.mean(), min_ones, max_ones)
        tilt += _compute_tilt_step(one_counts, target_count)
        factors = factors or model.to_markov_network().factors
        missing_count = row_count - len(accepted_rows)
        batch_size = min(
            BATCH_SIZE_FACTOR * missing_count / max(acceptance.mean(), MIN_ACCEPTANCE_RATE) + BATCH_SIZE_MARGIN,
            row_count + MAX_EXTRA_BATCH_CELLS / variable_count,
        )
        batch = gm.MarkovNetwork(factors + _build_tilt_factors(model, tilt)).sample(int(batch_size), random_state=rng)
    return np.concatenate([accepted_rows, np.resize(batch, (row_count, variable_count))])[:row_count]


def _compute_tilt_step(one_counts: Indices, target_count: float) -> float:
    """Return Newton's step towards a mean of `target_count`. The derivative of the mean is the variance."""
    step = (target_count - one_counts.mean()) / (one_counts.var() + VARIANCE_OFFSET)
    return float(np.clip(step, -MAX_TILT_STEP, MAX_TILT_STEP))


def _build_tilt_factors(model: Any, tilt: float) -> list[Any]:
    """Return a factor for each variable that multiplies all states but the first by exp(tilt)."""
    return [((variable,), np.exp(tilt * (np.arange(len(states)) > 0))) for variable, states in model.states_.items()]


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class CUMDA(_UnitationEDA, UMDA):
    """UMDA for solutions with a given number of ones (Santana and Ochoa 1999)."""


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class CFDA(_UnitationEDA, FDA):
    """FDA for solutions with a given number of ones (Santana, Ochoa and Soto 2001)."""
