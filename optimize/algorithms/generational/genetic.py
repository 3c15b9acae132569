"""The simple genetic algorithm, which is the baseline for EDAs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphmodels.utils.checks import check_choice, check_number
from graphmodels.utils.docstrings import inherit_docstring
from optimize.algorithms.generational.base import GenerationalAlgorithm
from optimize.core.arrays import Codes, Indices
from optimize.core.space import Space
from optimize.operators.replacement import Population
from optimize.operators.selection import Selection, Tournament

CUT_POINT_COUNTS = {"uniform": 0, "one-point": 1, "two-point": 2}


@inherit_docstring()
@dataclass(frozen=True, kw_only=True)
class SGA(GenerationalAlgorithm):
    """The simple genetic algorithm (Holland 1975; thesis, algorithm 1.1).

    Parameters
    ----------
    crossover : {"uniform", "one-point", "two-point"}
        How a child's variables are divided between its two parents.
    crossover_rate : float
        The probability that a child has two parents. Otherwise it copies one.
    mutation_rate : float or None
        The probability that a variable of a child changes. By default 1 / n for n variables.
    """

    selection: Selection = Tournament(4)
    crossover: str = "uniform"
    crossover_rate: float = 1.0
    mutation_rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("crossover", self.crossover, CUT_POINT_COUNTS)
        check_number("crossover_rate", self.crossover_rate, 0, 1)
        if self.mutation_rate is not None:
            check_number("mutation_rate", self.mutation_rate, 0, 1)

    def _create_breeder(self, space: Space, population_size: int) -> CrossoverBreeder:
        return CrossoverBreeder(self, space)


class CrossoverBreeder:
    """Breeds by crossover and mutation. It implements the `Breeder` protocol."""

    model = None

    def __init__(self, settings: SGA, space: Space) -> None:
        self._settings = settings
        self._cards = space.cards

    def breed_offspring(
        self, population: Population, selected_indices: Indices, row_count: int, rng: np.random.Generator
    ) -> Codes:
        first_parents = population.rows[np.resize(rng.permutation(selected_indices), row_count)]
        second_parents = population.rows[np.resize(rng.permutation(selected_indices), row_count)]
        offspring = np.where(self._draw_crossover_mask(row_count, rng), second_parents, first_parents)
        self._mutate_rows(offspring, rng)
        return offspring

    def _draw_crossover_mask(self, row_count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
        """Return which variables of each child come from its second parent."""
        variable_count = len(self._cards)
        if cut_point_count := CUT_POINT_COUNTS[self._settings.crossover]:
            mask = np.zeros((row_count, variable_count), bool)
            for _ in range(cut_point_count):
                mask ^= np.arange(variable_count) >= rng.integers(1, max(2, variable_count), (row_count, 1))
        else:
            mask = rng.integers(2, size=(row_count, variable_count), dtype=bool)
        return mask & (rng.random((row_count, 1)) < self._settings.crossover_rate)

    def _mutate_rows(self, rows: Codes, rng: np.random.Generator) -> None:
        """Change random cells, in place, to another code of their variable."""
        variable_count = len(self._cards)
        rate = self._settings.mutation_rate
        if rate is None:
            rate = 1 / max(2, variable_count)
        mutation_count = rng.binomial(rows.size, rate)
        cell_indices = rng.choice(rows.size, mutation_count, replace=False, shuffle=False)
        row_indices, variables = np.divmod(cell_indices, variable_count)
        cards = self._cards[variables]
        rows[row_indices, variables] = (rows[row_indices, variables] + rng.integers(1, np.maximum(2, cards))) % cards
