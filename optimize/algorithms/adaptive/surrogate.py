"""Bayesian optimisation near the best solutions, for small budgets and for noisy objectives."""

import math
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from optimize.algorithms.adaptive.gaussian_process import GaussianProcess
from optimize.algorithms.adaptive.tasks import SearchTask, TaskContext
from optimize.core.archive import EVALUATED
from optimize.core.arrays import Codes, Indices, Values
from optimize.core.generations import rank_by_fitness
from optimize.core.search_context import SearchContext

INITIAL_RANDOM_ROWS = 8
# By `noisy`: the number of training rows, which bounds the cubic cost; the divisor that gives the part of them that is
# the most recent; and the standard deviations in the upper confidence bound.
WINDOW_SIZES = {False: 200, True: 800}
RECENT_DIVISORS = {False: 3, True: 2}
EXPLORATION_WEIGHTS = {False: 2.0, True: 4.0}
# By `noisy`: one fit chooses a row for every so many known values, up to a limit, since each then changes it little.
KNOWN_VALUES_PER_PROPOSAL = {False: 40, True: 16}
MAX_PROPOSALS_PER_FIT = {False: 16, True: 200}
# The evolutionary search that maximises the acquisition function.
ROUND_COUNT = 3
CANDIDATE_COUNT = 128
PARENT_COUNT = 6
MUTATION_STOP_PROBABILITY = 0.6

_get_thread_controller = cache(ThreadpoolController)


def standardize_fitness(fitness: Values) -> Values:
    """Return values of mean 0 and variance 1. Those far below the median are compressed logarithmically."""
    finite = fitness[np.isfinite(fitness)]
    if not len(finite):
        return np.zeros(len(fitness))
    values = fitness.clip(finite.min(), finite.max()) / 4  # so that no difference overflows
    median = np.median(values)
    with np.errstate(over="ignore"):
        values = (values - median) / (values.max() - median or median - values.min() or 1)
    compressed: Values = np.maximum(values, -1) - np.log1p((-1 - values).clip(0, 1000)) - np.isneginf(fitness)
    return (compressed - compressed.mean()) / float(compressed.std() or 1)


class Surrogate:
    """Proposes the rows with the highest upper confidence bound under a Gaussian process."""

    def __init__(self, tasks: TaskContext, context: SearchContext) -> None:
        cards = tasks.space.cards
        self._tasks = tasks
        self._context = context
        self._process = GaussianProcess(cards, context.noisy)
        self._training_ids: Indices = np.empty(0, np.intp)
        self._read_count: int | None = None  # of the evaluation log
        self._exploration_weight = EXPLORATION_WEIGHTS[context.noisy]
        self._free_variables = np.flatnonzero(cards > 1)
        self._hash_weights = tasks.rng.integers(2**63, size=len(cards))

    def _update_training_ids(self) -> None:
        """Add the new evaluations, and keep the most recent and the best."""
        context = self._context
        if self._read_count is None:
            new_ids = np.flatnonzero(context.archive.statuses == EVALUATED)
        else:
            logged_ids = np.array(context.archive.evaluation_ids[self._read_count :], np.intp)
            new_ids = np.setdiff1d(logged_ids, self._training_ids)
        self._read_count = context.evaluation_count
        solution_ids = np.concatenate([self._training_ids, new_ids])
        size = WINDOW_SIZES[context.noisy]
        if len(solution_ids) > size:
            if context.noisy and len(self._training_ids):  # the highest single values are overestimates
                scores = np.pad(self._process.fitted_values, (0, len(new_ids)))
            else:
                scores = context.get_fitnesses(solution_ids)
            scores[-size // RECENT_DIVISORS[context.noisy] :] = np.inf
            solution_ids = solution_ids[np.sort(np.argsort(scores, kind="stable")[-size:])]
        self._training_ids = solution_ids

    def _fit_process(self) -> Codes:
        """Return the training rows, best first."""
        self._update_training_ids()
        rows = self._context.archive.get_codes(self._training_ids)
        values = standardize_fitness(self._context.get_fitnesses(self._training_ids))
        self._process.fit(rows, values)
        return rows[rank_by_fitness(self._process.fitted_values if self._context.noisy else values)]

    def _create_offspring(self, parents: Codes, count: int) -> Codes:
        """Return mutated rows, every second of which is a uniform crossover. Earlier parents are preferred."""
        rng = self._tasks.rng
        cards = self._tasks.space.cards
        first, second = (len(parents) * rng.random((2, count)) ** 2).astype(np.intp)
        is_from_second = rng.random((count, len(cards)), np.float32) < 0.5 * (np.arange(count) % 2)[:, None]
        rows = np.where(is_from_second, parents[second], parents[first])
        mutated = np.repeat(np.arange(count), rng.geometric(MUTATION_STOP_PROBABILITY, count))
        variables = self._free_variables[rng.integers(len(self._free_variables), size=len(mutated))]
        uniform_steps = rng.integers(1, cards[variables])
        log_uniform_steps = (cards[variables] ** rng.random(len(mutated))).astype(int)
        steps = np.where(mutated % 4 < 2, uniform_steps, log_uniform_steps) * rng.choice([-1, 1], len(mutated))
        rows[mutated, variables] = (rows[mutated, variables] + steps) % cards[variables]
        if constraints := self._context.constraints:  # repair is slow, so a quarter of the rows is used
            pairs = zip(rows[: count // 4], parents[first], strict=False)
            return np.array([constraints.repair_row(row, parent) for row, parent in pairs])
        return rows

    def _search_candidates(self, known_rows: Codes, count: int) -> Codes:
        """Return new rows with a high upper confidence bound, from which `count` are to be chosen."""
        candidates = known_rows[:0]
        bounds = np.empty(0)
        seen_hashes = known_rows @ self._hash_weights
        for _ in range(ROUND_COUNT):
            parents = candidates[: PARENT_COUNT + count] if len(candidates) else known_rows[:PARENT_COUNT]
            rows = self._create_offspring(parents, CANDIDATE_COUNT + 2 * count)
            hashes, first_indices = np.unique(rows @ self._hash_weights, return_index=True)
            rows = rows[first_indices[~np.isin(hashes, seen_hashes)]]
            seen_hashes = np.concatenate([seen_hashes, hashes])
            means, variances, _ = self._process.predict(rows)
            bounds = np.append(bounds, means + self._exploration_weight * np.sqrt(variances))
            ranking = rank_by_fitness(bounds)
            candidates = np.concatenate([candidates, rows])[ranking]
            bounds = bounds[ranking]
        return candidates[: 1 if count == 1 else min(16 * count, CANDIDATE_COUNT + 2 * count)]

    def _select_batch(self, candidates: Codes, count: int) -> list[Codes]:
        """Choose each row as if those before it had been evaluated (Desautels, Krause and Burdick 2014)."""
        if len(candidates) <= count:
            return list(candidates)
        means, variances, whitened = self._process.predict(candidates)
        covariance = self._process.predict_covariance(candidates, whitened)
        cholesky = np.zeros((count, len(candidates)))
        batch = []
        for index in range(count):
            best = int((means + self._exploration_weight * np.sqrt(variances.clip(0))).argmax())
            deviation = math.sqrt(max(variances[best], 1e-6) + self._process.variances[-1])
            cholesky[index] = (covariance[best] - cholesky[:index, best] @ cholesky[:index]) / deviation
            variances = variances - np.float32(cholesky[index] ** 2)
            means[best] = -np.inf
            batch.append(candidates[best])
        return batch

    def propose_rows(self) -> SearchTask[None]:
        """Fit the process, and evaluate one batch."""
        known_count = self._context.known_count
        noisy = self._context.noisy
        count = min(MAX_PROPOSALS_PER_FIT[noisy], known_count // KNOWN_VALUES_PER_PROPOSAL[noisy])
        count = max(self._tasks.parallelism, count)
        rows = []
        if known_count >= INITIAL_RANDOM_ROWS:
            # Threads gain nothing on such small matrices, and would change the order of sums.
            with _get_thread_controller().limit(limits=1):
                rows = self._select_batch(self._search_candidates(self._fit_process(), count), count)
        yield rows or [self._tasks.draw_random_row() for _ in range(count)]

    def recommend_solutions(self) -> list[int]:
        """Return the solutions with the highest posterior means, which need not have been evaluated."""
        if self._context.known_count < INITIAL_RANDOM_ROWS:
            return []
        self._exploration_weight = 0
        with _get_thread_controller().limit(limits=1):
            known_rows = self._fit_process()
            rows = np.concatenate([known_rows[:64], self._search_candidates(known_rows, 8)])
            rows = rows[np.argsort(-self._process.predict(rows)[0], kind="stable")[:32]]
        return list(self._context.archive.add_rows(rows).tolist())
