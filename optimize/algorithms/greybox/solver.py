"""The entry points of the solver: the algorithm `GreyBox`, and `maximize_terms` for other algorithms' models."""

from dataclasses import dataclass

import numpy as np

import graphmodels as gm
from graphmodels.utils.docstrings import inherit_docstring
from optimize.algorithms.greybox.portfolio import Portfolio, PortfolioSettings
from optimize.core.arrays import Codes
from optimize.core.candidate_source import BaseAlgorithm, CandidateSource
from optimize.core.generations import GenerationSource
from optimize.core.search_context import SearchContext
from optimize.core.stopping import UNLIMITED, StoppingCriteria
from optimize.problems.additive import Additive
from optimize.problems.terms import TermSum

# The modelled nanoseconds that building a portfolio takes, for each occurrence of a variable in a term.
SETUP_WORK_PER_OCCURRENCE = 200.0


@inherit_docstring()
@dataclass(frozen=True)
class GreyBox(PortfolioSettings, BaseAlgorithm):
    """The default algorithm for an `Additive` problem: compiled local search, and exact steps on its graph.

    Moves are evaluated incrementally from the terms, and only the resulting local optima count as evaluations. It does
    not support `feasible`, `repair`, `ones` or `noisy`.

    Examples
    --------
    >>> import optimize
    >>> glass = optimize.problems.Ising.spin_glass(36, seed=0)
    >>> optimize.minimize(glass, algorithm=optimize.GreyBox(), seed=0).status
    'optimal'
    """

    def create_source(self, context: SearchContext) -> CandidateSource:
        if not isinstance(context.problem, Additive):
            raise TypeError("GreyBox needs the terms of the objective. Pass an Additive problem.")
        if context.constraints or context.noisy:
            raise ValueError("GreyBox works on the terms alone, so it does not support feasible, repair, ones or noisy")
        thread_count = int(gm.get_config()["threads"])
        portfolio = Portfolio(self, context.problem.known_terms, context.stopping, context.rng, thread_count)
        return PortfolioSource(portfolio, context)


class PortfolioSource(GenerationSource):
    """Issues the local optima of a portfolio, which has proofs, decides when to end, and observes only its own rows."""

    def __init__(self, portfolio: Portfolio, context: SearchContext) -> None:
        super().__init__(portfolio, context)
        self._portfolio = portfolio

    def get_fitness_bound(self) -> float:
        return self._portfolio.fitness_bound

    def _insert_unsolicited_rows(self, rows: Codes, unsolicited_rows: Codes) -> Codes:
        self._portfolio.add_unsolicited_row(unsolicited_rows[0])
        return rows

    def _get_stop_reason(self) -> str | None:
        return None


def maximize_terms(
    terms: TermSum, default_row: Codes, min_work: float, max_work: float, threshold: float, rng: np.random.Generator
) -> tuple[Codes, float, bool]:
    """Maximise the terms on one thread for `min_work`, and up to `max_work` while no value exceeds `threshold`.

    Work is in modelled nanoseconds. Return the best row, the work that was done, and whether the row is proven optimal.
    A variable that occurs in no term has its code from `default_row`.
    """
    stopping = StoppingCriteria(sign=1, max_generations=UNLIMITED)
    portfolio = Portfolio(PortfolioSettings(), terms, stopping, rng, thread_count=1)
    pool = portfolio.pool
    while pool.best_fitness < portfolio.fitness_bound:
        work_limit = min_work if pool.best_fitness > threshold else max(min_work, max_work)
        if pool.elapsed_work >= work_limit:
            break
        rows = portfolio.propose()
        assert rows is not None
        portfolio.observe(rows, terms.compute_penalized_fitness(rows, 1))
    row = default_row.copy()
    row[portfolio.cost.active_variables] = pool.best_row
    work = pool.elapsed_work + SETUP_WORK_PER_OCCURRENCE * portfolio.cost.size
    return row, work, pool.best_fitness >= portfolio.fitness_bound
