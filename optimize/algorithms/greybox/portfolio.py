"""A portfolio of engines that share one pool of solutions, and take time slices on all threads.

Work is a modelled time in nanoseconds. It is computed from operation counts, so a seed reproduces a run.
"""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import graphmodels as gm
from cython_ext.runtime.threads import parallel_map
from graphmodels.utils.checks import check_flag, check_integer, draw_seeds
from optimize.algorithms.greybox.annealing import AnnealingEngine, ClauseAnnealingEngine
from optimize.algorithms.greybox.clause_search import ClauseLearningEngine, ClauseWeightingEngine, ProbSatEngine
from optimize.algorithms.greybox.cost import Cost
from optimize.algorithms.greybox.engine import (
    FULL_TIME_SLICE_WORK,
    WORK_PER_SECOND,
    Engine,
    Proof,
    SliceResult,
    SolutionPool,
)
from optimize.algorithms.greybox.junction_tree import JunctionTreeEngine
from optimize.algorithms.greybox.subnetworks import RecombinationEngine, SubnetworkEngine
from optimize.core.arrays import Codes, Values
from optimize.core.stopping import StoppingCriteria
from optimize.problems.terms import TermSum

DEFAULT_POPULATION_SIZE = 32  # two batches of annealing replicas
MAX_POPULATION_SIZE = 10**6
# The memory of one thread's engines, for each occurrence of a variable in a term.
BYTES_PER_OCCURRENCE = 200
# A time slice is a fraction of the work so far, so that every engine soon gets one on an easy problem. It is at least
# long enough to cover the scheduling, and a few passes over the terms.
TIME_SLICE_FRACTION = 1 / 8
MIN_TIME_SLICE_WORK = 2e5
MIN_TIME_SLICE_WORK_PER_OCCURRENCE = 80.0
# A generation ends after this much work even without a new solution, so that callbacks and limits stay responsive.
MAX_GENERATION_WORK = 1e8
# An engine's startup is assumed to run at a third of the modelled speed, so that it cannot overrun a time limit.
STARTUP_SECONDS_PER_WORK = 3e-9
# An improvement adds up to this multiple of an engine's weight to it, but at most 1. The bonus fades with its age.
IMPROVEMENT_BONUS = 3
# Without a limit on time or generations, the search ends after about six seconds, plus time for a large problem.
MAX_SEARCH_WORK = 6e9
MAX_SEARCH_WORK_PER_OCCURRENCE = 1500.0
# It ends sooner once it has done this much for each variable, and this multiple of the work that found the incumbent.
MIN_SEARCH_WORK_PER_VARIABLE = 1e7
STALL_FACTOR = 20


@dataclass(frozen=True, kw_only=True)
class PortfolioSettings:
    """Which engines a portfolio has.

    Parameters
    ----------
    exact : bool
        Whether to try to prove the optimum, by a junction tree and by clause learning.
    recombination : bool
        Whether to recombine local optima optimally, block by block.
    subnetworks : bool
        Whether to re-optimise parts of the best solution that have low treewidth.
    model : graphmodels.DensityEstimator or None
        If given, it is fitted to the best local optima, and local search starts from its samples, as in an EDA.
    population_size : int or None
        The number of local optima that are kept for recombination and for `model`. By default 32.
    """

    exact: bool = True
    recombination: bool = True
    subnetworks: bool = True
    model: Any = None
    population_size: int | None = None

    def __post_init__(self) -> None:
        for name in ("exact", "recombination", "subnetworks"):
            check_flag(name, getattr(self, name))
        if self.population_size is not None:
            check_integer("population_size", self.population_size, 2, MAX_POPULATION_SIZE)
        if self.model is not None and not isinstance(self.model, gm.DensityEstimator):
            raise TypeError(f"model must be an estimator such as ChowLiuTree(), not {self.model!r}")


def _select_engine_classes(settings: PortfolioSettings, cost: Cost) -> list[type[Engine]]:
    """Return the engines that apply. The first is a local search that can always run."""
    classes: list[type[Engine]] = [AnnealingEngine]
    if cost.is_formula and not cost.is_quadratic:
        classes = [ClauseWeightingEngine, ClauseAnnealingEngine]
        if not cost.hard_clause_count:
            classes.append(ProbSatEngine)
    if settings.exact and cost.is_formula:
        classes.append(ClauseLearningEngine)
    if settings.exact:
        classes.append(JunctionTreeEngine)
    if settings.recombination:
        classes.append(RecombinationEngine)
    if settings.subnetworks:
        classes.append(SubnetworkEngine)
    return classes


class EngineGroup:
    """The instances of one engine class, which run in parallel during a time slice.

    Attributes
    ----------
    virtual_time : float
        The group's work divided by its weight. As in fair queueing, the group with the lowest runs next.
    slice_seconds : float
        The measured duration of its last time slice, or an estimate before the first.
    last_improvement_work : float
        The pool's `elapsed_work` when this group last improved the incumbent.
    """

    def __init__(self, engine_class: type[Engine], pool: SolutionPool, rngs: list[np.random.Generator]) -> None:
        self.engines = [engine_class(pool, rng) for rng in (rngs if engine_class.is_parallel else rngs[:1])]
        self._weight = engine_class.weight
        startup_work = engine_class.estimate_startup_work(pool.cost)
        self.virtual_time = startup_work / self._weight
        self.slice_seconds = STARTUP_SECONDS_PER_WORK * startup_work
        self.last_improvement_work = 0.0

    def charge_work(self, work: float, elapsed_work: float) -> None:
        """Advance the virtual time, more slowly if the group's last improvement is recent."""
        bonus = min(1, IMPROVEMENT_BONUS * self._weight) * self.last_improvement_work / elapsed_work
        self.virtual_time += work / (self._weight + bonus)


class Portfolio:
    """One run of the solver. It implements the `Search` protocol: a generation is the result of a time slice.

    Attributes
    ----------
    fitness_bound : float
        No solution has a higher fitness.
    """

    settled = False  # `propose` returns None instead

    def __init__(
        self,
        settings: PortfolioSettings,
        terms: TermSum,
        stopping: StoppingCriteria,
        rng: np.random.Generator,
        thread_count: int,
    ) -> None:
        self._settings = settings
        self._terms = terms
        self._stopping = stopping
        self._rng = rng
        self.cost = Cost(terms, stopping.sign)
        self.fitness_bound = self.cost.fitness_bound
        self.population_size = settings.population_size or DEFAULT_POPULATION_SIZE
        self.pool = SolutionPool(self.cost, self.population_size)
        max_thread_count = int(gm.get_config()["memory_limit"]) // (BYTES_PER_OCCURRENCE * self.cost.size)
        seeds = draw_seeds(rng, max(1, min(thread_count, max_thread_count)))
        rngs = [np.random.default_rng(seed) for seed in seeds.tolist()]
        self._groups = [EngineGroup(cls, self.pool, rngs) for cls in _select_engine_classes(settings, self.cost)]
        self._last_group = self._groups[0]
        self._last_improvement_work = 0.0
        self._has_proposed = False
        self._elite: list[tuple[float, Codes]] = []  # the fitness and row of each candidate for the model's data
        # The current generation.
        self._engine_rows: list[tuple[Engine, Codes]] = []
        self._proofs: set[Proof] = set()
        self._unobserved_rows: Codes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the incumbent and the bound. The engines' kernels restart."""
        thread_count = len(self._groups[0].engines)
        state = (self.pool.best_row, self.pool.best_fitness, self.pool.is_feasible, self.fitness_bound)
        return Portfolio, (self._settings, self._terms, self._stopping, self._rng, thread_count), state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.pool.best_row, self.pool.best_fitness, self.pool.is_feasible, self.fitness_bound = state

    @property
    def model(self) -> Any:
        return self.pool.model

    def propose(self) -> Codes | None:
        if self._unobserved_rows is not None:  # their results were lost
            self.observe(self._unobserved_rows, np.full(1, -np.inf))
        self._engine_rows = []
        is_unlimited = not (self._stopping.time_limit or self._stopping.max_generations)
        if is_unlimited and self._has_converged():
            self._run_final_junction_tree()
            if not self._has_results():
                return None
        generation_end = self.pool.elapsed_work + MAX_GENERATION_WORK
        while not self._has_results() and self.pool.elapsed_work < generation_end:
            if self._has_proposed and self._stopping.is_out_of_time():
                break
            self._run_time_slice()
        self._has_proposed = True
        self._unobserved_rows = self._expand_rows([row for _, row in self._engine_rows] or [self.pool.best_row])
        return self._unobserved_rows

    def _has_results(self) -> bool:
        return bool(self._engine_rows or self._proofs)

    def _has_converged(self) -> bool:
        work_limit = MAX_SEARCH_WORK + MAX_SEARCH_WORK_PER_OCCURRENCE * self.cost.size
        if self.pool.is_feasible:
            min_work = MIN_SEARCH_WORK_PER_VARIABLE * self.cost.variable_count
            work_limit = min(work_limit, max(min_work, STALL_FACTOR * self._last_improvement_work))
        return self.pool.elapsed_work >= work_limit

    def _expand_rows(self, cost_rows: list[Codes]) -> Codes:
        """Return rows over all variables of the problem, with code 0 for those that occur in no term."""
        cards = self._terms.layout.cards
        rows = np.zeros((len(cost_rows), len(cards)), np.uint8 if cards.max() <= 256 else np.uint16)
        rows[:, self.cost.active_variables] = cost_rows
        return rows

    def _run_final_junction_tree(self) -> None:
        for group in self._groups:
            engine = group.engines[0]
            if isinstance(engine, JunctionTreeEngine) and engine.has_attempts_left:
                self._store_results([engine], [engine.run_final_attempt()])

    def _run_time_slice(self) -> None:
        pool = self.pool
        stopwatch = self._stopping.stopwatch
        start_seconds = stopwatch.elapsed_seconds
        remaining_seconds = (self._stopping.time_limit or math.inf) - start_seconds
        group, engines = self._prepare_next_group(remaining_seconds)
        work = self._compute_slice_work(remaining_seconds)
        results = parallel_map(lambda engine: engine.run_slice(work, remaining_seconds), engines, work * len(engines))
        spent_work = max(result.work for result in results)
        pool.elapsed_work += spent_work
        for other_group in self._groups:  # limits the priority that an idle group accumulates
            other_group.virtual_time = max(other_group.virtual_time, group.virtual_time - pool.elapsed_work)
        group.charge_work(spent_work, pool.elapsed_work)
        group.slice_seconds = stopwatch.elapsed_seconds - start_seconds
        self._last_group = group
        self._store_results(engines, results)

    def _prepare_next_group(self, remaining_seconds: float) -> tuple[EngineGroup, list[Engine]]:
        """Return the group of lowest virtual time that can run, and those of its engines that have something to do."""
        has_incumbent = self.pool.best_fitness > -math.inf
        for group in sorted(self._groups, key=lambda group: group.virtual_time):
            may_run = group is self._groups[0] or (has_incumbent and group.slice_seconds <= remaining_seconds)
            if may_run and (engines := [engine for engine in group.engines if engine.prepare_slice()]):
                return group, engines
        raise AssertionError("the first group can always run")

    def _compute_slice_work(self, remaining_seconds: float) -> float:
        work = min(FULL_TIME_SLICE_WORK, TIME_SLICE_FRACTION * self.pool.elapsed_work)
        work = max(work, MIN_TIME_SLICE_WORK_PER_OCCURRENCE * self.cost.size)
        work = min(work, WORK_PER_SECOND * remaining_seconds)
        return max(work, MIN_TIME_SLICE_WORK)

    def _store_results(self, engines: list[Engine], results: list[SliceResult]) -> None:
        self._engine_rows = [
            (engine, row) for engine, result in zip(engines, results, strict=True) for row in result.rows
        ]
        self._proofs = {result.proof for result in results if result.proof}

    def observe(self, rows: Codes, fitness: Values) -> None:
        self._unobserved_rows = None
        if np.isinf(fitness).any():  # a proof must not depend on a result that was lost
            fitness = self._terms.compute_penalized_fitness(rows, self._stopping.sign)
        for index in np.argsort(fitness[: len(self._engine_rows)]).tolist():  # the best is the newest in each queue
            engine, cost_row = self._engine_rows[index]
            exact_fitness = self._update_incumbent(cost_row, rows[index], float(fitness[index]))
            if engine.output_queue is not None:
                engine.output_queue.append(cost_row)
            if self._settings.model is not None:
                self._elite.append((exact_fitness, cost_row))
        if len(self._elite) >= 2 * self.population_size:
            self._fit_model()
        self._apply_proofs()

    def add_unsolicited_row(self, row: Codes) -> None:
        """Make a solution from outside the portfolio the incumbent, unless it is worse."""
        fitness = float(self._terms.compute_penalized_fitness(row[None], self._stopping.sign)[0])
        self._update_incumbent(row[self.cost.active_variables], row, fitness)

    def _update_incumbent(self, cost_row: Codes, row: Codes, fitness: float) -> float:
        """Accept the solution unless it is worse than the incumbent, and return its fitness without rounding."""
        pool = self.pool
        is_feasible = self._terms.is_feasible_fitness(fitness)
        if is_feasible and self._terms.exceeds_float_precision:
            fitness = self._stopping.sign * self._terms.compute_exact_value(row)
        if fitness > pool.best_fitness:
            self._last_improvement_work = pool.elapsed_work
            self._last_group.last_improvement_work = pool.elapsed_work
        if fitness >= pool.best_fitness:
            pool.best_row = cost_row
            pool.best_fitness = fitness
            pool.is_feasible = is_feasible
        return fitness

    def _fit_model(self) -> None:
        self._elite = sorted(self._elite, key=lambda entry: -entry[0])[: self.population_size]
        states = [range(cardinality) for cardinality in self.cost.cards.tolist()]
        seed = int(self._rng.integers(2**32))
        model = copy.deepcopy(self._settings.model).set_params(states=states, random_state=seed)
        self.pool.model = model.fit(np.array([row for _, row in self._elite]))

    def _apply_proofs(self) -> None:
        if Proof.UNSATISFIABLE in self._proofs and not self.cost.has_rounded_weights:
            self.fitness_bound = self.cost.fitness_bound - self.cost.weights.min() / self._terms.scale
        if self._proofs & {Proof.OPTIMAL, Proof.INFEASIBLE}:
            self.fitness_bound = self.pool.best_fitness if self.pool.is_feasible else -math.inf
        self._proofs = set()
