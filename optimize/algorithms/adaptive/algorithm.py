"""The default algorithm for a black box, which runs its components as tasks on one archive."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from graphmodels.utils.checks import check_flag, draw_seed
from optimize.algorithms.adaptive.dispatcher import Dispatcher, TaskQueue
from optimize.algorithms.adaptive.enumeration import enumerate_unevaluated
from optimize.algorithms.adaptive.local_search import climb_hill, perturb_point
from optimize.algorithms.adaptive.network_learner import NetworkLearner
from optimize.algorithms.adaptive.polynomial import MAX_FITNESS_CHANGE
from optimize.algorithms.adaptive.pyramid import Pyramid
from optimize.algorithms.adaptive.regression import fit_regression_network
from optimize.algorithms.adaptive.scheduler import Scheduler
from optimize.algorithms.adaptive.surrogate import Surrogate
from optimize.algorithms.adaptive.tasks import SearchPoint, SearchTask, TaskContext
from optimize.core.candidate_source import BaseAlgorithm, CandidateSource, LazyModel
from optimize.core.generations import Search
from optimize.core.search_context import SearchContext

EVALUATIONS_PER_GENERATION = 100
# Above this, one step of the surrogate costs more than it can gain.
MAX_SURROGATE_VARIABLES = 5000
# Passes of the first hill climb in batches. Parallel moves are mostly wasted, and the other components are waiting.
MAX_PARALLEL_CLIMB_PASSES = 3
# The other components get income once the first hill climb has ended, or has taken this many evaluations per variable.
MAX_FIRST_CLIMB_EVALUATIONS_PER_VARIABLE = 20
PERTURBATIONS_PER_TASK = 50
# Covers the triples that the search for an output transform evaluates.
TRANSFORM_SEARCH_BUDGET = 30
# Charged to the learner for each task, so that tasks that the archive answers cannot loop for ever.
LEARNER_TASK_COST = 0.05
# Random tests that a solved model passes before its tolerance is questioned.
REFINEMENT_SUCCESSES = 8
# Above this `Dispatcher.repeat_score`, the searches are considered to find nothing new.
MAX_REPEAT_SCORE = 5000
REPEAT_SCORE_PER_ITEM = 10  # added for each variable, and the limit for each solution of a tiny space


@dataclass(frozen=True, kw_only=True)
class Adaptive(BaseAlgorithm):
    """The default algorithm for a black box. It has nothing to tune.

    It learns the objective's Markov network and solves it, and uses ranks where no sparse sum fits. The parameters turn
    its components off, to measure what each contributes.

    Parameters
    ----------
    network : bool, default=True
        Learn the Markov network exactly, by guessing terms and bisecting wrong predictions.
    warps : bool, default=True
        Search for a monotone transform of the values under which the objective is a sum.
    mixing : bool, default=True
        Recombine local optima in a pyramid of populations (Goldman and Punch 2014).
    plateaus : bool, default=True
        Cross plateaus by changing many variables at once.
    kicks : bool, default=True
        Perturb a few variables of the best solution.
    surrogate : bool, default=True
        Use Bayesian optimisation near the best solutions.
    """

    network: bool = True
    warps: bool = True
    mixing: bool = True
    plateaus: bool = True
    kicks: bool = True
    surrogate: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            check_flag(field.name, getattr(self, field.name))

    def create_source(self, context: SearchContext) -> CandidateSource:
        return AdaptiveSource(self, context)


class AdaptiveSource(CandidateSource):
    """Takes each solution from the first component with a budget: surrogate, learner, perturbations, pyramid."""

    is_picklable = False  # tasks are generators

    def __init__(self, settings: Adaptive, context: SearchContext) -> None:
        space = context.space
        self._settings = settings
        self._context = context
        self._tasks = TaskContext(space, np.random.default_rng(draw_seed(context.rng)), settings.plateaus)
        self._dispatcher = Dispatcher(context)
        self._scheduler = Scheduler(space.cards, noisy=context.noisy, uses_perturbations=settings.kicks)
        self._free_count = self._scheduler.free_variable_count
        self._pyramid = Pyramid(self._tasks, settings.mixing)
        self._pyramid_queue = TaskQueue()
        self._pyramid_seeds: deque[SearchPoint] = deque(maxlen=1)  # the best solution of the other components
        self._has_started_climb = False
        self._learner: NetworkLearner | None = None
        self._coarse_learner: NetworkLearner | None = None
        self._learner_queue = TaskQueue(repairs_rows=False)
        self._may_search_transform = settings.warps
        self._surrogate: Surrogate | None = None
        self._population: Search | None = None
        if settings.surrogate and 0 < self._free_count <= MAX_SURROGATE_VARIABLES:
            self._surrogate = Surrogate(self._tasks, context)
        if self._surrogate and context.noisy:  # use MN-FDA: hill climbing stalls on an overestimated value
            from optimize.algorithms.generational.markov import MNFDA

            self._population = MNFDA().start(space, self._tasks.rng)
        self._max_repeat_score = min(
            MAX_REPEAT_SCORE + REPEAT_SCORE_PER_ITEM * self._free_count, REPEAT_SCORE_PER_ITEM * space.size
        )
        self._unevaluated_ids = enumerate_unevaluated(context, self._tasks, self._dispatcher)
        self._generation_start = 0

    def get_model(self) -> LazyModel:
        if self._coarse_learner and not (self._learner and self._learner.is_proven):
            return self._coarse_learner.model.take_snapshot()
        if self._learner and self._learner.modeled_variables:
            return self._learner.model.take_snapshot()
        context = self._context
        return LazyModel(
            fit_regression_network,
            context.archive,
            context.evaluation_count,
            context.space.cards,
            context.stopping.sign,
        )

    def recommend_solutions(self) -> list[int]:
        return self._surrogate.recommend_solutions() if self._surrogate else []

    def _get_incumbent(self) -> SearchPoint:
        incumbent_id = self._context.incumbent_id
        assert incumbent_id is not None
        return SearchPoint(self._context.archive.get_codes([incumbent_id])[0], self._context.get_fitness(incumbent_id))

    def issue_solutions(self, max_count: int) -> list[int]:
        self._tasks.parallelism = self._dispatcher.begin_batch(max_count)
        issued_ids: list[int] = []
        while len(issued_ids) < min(max_count, self._context.unvisited_count):
            if self._dispatcher.repeat_score <= self._max_repeat_score and self._free_count:
                solution_id = self._issue_from_components()
            elif (solution_id := next(self._unevaluated_ids, None)) is None:
                break
            if solution_id is not None:
                issued_ids.append(solution_id)
        return issued_ids

    def _issue_from_components(self) -> int | None:
        scheduler = self._scheduler
        solution_id = None
        if self._surrogate and scheduler.surrogate_queue.budget > 0:
            solution_id = self._dispatcher.issue_within_budget(scheduler.surrogate_queue, self._surrogate.propose_rows)
        if solution_id is None and self._learner:
            solution_id = self._issue_from_learner(self._learner)
        if solution_id is None and scheduler.perturbation_queue.budget > 0:
            solution_id = self._dispatcher.issue_within_budget(scheduler.perturbation_queue, self._create_perturbation)
        if solution_id is not None:
            return solution_id
        return self._issue_from_population(self._population) if self._population else self._issue_from_pyramid()

    def _create_perturbation(self) -> SearchTask[None] | None:
        if self._scheduler.perturbation_queue.task_count or self._context.incumbent_id is None:
            return None
        return perturb_point(self._get_incumbent(), self._tasks, PERTURBATIONS_PER_TASK)

    def _issue_from_population(self, population: Search) -> int | None:
        if not self._pyramid_queue.task_count:
            self._dispatcher.start_task(_run_generation(population), self._pyramid_queue)
        solution_id = self._dispatcher.issue_from_queue(self._pyramid_queue)
        self._scheduler.add_population_income(has_issued=solution_id is not None)
        return solution_id

    def _issue_from_pyramid(self) -> int | None:
        solution_id = self._dispatcher.issue_from_queue(self._pyramid_queue)
        known_count = self._context.known_count
        if solution_id is None:
            self._dispatcher.start_task(self._create_pyramid_task(), self._pyramid_queue)
        elif self._pyramid.member_count or known_count > MAX_FIRST_CLIMB_EVALUATIONS_PER_VARIABLE * self._free_count:
            self._scheduler.add_pyramid_income(known_count)
            if self._learner:
                self._learner.run_evaluation_count += 1
                self._learner.budget.add_income()
        return solution_id

    def _create_pyramid_task(self) -> SearchTask[None]:
        if not self._has_started_climb:
            self._has_started_climb = True
            return self._run_first_climb()
        row = self._pyramid_seeds.pop().row if self._pyramid_seeds else self._tasks.draw_random_row()
        return self._pyramid.search_from(row)

    def _run_first_climb(self) -> SearchTask[None]:
        """Climb from the incumbent to a local optimum, which becomes the base of the network learner."""
        row = self._tasks.draw_random_row() if self._context.incumbent_id is None else self._get_incumbent().row
        point = yield from SearchPoint.evaluate_row(row)
        parallelism = self._tasks.parallelism
        yield from climb_hill(
            point, self._tasks, parallelism, MAX_PARALLEL_CLIMB_PASSES if parallelism > 1 else math.inf
        )
        self._pyramid.add_point(point, 0)
        if self._settings.network and abs(point.fitness) < MAX_FITNESS_CHANGE and not self._context.noisy:
            self._start_learner(point)

    def _start_learner(
        self, base: SearchPoint, transform: Callable[[float], float] = float, strict: bool = False
    ) -> None:
        learner = NetworkLearner(self._tasks, base, self._pyramid_seeds.append, transform, strict=strict)
        self._learner = learner if learner.literal_count else None
        self._learner_queue = TaskQueue(repairs_rows=False)

    def _search_transform(self, learner: NetworkLearner) -> SearchTask[None]:
        if transform := (yield from learner.search_transform()):
            self._start_learner(learner.base, transform)

    def _issue_from_learner(self, learner: NetworkLearner) -> int | None:
        budget = learner.budget
        has_ignored_errors = learner.model.tolerance.ignored_count > 0
        if self._may_search_transform and learner.main_effects and (budget.remaining <= 0 or has_ignored_errors):
            self._may_search_transform = False
            budget.add_budget(TRANSFORM_SEARCH_BUDGET)
            self._dispatcher.start_task(self._search_transform(learner), self._learner_queue)
        if has_ignored_errors and learner.is_proven and learner.consecutive_successes >= REFINEMENT_SUCCESSES:
            # The errors that were taken for the objective's rounding may be small terms.
            self._coarse_learner = learner
            self._start_learner(self._get_incumbent(), learner.model.transform, strict=True)
        while budget.remaining > 0 and learner is self._learner:
            if (solution_id := self._dispatcher.issue_from_queue(self._learner_queue)) is not None:
                budget.remaining -= 1
                learner.run_evaluation_count += 1
                return solution_id
            if (task := learner.create_task(self._learner_queue.task_count)) is None:
                break
            self._dispatcher.start_task(task, self._learner_queue)
            budget.remaining -= LEARNER_TASK_COST
        return None

    def receive_evaluations(self, solution_ids: list[int]) -> None:
        incumbent_id = self._context.incumbent_id
        if incumbent_id in solution_ids and not self._context.noisy:
            finder = self._dispatcher.find_queue(incumbent_id)
            self._scheduler.record_improvement(finder, is_pyramid_mixing=self._pyramid.member_count > 1)
            if self._has_started_climb and finder is not self._pyramid_queue and finder is not self._learner_queue:
                self._pyramid_seeds.append(self._get_incumbent())
        self._dispatcher.deliver_evaluations(solution_ids)
        self.update_progress()

    def update_progress(self) -> None:
        context = self._context
        count = context.evaluation_count - self._generation_start
        if count < EVALUATIONS_PER_GENERATION and not (count and context.stop_reason and not context.pending_count):
            return
        values = np.array(context.archive.evaluation_values[self._generation_start :])
        self._generation_start = context.evaluation_count
        if context.archive.is_full:
            context.request_stop("memory_limit")
        has_converged = not context.stopping.has_budget and self._has_converged()
        context.end_generation(values, self._pyramid.member_count, "converged" if has_converged else None)

    def _has_converged(self) -> bool:
        context = self._context
        learner = self._learner
        is_model_solved = (
            learner is not None
            and not context.constraints
            and learner.is_proven
            and learner.model.tolerance.is_negligible
            and len(learner.modeled_variables) == self._free_count
            and learner.consecutive_successes > self._scheduler.move_count
            and learner.best_point.fitness >= context.incumbent_fitness
        )
        last_improvement = 0 if context.noisy else context.last_improvement  # noise makes improvements meaningless
        return self._scheduler.has_converged(
            context.evaluation_count, last_improvement, is_model_solved=is_model_solved
        )


def _run_generation(search: Search) -> SearchTask[None]:
    if (rows := search.propose()) is not None:
        fitnesses = yield list(rows)
        search.observe(rows, np.nan_to_num(fitnesses, nan=-np.inf, posinf=np.inf, neginf=-np.inf))
