"""The generational loop: select parents, breed offspring, replace, and restart when progress stalls."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from graphmodels.utils.checks import check_integer, check_memory
from optimize.core.arrays import Codes, Indices, Values
from optimize.core.generations import Algorithm, get_generation_weight
from optimize.core.space import Space
from optimize.operators.hill_climbing import HillClimber, HillClimbing
from optimize.operators.replacement import Population, Replacement
from optimize.operators.selection import Selection, Truncation

type LocalSearchOperator = Callable[[Codes, np.random.Generator], Any] | HillClimbing

# Without `population_size`, a run starts with this size, which is enough for easy problems, and doubles it at restarts.
INITIAL_POPULATION_SIZE = 100
# Doubling stops at these bounds on time and memory for a generation, or when it would mostly repeat solutions.
MAX_POPULATION_SIZE = 2**17
MAX_POPULATION_CELLS = 2**28
MAX_ROWS_PER_SOLUTION = 8
# An estimate of a population's memory: fitness and indices for each row, and a few copies of each code.
BYTES_PER_ROW = 40
BYTES_PER_CELL = 4
# A generation is stalled if neither the best fitness nor the mean reaches a new maximum. A restart is cheap, so it
# follows a few of those. A population of fixed size cannot restart, so it gets more before it counts as converged.
RESTART_STALL_LIMIT = 5
CONVERGENCE_STALL_LIMIT = 20
# The search has converged after this many consecutive restarts without improvement: at 16 times the last useful size.
MAX_FAILED_RESTARTS = 4


class Breeder(Protocol):
    """Creates offspring from the selected rows, for the lifetime of one population."""

    @property
    def model(self) -> Any:
        """The model from which the last offspring were sampled, or None."""

    def breed_offspring(
        self, population: Population, selected_indices: Indices, row_count: int, rng: np.random.Generator
    ) -> Codes: ...


@dataclass(frozen=True, kw_only=True)
class GenerationalAlgorithm(Algorithm):
    """The settings of the generational loop. A subclass implements `_create_breeder`.

    Parameters
    ----------
    population_size : int or None
        By default the run starts with 100, and restarts with twice as many after 5 generations without progress.
    selection : callable
        `Truncation`, `Tournament`, `Proportional`, `Boltzmann`, `BoltzmannSDS`, or any function `(fitness, rng)` that
        returns indices. Fitness is higher for better solutions.
    elitism : int
        The number of best solutions that survive into the next generation. It is ignored if `replacement` is set.
    replacement : KeepBest, ReplaceWorst, RestrictedTournament or None
        How offspring enter the population. With None they replace all of it but the elite.
    local_search : HillClimbing, callable or None
        Improves each generation before it is evaluated. `LocalSearch`, `SATLocalSearch` or any other function
        `(rows, rng)` returns the rows to evaluate instead.
    """

    population_size: int | None = None
    selection: Selection = Truncation()
    elitism: int = 1
    replacement: Replacement | None = None
    local_search: LocalSearchOperator | None = None

    def __post_init__(self) -> None:
        if self.population_size is not None:
            check_integer("population_size", self.population_size, 2)
        check_integer("elitism", self.elitism, 0, (self.population_size or MAX_POPULATION_SIZE) - 1)
        if not _is_callable_instance(self.selection):
            raise TypeError(f"selection must be an operator such as Truncation(0.15), not {self.selection!r}")
        if not isinstance(self.replacement, Replacement | None):
            raise TypeError(f"replacement must be an operator such as RestrictedTournament(), not {self.replacement!r}")
        if not (_is_callable_instance(self.local_search) or isinstance(self.local_search, HillClimbing | None)):
            raise TypeError(f"local_search must be HillClimbing() or a function (rows, rng), not {self.local_search!r}")

    def start(self, space: Space, rng: np.random.Generator) -> GenerationalSearch:
        return GenerationalSearch(self, space, rng)

    @abstractmethod
    def _create_breeder(self, space: Space, population_size: int) -> Breeder:
        """Return the breeder of a new population."""

    def _count_offspring(self, population_size: int, *, is_first_generation: bool) -> int:
        if is_first_generation:
            return population_size
        if self.replacement:
            return self.replacement.count_offspring(population_size)
        return population_size - self.elitism

    def _repair_rows(self, rows: Codes, space: Space, rng: np.random.Generator) -> Codes:
        """Enforce the algorithm's own constraints on a generation, after any local search."""
        return rows


def _is_callable_instance(value: object) -> bool:
    return callable(value) and not isinstance(value, type)


class GenerationalSearch:
    """One run of a `GenerationalAlgorithm`. It implements the `Search` protocol."""

    def __init__(self, algorithm: GenerationalAlgorithm, space: Space, rng: np.random.Generator) -> None:
        self.model: Any = None
        self._algorithm = algorithm
        self._space = space
        self._rng = rng
        self._best_fitness_before_restart = -np.inf
        self._failed_restart_count = 0
        self._reset_population(algorithm.population_size or max(INITIAL_POPULATION_SIZE, 2 * algorithm.elitism))

    def _reset_population(self, size: int) -> None:
        variable_count = len(self._space.cards)
        check_memory(size * (BYTES_PER_ROW + BYTES_PER_CELL * variable_count), f"A population of {size:,}")
        self.population_size = size
        self._breeder = self._algorithm._create_breeder(self._space, size)
        self._population = Population(np.empty((0, variable_count), self._space.dtype), np.empty(0))
        self._selected_indices: Indices | None = None  # None before the first generation
        self._max_fitness = -np.inf
        self._max_mean_fitness = -np.inf
        self._stalled_generation_count = 0.0
        local_search = self._algorithm.local_search
        self._hill_climber = HillClimber(local_search, self._space) if isinstance(local_search, HillClimbing) else None

    @property
    def settled(self) -> bool:
        has_stalled = self._stalled_generation_count >= CONVERGENCE_STALL_LIMIT
        return has_stalled or self._failed_restart_count >= MAX_FAILED_RESTARTS

    def propose(self) -> Codes | None:
        selected_indices = self._selected_indices
        row_count = self._algorithm._count_offspring(self.population_size, is_first_generation=selected_indices is None)
        if selected_indices is None:
            rows = self._space.random(row_count, self._rng)
        elif self._has_collapsed():
            return None
        else:
            rows = self._breeder.breed_offspring(self._population, selected_indices, row_count, self._rng)
            self.model = self._breeder.model
        return self._algorithm._repair_rows(self._apply_local_search(rows), self._space, self._rng)

    def _apply_local_search(self, rows: Codes) -> Codes:
        if self._hill_climber:
            return self._hill_climber.insert_neighbors(rows, self._rng)
        local_search = self._algorithm.local_search
        if not callable(local_search):
            return rows
        output = local_search(rows.astype(np.int64), self._rng)
        improved_rows = self._space.check_codes(output, "the output of local_search")
        if len(improved_rows) != len(rows):
            raise ValueError(f"local_search was given {len(rows)} rows, and returned {len(improved_rows)}")
        return improved_rows

    def observe(self, rows: Codes, fitness: Values) -> None:
        if self._hill_climber:
            self._hill_climber.observe_generation(rows, fitness)
        self._population = self._merge_offspring(Population(rows, fitness))
        self._selected_indices = self._select_parents()
        self._update_stall_count(self._selected_indices, len(rows))
        may_restart = self._algorithm.population_size is None
        if may_restart and (self._stalled_generation_count >= RESTART_STALL_LIMIT or self._has_collapsed()):
            self._restart_population()

    def _merge_offspring(self, offspring: Population) -> Population:
        replacement = self._algorithm.replacement
        if replacement and self._selected_indices is not None:
            return replacement.merge_offspring(self._population, offspring, self._rng)
        return offspring.append_survivors(self._population.select_best(self._algorithm.elitism))

    def _select_parents(self) -> Indices:
        size = self._population.size
        indices = np.asarray(self._algorithm.selection(self._population.fitness.copy(), self._rng))
        if indices.ndim != 1 or indices.dtype.kind not in "iu" or not len(indices) or indices.max() >= size:
            raise ValueError(f"selection must return one or more indices below {size}, not {indices!r}")
        return indices

    def _update_stall_count(self, selected_indices: Indices, offspring_count: int) -> None:
        fitness = self._population.fitness
        best_fitness = fitness.max()
        with np.errstate(invalid="ignore", over="ignore"):
            # Under replacement the population persists, so its own mean shows progress.
            mean_fitness = fitness.mean() if self._algorithm.replacement else fitness[selected_indices].mean()
        if best_fitness > self._max_fitness or mean_fitness > self._max_mean_fitness:
            self._stalled_generation_count = 0
        else:
            self._stalled_generation_count += get_generation_weight(offspring_count, self.population_size)
        self._max_fitness = max(self._max_fitness, best_fitness)
        self._max_mean_fitness = max(self._max_mean_fitness, mean_fitness)

    def _has_collapsed(self) -> bool:
        """Return whether the population is full and consists of copies of one solution."""
        rows, fitness = self._population
        return len(rows) == self.population_size and fitness.min() == fitness.max() and bool((rows == rows[0]).all())

    def _restart_population(self) -> None:
        if self._max_fitness > self._best_fitness_before_restart:
            self._best_fitness_before_restart = self._max_fitness
            self._failed_restart_count = 0
        else:
            self._failed_restart_count += 1
        max_size = min(
            MAX_POPULATION_SIZE,
            MAX_POPULATION_CELLS // len(self._space.cards),
            MAX_ROWS_PER_SOLUTION * self._space.size,
        )
        self._reset_population(max(self.population_size, min(2 * self.population_size, max_size)))
