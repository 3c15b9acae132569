"""The base class of objectives that know their own space and direction."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.utils.checks import Seed, check_integer, create_generator
from optimize.core.arrays import Codes, Values
from optimize.core.space import make_space


class KnownTerms(Protocol):
    """What a run can learn about a solution from the terms of the objective, beyond its float value."""

    @property
    def exceeds_float_precision(self) -> bool:
        """Whether the values are integers that a float may round."""

    @property
    def has_constraints(self) -> bool:
        """Whether some term forbids solutions."""

    def compute_exact_value(self, row: Codes) -> int:
        """Return the value of a feasible row, if `exceeds_float_precision`."""

    def compute_penalized_fitness(self, codes: Codes, sign: int) -> Values:
        """Return a finite fitness that ranks infeasible rows last, by the number of terms that they violate."""


class Problem(ABC):
    """A deterministic, vectorised objective that knows its space and its direction.

    Parameters
    ----------
    n : int or sequence of int
        A number of bits, or the cardinality of each variable.

    Attributes
    ----------
    n : int
        The number of variables.
    direction : {"maximize", "minimize"}
        Whether larger or smaller values are better.
    optimum : float or None
        The best value, if it is known.
    """

    direction = "maximize"
    optimum: float | None = None

    def __init__(self, n: int | Sequence[int] | Codes) -> None:
        self.space = make_space(n if isinstance(n, Sequence | np.ndarray) else check_integer("n", n, 1))
        self.n = len(self.cards)

    @property
    def cards(self) -> Codes:
        """The cardinality of each variable."""
        return self.space.cards

    @property
    def known_terms(self) -> KnownTerms | None:
        """The terms that the solver may use, or None for a black box.

        :meta private:
        """
        return None

    @abstractmethod
    def _values(self, codes: Codes) -> Values:
        """Return the value of each row of validated codes."""

    def __call__(self, x: ArrayLike) -> Any:
        """Evaluate one solution or many.

        Parameters
        ----------
        x : array-like of shape (n,) or (solution_count, n)
            Integer codes.

        Returns
        -------
        float or ndarray of shape (solution_count,)
            The value of each solution.
        """
        rows = np.asarray(x)
        values = self._values(self.space.check_codes(np.atleast_2d(rows), f"the argument of {self!r}"))
        return float(values[0]) if rows.ndim < 2 else values

    @property
    def scopes(self) -> list[list[int]]:
        """The variables of each term, if the objective is written as a sum."""
        return [list(range(self.n))]

    @property
    def graph(self) -> list[tuple[int, int]]:
        """The pairs of variables that share a term, in the form of an algorithm's `graph` parameter."""
        return sorted({pair for scope in self.scopes for pair in combinations(sorted(set(scope)), 2)})

    def to_networkx(self) -> Any:
        """Return the interaction graph.

        Returns
        -------
        networkx.Graph
            The nodes are the indices of the variables.
        """
        import networkx as nx

        graph: Any = nx.empty_graph(self.n)
        graph.add_edges_from(self.graph)
        return graph

    def shuffled(self, seed: Seed = None) -> Problem:
        """Return the same function with its variables in a random order.

        Parameters
        ----------
        seed : int, numpy.random.Generator or None, default=None
            Seeds the permutation.

        Returns
        -------
        Problem
            A black box with the same optimum.
        """
        return Shuffled(self, create_generator("seed", seed).permutation(self.n))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.n} {'bits' if (self.cards == 2).all() else 'variables'}>"


class Shuffled(Problem):
    """A problem whose variable `v` is variable `order[v]` of this one."""

    def __init__(self, problem: Problem, order: Codes) -> None:
        super().__init__(problem.cards[np.argsort(order)])
        self.problem = problem
        self.order = order
        self.direction = problem.direction
        self.optimum = problem.optimum

    def _values(self, codes: Codes) -> Values:
        return self.problem._values(codes.take(self.order, axis=1))

    @property
    def scopes(self) -> list[list[int]]:
        return [self.order[scope].tolist() for scope in self.problem.scopes]
