"""Replacement operators: they merge a generation's offspring into the population."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cython_ext.search.niching import replace_nearest_rows
from graphmodels.utils.checks import check_integer, check_positive, draw_seed
from optimize.core.arrays import Codes, Values
from optimize.core.generations import rank_by_fitness

# The default window of a restricted tournament is at most the population size over this (Pelikan 2005).
POPULATION_PER_WINDOW = 20
MAX_WINDOW = 2**31  # beyond the size of any population


class Population(NamedTuple):
    """Rows of codes and their fitness."""

    rows: Codes
    fitness: Values

    @property
    def size(self) -> int:
        return len(self.fitness)

    def select_best(self, count: int) -> Population:
        """Return the `count` rows of highest fitness, best first."""
        indices = rank_by_fitness(self.fitness)[:count]
        return Population(self.rows[indices], self.fitness[indices])

    def append_survivors(self, survivors: Population) -> Population:
        """Return both populations. Survivors go last, so that offspring win ties and the search can cross plateaus."""
        return Population(np.concatenate([self.rows, survivors.rows]), np.append(self.fitness, survivors.fitness))


class Replacement(ABC):
    """The interface that a generational algorithm calls. It is internal: users only construct the subclasses."""

    def count_offspring(self, population_size: int) -> int:
        """Return the number of new solutions in a generation.

        :meta private:
        """
        return population_size

    @abstractmethod
    def merge_offspring(self, population: Population, offspring: Population, rng: np.random.Generator) -> Population:
        """Return the next population, of the same size.

        :meta private:
        """


@dataclass(frozen=True)
class KeepBest(Replacement):
    """Replacement that keeps the best of the population and its offspring together."""

    def merge_offspring(self, population: Population, offspring: Population, rng: np.random.Generator) -> Population:
        return offspring.append_survivors(population).select_best(population.size)


@dataclass(frozen=True)
class ReplaceWorst(Replacement):
    """Replacement of the worst solutions by the offspring.

    Parameters
    ----------
    share : float, default=0.5
        The fraction of the population to replace in each generation, in (0, 1].
    """

    share: float = 0.5

    def __post_init__(self) -> None:
        check_positive("share", self.share, 1)

    def count_offspring(self, population_size: int) -> int:
        return max(1, round(self.share * population_size))

    def merge_offspring(self, population: Population, offspring: Population, rng: np.random.Generator) -> Population:
        return offspring.append_survivors(population.select_best(population.size - offspring.size))


@dataclass(frozen=True)
class RestrictedTournament(Replacement):
    """Restricted tournament replacement (Harik 1995), which preserves niches.

    A new solution competes only with the most similar of a random sample of the population.

    Parameters
    ----------
    window : int or None, default=None
        The size of that sample. By default the number of variables, or a twentieth of the population if that is less
        (Pelikan 2005).
    """

    window: int | None = None

    def __post_init__(self) -> None:
        if self.window is not None:
            check_integer("window", self.window, 1, MAX_WINDOW)

    def merge_offspring(self, population: Population, offspring: Population, rng: np.random.Generator) -> Population:
        variable_count = population.rows.shape[1]
        window = self.window or max(1, min(variable_count, population.size // POPULATION_PER_WINDOW))
        rows = population.rows.copy()
        fitness = population.fitness.copy()
        offspring_rows = np.ascontiguousarray(offspring.rows)
        replace_nearest_rows(rows, fitness, offspring_rows, offspring.fitness, window, draw_seed(rng))
        return Population(rows, fitness)
