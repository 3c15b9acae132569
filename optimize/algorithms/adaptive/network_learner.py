"""Learns the objective's Markov network one variable at a time, and evaluates the optimum of the model."""

import math
from collections.abc import Callable

import numpy as np

from optimize.algorithms.adaptive.interaction_search import NO_LITERALS, InteractionSearch
from optimize.algorithms.adaptive.learning_budget import MIN_VARIABLES_FOR_DENSITY, PAIRWISE_DENSITY, LearningBudget
from optimize.algorithms.adaptive.output_transforms import OutputTransform, find_output_transform
from optimize.algorithms.adaptive.polynomial import LiteralSet, Polynomial
from optimize.algorithms.adaptive.tasks import SearchPoint, SearchTask, TaskContext
from optimize.algorithms.adaptive.term_guesses import SuccessRates
from optimize.algorithms.greybox.solver import maximize_terms

# The queued variables are ranked again once the run has made this many times the evaluations that a ranking costs.
RERANKING_INTERVAL = 10
# For each triple of `find_output_transform`, the number of variables in its second change. Larger changes bend more.
TRIPLE_CHANGE_SIZES = (1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7)
# The probability that a variable differs from the base in a random test. A high one exposes terms of high order.
TEST_CHANGE_PROBABILITY = 0.6
VALIDATION_CHANGE_RANGE = (0.3, 0.9)
# The most that one validation is charged, in evaluations.
MAX_VALIDATION_COST = 10
# A partial model is solved again once it has this many times more variables, plus two.
SOLVING_GROWTH = 1.15
# The solver's work in nanoseconds: its budget per evaluation, which bounds the overhead of a cheap objective; the least
# and most for one call; the overdraft allowed for a model that has changed; and the cost of building the tables.
SOLVER_WORK_PER_EVALUATION = 2e4
MIN_SOLVER_WORK = 2e6
MAX_SOLVER_WORK = 2e9
MAX_SOLVER_OVERDRAFT = 1e8
SETUP_WORK_PER_TERM = 3e3
SETUP_WORK_PER_CELL = 100.0


class NetworkLearner:
    """Adds variables to a polynomial, cheapest to change first. The model is exact on the variables that it has.

    Parameters
    ----------
    context : TaskContext
        The space, the random generator and the parallelism.
    base : SearchPoint
        The solution about which the objective is expanded.
    on_improvement : callable
        Called with each solution that beats `best_point`.
    transform, strict
        As in `Polynomial`.

    Attributes
    ----------
    main_effects : list of float
        The change of fitness for each literal alone, with NaN for a failure. Empty before they are measured.
    modeled_variables : list of int
        The variables that have entered the model.
    run_evaluation_count : int
        The evaluations of the run that count towards the solver's budget.
    consecutive_successes : int
        The number of solutions in a row whose fitness the model has predicted.
    is_proven : bool
        Whether the model is complete and the solver has proven its optimum.
    """

    def __init__(
        self,
        context: TaskContext,
        base: SearchPoint,
        on_improvement: Callable[[SearchPoint], None],
        transform: Callable[[float], float] = float,
        *,
        strict: bool = False,
    ) -> None:
        self.base = SearchPoint(base.row, base.fitness)
        self.best_point = SearchPoint(base.row, base.fitness)
        self.model = Polynomial(context.space.cards, base.row, base.fitness, transform, strict)
        self.literal_count = len(self.model.literal_variables)
        self.main_effects: list[float] = []
        self.modeled_variables: list[int] = []
        self.budget = LearningBudget(self.model, self.modeled_variables)
        self.run_evaluation_count = 0
        self.consecutive_successes = 0
        self.is_proven = False
        self._context = context
        self._on_improvement = on_improvement
        self._rates = SuccessRates()
        self._queued_variables: list[int] | None = None  # the next one last; None before the main effects
        self._unfinished_literals: set[int] = set()
        self._last_ranking_time = 0
        self._is_solving = False
        self._solver_work = 0.0
        self._last_solver_work = MIN_SOLVER_WORK
        self._solved_version = 0
        self._solved_variable_count = 0

    @property
    def is_complete(self) -> bool:
        return self._queued_variables == [] and not self._unfinished_literals

    def create_task(self, running_task_count: int) -> SearchTask[None] | None:
        """Return the next task, or None if the running ones should finish first."""
        parallelism = self._context.parallelism
        if self._queued_variables is None:
            return None if running_task_count else self._measure_main_effects()
        if self._should_solve():
            return self._solve_model()
        if self._queued_variables:  # a search costs less once the earlier ones have finished
            has_capacity = len(self._unfinished_literals) <= parallelism // 2
            return self._add_variable(self._queued_variables.pop()) if has_capacity else None
        return self._validate_model() if self.is_complete and running_task_count <= parallelism // 4 else None

    def _measure_main_effects(self) -> SearchTask[None]:
        model = self.model
        fitnesses = yield [model.to_row(frozenset([literal])) for literal in range(self.literal_count)]
        effects = [model.transform(fitness) - model.constant for fitness in fitnesses]
        model.calibrate_scales(effects)
        self.main_effects = [effect if abs(effect) < model.max_change else math.nan for effect in effects]
        variables = [variable for variable, literals in enumerate(model.variable_literals) if literals]
        self._queued_variables = self._context.rng.permutation(variables).tolist()
        self._rank_queued_variables(dict(enumerate(self.main_effects)))

    def _rank_queued_variables(self, scores: dict[int, float]) -> None:
        """Sort the queue so that the variable with the best literal is next."""
        assert self._queued_variables is not None
        scores = {literal: score if math.isfinite(score) else -math.inf for literal, score in scores.items()}
        self._queued_variables.sort(
            key=lambda variable: max(map(scores.__getitem__, self.model.variable_literals[variable]))
        )

    def search_transform(self) -> SearchTask[OutputTransform | None]:
        """Evaluate random triples, and return a transform that makes them additive."""
        model = self.model
        effective_variables = [
            variable
            for variable, literals in enumerate(model.variable_literals)
            if literals and 0 < abs(self.main_effects[literals[0]]) < math.inf
        ]
        rows = []
        if len(effective_variables) > max(TRIPLE_CHANGE_SIZES):
            for size in TRIPLE_CHANGE_SIZES:
                variables = self._context.rng.choice(effective_variables, size + 1, replace=False)
                first, *second = model.first_literals[variables].tolist()
                rows += [model.to_row(frozenset(literals)) for literals in ([first], second, [first, *second])]
        fitnesses = yield rows
        return find_output_transform(model.constant, np.reshape(fitnesses, (-1, 3)))

    def _list_usable_literals(self, variable: int) -> list[int]:
        literals = self.model.variable_literals[variable]
        return [literal for literal in literals if math.isfinite(self.main_effects[literal])]

    def _draw_literals(self, variables: list[int], change_probability: float) -> LiteralSet:
        model = self.model
        rng = self._context.rng
        changed = np.array(variables, np.intp)[rng.random(len(variables)) < change_probability]
        if model.cards.max() <= 2:
            return frozenset(model.first_literals[changed].tolist())
        offsets = (rng.random(len(changed)) * (model.cards[changed] - 1)).astype(np.intp)
        literals = (model.first_literals[changed] + offsets).tolist()
        return frozenset(literal for literal in literals if math.isfinite(self.main_effects[literal]))

    def _create_search(self, anchor: LiteralSet, variables: list[int], unfinished: set[int]) -> InteractionSearch:
        return InteractionSearch(self.model, self._rates, self.budget.refund_term, anchor, set(variables), unfinished)

    def _add_variable(self, variable: int) -> SearchTask[None]:
        literals = self._list_usable_literals(variable)
        if not literals:
            return
        earlier_variables = list(self.modeled_variables)
        self.modeled_variables.append(variable)
        self._unfinished_literals.update(literals)
        for literal in literals:
            self.model.add_coefficient(frozenset([literal]), self.main_effects[literal])
        contexts: list[LiteralSet] = []
        for literal in literals:
            search = self._create_search(frozenset([literal]), earlier_variables, self._unfinished_literals)
            search.add_guesses(contexts, "other value")
            yield from self._find_interactions(search, earlier_variables)
            contexts = [context for context in search.errors if context and search.is_term(context)]
            self.budget.add_literal_budget()
        self._unfinished_literals.difference_update(literals)

    def _find_interactions(self, search: InteractionSearch, variables: list[int]) -> SearchTask[None]:
        """Find the terms of the search's anchor with these variables."""
        count = len(variables)
        if count < MIN_VARIABLES_FOR_DENSITY or self.model.degree_sum > PAIRWISE_DENSITY * count * (count - 1):
            pairs = [frozenset([literal]) for variable in variables for literal in self._list_usable_literals(variable)]
            self.budget.add_budget(len(pairs))
            yield from search.test_pairs(pairs)
            search.evaluation_count = 0
        yield from search.resolve_errors()
        if not variables:
            return
        # With every variable changed, every term contributes. Random tests then expose terms that cancelled there.
        yield from search.test_contexts([self._draw_literals(variables, 1)])
        for _ in range(2 * self.model.cards.max()):
            yield from search.test_contexts([self._draw_literals(variables, TEST_CHANGE_PROBABILITY)])
            if not search.mispredicted:
                return
            yield from search.resolve_errors()

    @property
    def _solver_budget(self) -> float:
        return SOLVER_WORK_PER_EVALUATION * self.run_evaluation_count - self._solver_work

    def _should_solve(self) -> bool:
        if self._is_solving:
            return False
        has_new_terms = self.model.version > self._solved_version
        if not self.is_complete:
            has_grown = len(self.modeled_variables) >= SOLVING_GROWTH * self._solved_variable_count + 2
            return has_grown and has_new_terms and self._solver_budget > self._last_solver_work
        if has_new_terms or len(self.modeled_variables) > self._solved_variable_count:
            return self._solver_budget > -MAX_SOLVER_OVERDRAFT
        return not self.is_proven and self._solver_budget > 2 * self._last_solver_work

    def _solve_model(self) -> SearchTask[None]:
        """Evaluate the model's optimum. The solver runs beyond its minimum only while it predicts no improvement."""
        model = self.model
        self._is_solving = True
        self._solved_version = model.version
        self._solved_variable_count = len(self.modeled_variables)
        terms = model.to_term_sum()
        margin = model.min_coefficient * len(self.modeled_variables)
        threshold = model.transform(self.best_point.fitness) - model.constant + margin
        max_work = min(MAX_SOLVER_WORK, max(self._solver_budget, 4 * MIN_SOLVER_WORK)) if self.is_complete else 0
        row, work, is_proven = maximize_terms(
            terms, model.base, MIN_SOLVER_WORK, max_work, threshold, self._context.rng
        )
        self._last_solver_work = work + (
            SETUP_WORK_PER_TERM * len(model.terms) + SETUP_WORK_PER_CELL * len(terms.cells)
        )
        self._solver_work += self._last_solver_work
        self.is_proven = is_proven and self.is_complete
        optimum = frozenset(literal for literal in model.to_literals(row) if frozenset([literal]) in model.terms)
        is_improvement = yield from self._evaluate_and_learn(optimum)
        if is_improvement and self._queued_variables:
            yield from self._rerank_at(optimum, self._queued_variables)
        self._is_solving = False

    def _rerank_at(self, solution: LiteralSet, variables: list[int]) -> SearchTask[None]:
        if self.run_evaluation_count - self._last_ranking_time > RERANKING_INTERVAL * len(variables):
            self._last_ranking_time = self.run_evaluation_count
            literals = [literal for variable in variables for literal in self.model.variable_literals[variable]]
            fitnesses = yield [self.model.to_row(solution | {literal}) for literal in literals]
            self._rank_queued_variables(dict(zip(literals, fitnesses, strict=True)))

    def _evaluate_and_learn(self, solution: LiteralSet) -> SearchTask[bool]:
        """Evaluate the solution and find the terms behind any error. Return whether it is the learner's best."""
        search = self._create_search(NO_LITERALS, self.modeled_variables, set())
        yield from search.test_contexts([solution])
        fitness = search.get_fitness(solution)
        is_improvement = fitness > self.best_point.fitness
        if is_improvement:
            self.best_point = SearchPoint(self.model.to_row(solution), fitness)
            self._on_improvement(self.best_point)
            self.budget.add_budget(self.literal_count)
        self.consecutive_successes = self.consecutive_successes + 1 if search.errors[solution] == 0 else 0
        if self._unfinished_literals.isdisjoint(solution):
            yield from search.resolve_errors()
        return is_improvement

    def _validate_model(self) -> SearchTask[None]:
        """Validate the model at a random point. The budget charged grows with `consecutive_successes`."""
        change_probability = self._context.rng.uniform(*VALIDATION_CHANGE_RANGE)
        yield from self._evaluate_and_learn(self._draw_literals(self.modeled_variables, change_probability))
        self.budget.remaining -= min(MAX_VALIDATION_COST, self.consecutive_successes / self.literal_count)
