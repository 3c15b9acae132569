"""Satisfiability (thesis, appendix A.3.1), and its local search."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from graphmodels.utils.checks import check_integer, draw_seed
from graphmodels.utils.docstrings import inherit_docstring
from optimize.core.arrays import Codes
from optimize.problems.additive import Additive


@inherit_docstring()
class SAT(Additive):
    """The number of satisfied clauses of a formula, to be maximised.

    Parameters
    ----------
    n : int
        The number of variables.
    clauses : iterable of iterables of int
        The literals of each clause. As in DIMACS files, literal v is variable v - 1, and -v is its negation.

    Examples
    --------
    >>> from optimize.problems import SAT
    >>> SAT(3, [[1, 2], [-1, 3], [-2]])([1, 0, 1])
    3.0
    """

    def __init__(self, n: int, clauses: Iterable[Iterable[int]]) -> None:
        weighted_clauses = [(clause, -1.0) for clause in clauses]
        super().__init__(check_integer("n", n, 1), clauses=weighted_clauses, constant=len(weighted_clauses))

    @property
    def clauses(self) -> list[list[int]]:
        """The DIMACS literals of each clause."""
        return self.known_terms.clauses.to_lists()

    @property
    def n_clauses(self) -> int:
        """The number of clauses, which is the value of a satisfying assignment."""
        return len(self.known_terms.clauses.weights)


@dataclass(frozen=True)
class SATLocalSearch:
    """Local search on a formula, for the `local_search` parameter of an EDA (thesis, algorithm 4.6).

    For each unsatisfied clause it flips a random one of its variables, unless fewer clauses would then be satisfied.
    It works on the clauses directly, so its flips do not count as evaluations.

    Parameters
    ----------
    problem : SAT
        The formula that is being optimised.
    """

    problem: SAT

    def __post_init__(self) -> None:
        if not isinstance(self.problem, SAT):
            raise TypeError(f"problem must be a SAT problem, not {self.problem!r}")

    def __call__(self, rows: Codes, rng: np.random.Generator) -> Codes:
        bits = self.problem.space.check_codes(rows, "rows").astype(np.uint8)
        self.problem.known_terms.clauses.formula.improve_rows(bits, draw_seed(rng))
        return bits
