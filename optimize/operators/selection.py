"""Selection operators (thesis, section 1.2.1): they map a population's fitness to the indices of the selected rows.

Fitness is higher for better solutions, whatever the direction, and -inf for a failed evaluation.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from graphmodels.utils.checks import check_integer, check_positive
from optimize.core.arrays import Indices, Values
from optimize.core.generations import rank_by_fitness

type Selection = Callable[[Values, np.random.Generator], Indices]

# Far above the point where only the best solution is selected, and far below an overflow of the exponent.
MAX_INTENSITY = 1e6


@dataclass(frozen=True)
class Truncation:
    """Truncation selection: the best solutions of the population, each once.

    Parameters
    ----------
    ratio : float, default=0.15
        The fraction of the population to select, in (0, 1].

    Examples
    --------
    >>> import numpy as np
    >>> import optimize
    >>> optimize.Truncation(0.5)(np.array([1.0, 4.0, 2.0, 3.0]), np.random.default_rng(0))
    array([1, 3])
    """

    ratio: float = 0.15

    def __post_init__(self) -> None:
        check_positive("ratio", self.ratio, 1)

    def __call__(self, fitness: Values, rng: np.random.Generator) -> Indices:
        return rank_by_fitness(fitness)[: max(1, round(self.ratio * len(fitness)))]


@dataclass(frozen=True)
class Tournament:
    """Tournament selection: the winners of as many tournaments as there are solutions.

    Parameters
    ----------
    size : int, default=4
        The number of solutions in a tournament, drawn with replacement.
    """

    size: int = 4

    def __post_init__(self) -> None:
        check_integer("size", self.size, 1)

    def __call__(self, fitness: Values, rng: np.random.Generator) -> Indices:
        # The winner's rank is the minimum of `size` uniform variates, which is sampled by inverting its distribution.
        winner_ranks = (1 - (1 - rng.random(len(fitness))) ** (1 / self.size)) * len(fitness)
        permutation = rng.permutation(len(fitness))  # breaks ties at random
        ranking = permutation[rank_by_fitness(fitness[permutation])]
        return ranking[winner_ranks.astype(np.intp)]


@dataclass(frozen=True)
class Proportional:
    """Selection in proportion to fitness (thesis, equation 1.1).

    If any fitness is negative, as when a positive cost is minimised, fitness is measured from the lowest.
    """

    def _compute_weights(self, fitness: Values) -> Values:
        return fitness / 2 - min(0, fitness.min()) / 2  # halved, so that the difference cannot overflow

    def __call__(self, fitness: Values, rng: np.random.Generator) -> Indices:
        return _sample_by_weight(fitness, self._compute_weights, rng)


@dataclass(frozen=True)
class Boltzmann:
    """Selection in proportion to exp(fitness / temperature) (thesis, equation 1.2).

    Parameters
    ----------
    temperature : float, default=1.0
        In the units of the objective. A lower temperature selects more strongly.
    """

    temperature: float = 1.0

    def __post_init__(self) -> None:
        check_positive("temperature", self.temperature)

    def _compute_weights(self, fitness: Values) -> Values:
        with np.errstate(over="ignore"):
            return np.exp((fitness - fitness.max()) / self.temperature)

    def __call__(self, fitness: Values, rng: np.random.Generator) -> Indices:
        return _sample_by_weight(fitness, self._compute_weights, rng)


@dataclass(frozen=True)
class BoltzmannSDS:
    """Boltzmann selection with the standard deviation schedule (Mahnig and Mühlenbein 2001).

    It does not depend on the scale of the objective.

    Parameters
    ----------
    intensity : float, default=1.5
        In each generation the inverse temperature rises by this, divided by the standard deviation of the fitness.
    """

    intensity: float = 1.5

    def __post_init__(self) -> None:
        check_positive("intensity", self.intensity, MAX_INTENSITY)

    def _compute_weights(self, fitness: Values) -> Values:
        scaled = fitness / (np.abs(fitness).max() or 1)  # so that the variance cannot overflow
        return np.exp(self.intensity * (scaled - scaled.max()) / (scaled.std() or 1))

    def __call__(self, fitness: Values, rng: np.random.Generator) -> Indices:
        return _sample_by_weight(fitness, self._compute_weights, rng)


def compute_selection_intensity(fitness: Values, selected_indices: Indices) -> float:
    """Return how many standard deviations the selected rows would lie above the mean, if fitness were normal."""
    from scipy.special import ndtri

    ranks = np.argsort(rank_by_fitness(fitness))
    quantiles = (ranks[selected_indices] + 0.5) / len(fitness)
    return max(0.0, float(-ndtri(quantiles).mean()))


def _sample_by_weight(
    fitness: Values, compute_weights: Callable[[Values], Values], rng: np.random.Generator
) -> Indices:
    """Select each row its expected number of times, rounded (stochastic universal sampling, Baker 1987).

    `compute_weights` gets only finite fitness. If the best is infinite or no weight is positive, the best rows tie.
    """
    weights = np.zeros(len(fitness))
    if np.isfinite(fitness.max()):
        is_finite = np.isfinite(fitness)
        weights[is_finite] = compute_weights(fitness[is_finite])
    if not weights.any():
        weights[fitness == fitness.max()] = 1
    cumulative_weights = np.cumsum(weights / weights.max())
    pointers = (np.arange(1, len(fitness) + 1) - rng.random()) / len(fitness)
    return np.searchsorted(cumulative_weights / cumulative_weights[-1], pointers)
