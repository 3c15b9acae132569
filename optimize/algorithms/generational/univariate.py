"""Incremental algorithms, which keep one probability vector and update it in each generation."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

import graphmodels as gm
from graphmodels.utils.checks import check_integer, check_number, check_positive
from graphmodels.utils.docstrings import inherit_docstring
from optimize.algorithms.generational.base import GenerationalAlgorithm
from optimize.core.arrays import Codes, Indices, Values
from optimize.core.space import Space
from optimize.operators.replacement import Population

# With few variables, `margin` / n would keep the vector close to uniform.
MAX_UNIFORM_FRACTION = 0.25
# By default the compact GA draws one pair for this many members of its population, which bounds a step to 1 / 16.
POPULATION_PER_PAIR = 16
MAX_PAIRS = 2**24  # bounds the memory of a generation


@dataclass(frozen=True, kw_only=True)
class _IncrementalAlgorithm(GenerationalAlgorithm):
    """An algorithm that adds the result of `_compute_step` to a probability vector.

    Parameters
    ----------
    margin : float
        For n variables, `margin` / n of each variable's probability stays spread over its states, so that no state
        becomes impossible.
    """

    margin: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("margin", self.margin, 0)

    @abstractmethod
    def _compute_step(self, vector: ProbabilityVector, population: Population, selected_indices: Indices) -> Values:
        """Return the change of each probability."""

    def _create_breeder(self, space: Space, population_size: int) -> ProbabilityVector:
        return ProbabilityVector(self, space, population_size)


class ProbabilityVector:
    """The marginals of all variables, concatenated in `probabilities`. It implements the `Breeder` protocol."""

    def __init__(self, algorithm: _IncrementalAlgorithm, space: Space, population_size: int) -> None:
        self.model: gm.Independent | None = None
        self.population_size = population_size
        self.probabilities = np.repeat(1 / space.cards, space.cards)
        self._min_probabilities = self.probabilities * min(MAX_UNIFORM_FRACTION, algorithm.margin / len(space.cards))
        self._offsets = np.cumsum(space.cards) - space.cards  # of each variable's first state
        self._algorithm = algorithm
        self._space = space

    def count_states(self, rows: Codes) -> Values:
        """Return how many rows have each state, in the order of `probabilities`."""
        return np.bincount((rows + self._offsets).ravel(), minlength=len(self.probabilities)).astype(float)

    def breed_offspring(
        self, population: Population, selected_indices: Indices, row_count: int, rng: np.random.Generator
    ) -> Codes:
        cards = self._space.cards
        step = self._algorithm._compute_step(self, population, selected_indices)
        self.probabilities = np.maximum(self.probabilities + step, self._min_probabilities)
        self.probabilities /= np.repeat(np.add.reduceat(self.probabilities, self._offsets), cards)
        if np.ptp(cards):
            self.model = gm.Independent.from_marginals(np.split(self.probabilities, self._offsets[1:]))
        else:  # a matrix is faster than a list
            self.model = gm.Independent.from_marginals(self.probabilities.reshape(len(cards), -1))
        return np.asarray(self.model.sample(row_count, random_state=rng), self._space.dtype)


@inherit_docstring()
@dataclass(frozen=True, kw_only=True)
class PBIL(_IncrementalAlgorithm):
    """Population-based incremental learning (Baluja 1994).

    Parameters
    ----------
    learning_rate : float
        The fraction of the distance to the selected solutions' marginals that the probability vector moves in each
        generation, in (0, 1].
    """

    learning_rate: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("learning_rate", self.learning_rate, 1)

    def _compute_step(self, vector: ProbabilityVector, population: Population, selected_indices: Indices) -> Values:
        frequencies = vector.count_states(population.rows[selected_indices]) / len(selected_indices)
        return self.learning_rate * (frequencies - vector.probabilities)


@inherit_docstring()
@dataclass(frozen=True, kw_only=True)
class CGA(_IncrementalAlgorithm):
    """The compact genetic algorithm (Harik, Lobo and Goldberg 1999).

    Each pair of solutions moves a probability vector by 1 / `population_size` towards the better one. The population
    is only simulated, and `selection` is ignored.

    Parameters
    ----------
    pairs : int or None
        The number of pairs that are sampled between updates. The paper has 1. By default a sixteenth of the population
        size, which is far faster and moves a probability by at most a sixteenth.
    """

    pairs: int | None = None
    elitism: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pairs is not None:
            check_integer("pairs", self.pairs, 1, MAX_PAIRS)

    def _count_offspring(self, population_size: int, *, is_first_generation: bool) -> int:
        if self.replacement:
            return super()._count_offspring(population_size, is_first_generation=is_first_generation)
        return 2 * (self.pairs or max(1, population_size // POPULATION_PER_PAIR))

    def _compute_step(self, vector: ProbabilityVector, population: Population, selected_indices: Indices) -> Values:
        pair_count = population.size // 2
        first_indices = np.arange(pair_count)
        second_indices = first_indices + population.size - pair_count
        is_first_better = population.fitness[first_indices] >= population.fitness[second_indices]
        winners = population.rows[np.where(is_first_better, first_indices, second_indices)]
        losers = population.rows[np.where(is_first_better, second_indices, first_indices)]
        return (vector.count_states(winners) - vector.count_states(losers)) / vector.population_size
