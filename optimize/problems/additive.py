"""Additively decomposed functions (thesis, definition A.1): the form of every problem whose terms are known."""

import math
import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.utils.checks import check_choice, check_number, check_positive
from graphmodels.utils.docstrings import inherit_docstring
from optimize.core.arrays import Codes, Values
from optimize.core.problem import Problem
from optimize.core.values import MAX_EXACT_INTEGER, SIGNS
from optimize.problems import quadratic
from optimize.problems.clauses import Clauses
from optimize.problems.precision import check_integer_sum
from optimize.problems.terms import Tables, TermSum, build_tables

MIN_LOG_BASE = 1 + 1e-9  # the logarithm of the base is a divisor


@inherit_docstring()
class Additive(Problem):
    """An objective that is a sum of tables and weighted clauses. `GreyBox` solves it by default.

    An infinite cell or weight is a hard constraint. A solution that violates one is infeasible, and its value is the
    worst for `direction`.

    Parameters
    ----------
    terms : iterable of (sequence of int, array-like)
        Pairs of a scope and its table. A table has an axis for each variable of the scope, or is flat with the last
        variable changing fastest.
    scale : float
        The sum is divided by this. Integer terms add up exactly, so a decimal optimum such as 25.6 can be a target.
    clauses : iterable of (iterable of int, float)
        Pairs of DIMACS literals and the weight that is added when all of them are false. Literal v is variable v - 1,
        and -v is its negation.
    constant : float
        Added to the sum.
    direction : {"maximize", "minimize"} or None
        Whether larger or smaller values are better. By default "maximize".

    Raises
    ------
    ValueError
        If a table does not match its scope, a term is NaN, or integer terms can add up to 2**53.

    Examples
    --------
    >>> import math
    >>> import optimize
    >>> terms = [([0, 1], [[0, 1], [5, 2]]), ([2], [0, 3])]
    >>> problem = optimize.Additive(3, terms, clauses=[([-1, -3], math.inf)])
    >>> result = optimize.maximize(problem)
    >>> result.x, result.fun, result.status
    (array([1, 0, 0]), 5.0, 'optimal')
    """

    # The label of each variable, and the labels of its states. None means indices and codes.
    _labels: tuple[Sequence[Hashable], Sequence[Sequence[Any]]] | None = None

    def __init__(
        self,
        n: int | Sequence[int],
        terms: Iterable[tuple[Sequence[int], ArrayLike]] = (),
        scale: float = 1,
        *,
        clauses: Iterable[tuple[Iterable[int], float]] = (),
        constant: float = 0,
        direction: str | None = None,
    ) -> None:
        super().__init__(n)
        self.direction = check_choice("direction", direction or self.direction, SIGNS)
        terms = list(terms)
        clauses = list(clauses)
        weights = [weight for _, weight in clauses]
        self._term_sum = TermSum(
            self.cards,
            build_tables(self.cards, terms),
            Clauses.from_lists(self.cards, [literals for literals, _ in clauses], weights),
            check_number("constant", constant),
            check_positive("scale", scale),
        )
        if self._term_sum.value_range >= MAX_EXACT_INTEGER and not self._term_sum.exceeds_float_precision:
            check_integer_sum([*(table for _, table in terms), *weights, constant])

    @staticmethod
    def from_qubo(Q: Any, direction: str = "minimize") -> Additive:
        """Create the problem Σ Q[i, j] xᵢ xⱼ, summed over all i and j.

        Parameters
        ----------
        Q : array-like, sparse matrix or dict
            A square matrix, or a dict `{(u, v): q}` whose keys are pairs of labels.
        direction : {"minimize", "maximize"}, default="minimize"
            Whether smaller or larger values are better.

        Returns
        -------
        Additive
            A problem on bits.

        Examples
        --------
        >>> import optimize
        >>> problem = optimize.Additive.from_qubo({("a", "a"): -1, ("b", "b"): -2, ("a", "b"): 4})
        >>> problem.assignment(optimize.minimize(problem).x)
        {'a': 0, 'b': 1}
        """
        variables, pairs = quadratic.extract_matrix_pairs(Q)
        problem = create_quadratic_problem(Additive, len(variables), direction, pairs, quadratic.PRODUCT_TABLE)
        problem._labels = (variables, [range(2)] * len(variables))
        return problem

    @staticmethod
    def from_networkx(graph: Any, weight: str | None = "weight") -> Additive:
        """Create the Max-Cut problem of a graph.

        Parameters
        ----------
        graph : networkx.Graph
            An undirected graph.
        weight : str or None, default="weight"
            The edge attribute that holds the weight. An edge without it has weight 1.

        Returns
        -------
        Additive
            The total weight of the edges between nodes with different bits, to be maximised.
        """
        nodes, pairs = quadratic.extract_graph_pairs(graph, weight)
        problem = create_quadratic_problem(Additive, len(nodes), "maximize", pairs, quadratic.CUT_TABLE)
        problem._labels = (nodes, [range(2)] * len(nodes))
        return problem

    @staticmethod
    def from_bqm(bqm: Any) -> Additive:
        """Create the problem of a dimod model.

        Parameters
        ----------
        bqm : dimod.BinaryQuadraticModel
            A model on spins or on bits.

        Returns
        -------
        Additive
            The energy, to be minimised. `assignment` converts a solution to the model's variables and values.
        """
        if not hasattr(bqm, "to_numpy_vectors"):
            raise TypeError(f"bqm must be a dimod BinaryQuadraticModel, not {type(bqm).__name__}")
        variables = list(bqm.variables)
        states = sorted(bqm.vartype.value)
        linear_biases, quadratic_biases, offset = bqm.to_numpy_vectors(variables)
        pairs = quadratic.WeightedPairs(*quadratic_biases)
        unary_tables = np.outer(linear_biases, states)
        tables = quadratic.build_pair_tables(len(variables), pairs, np.outer(states, states), unary_tables)
        problem = create_problem(Additive, len(variables), "minimize", tables=tables, constant=float(offset))
        problem._labels = (variables, [states] * len(variables))
        return problem

    @staticmethod
    def from_markov_network(network: Any, evidence: Mapping[Any, Any] | None = None, base: float = math.e) -> Additive:
        """Create the problem of finding the most probable state of a Markov network.

        Parameters
        ----------
        network : graphmodels.MarkovNetwork or fitted estimator
            The model. A zero in a factor is a hard constraint.
        evidence : dict or None, default=None
            Observed states by variable. A solution that contradicts them is infeasible.
        base : float, default=e
            The base of the logarithm.

        Returns
        -------
        Additive
            The logarithm of the product of the factors, to be maximised.
        """
        if not hasattr(network, "to_markov_network"):
            raise TypeError(f"network must be a MarkovNetwork or a fitted estimator, not {type(network).__name__}")
        network = network.to_markov_network()
        factors = network.to_factors(evidence)
        cells = factors.log_cells / math.log(check_number("base", base, MIN_LOG_BASE))
        problem = create_problem(Additive, factors.cards, "maximize", tables=(factors.layout, cells))
        states = network.states
        problem._labels = (list(states), list(states.values()))
        return problem

    @property
    def known_terms(self) -> TermSum:
        return self._term_sum

    @property
    def scopes(self) -> list[list[int]]:
        return self._term_sum.layout.to_lists() + self._term_sum.clauses.scopes.to_lists()

    @property
    def variables(self) -> list[Hashable]:
        """The label of each entry of a solution."""
        return list(self._labels[0] if self._labels else range(self.n))

    def assignment(self, x: ArrayLike) -> dict[Hashable, Any]:
        """Convert a solution to the labels of the model that the problem was created from.

        Parameters
        ----------
        x : array-like of shape (n,)
            Integer codes, such as `result.x`.

        Returns
        -------
        dict
            The state of each variable.
        """
        (codes,) = self.space.check_codes(np.atleast_2d(x), "x").tolist()
        states = map(operator.getitem, self._labels[1], codes, strict=True) if self._labels else codes
        return dict(zip(self.variables, states, strict=True))

    def exact_value(self, x: ArrayLike) -> int | float:
        """Evaluate one solution without rounding the weights of clauses.

        Parameters
        ----------
        x : array-like of shape (n,)
            Integer codes.

        Returns
        -------
        int or float
            An int if the value is an integer.
        """
        row = np.ravel(x)
        value = self(row)
        if self._term_sum.exceeds_float_precision and math.isfinite(value):
            return self._term_sum.compute_exact_value(row)
        return int(value) if value.is_integer() and abs(value) <= MAX_EXACT_INTEGER else value

    def _values(self, codes: Codes) -> Values:
        values, violation_counts = self._term_sum.compute_values_and_violations(codes)
        return np.where(violation_counts > 0, -SIGNS[self.direction] * np.inf, values)


def create_problem[P: Additive](
    cls: type[P],
    n: int | Codes,
    direction: str,
    *,
    tables: Tables | None = None,
    clauses: Clauses | None = None,
    constant: float = 0,
) -> P:
    """Return an instance of `cls` from terms that are already arrays. Its constructor would loop over each term."""
    problem = cls.__new__(cls)
    Problem.__init__(problem, n)
    problem.direction = check_choice("direction", direction, SIGNS)
    problem._term_sum = TermSum(problem.cards, tables, clauses, constant)
    return problem


def create_quadratic_problem[P: Additive](
    cls: type[P], bit_count: int, direction: str, pairs: quadratic.WeightedPairs, table: ArrayLike
) -> P:
    """Return an instance of `cls` that sums `table` times the weight of each pair."""
    return create_problem(cls, bit_count, direction, tables=quadratic.build_pair_tables(bit_count, pairs, table))
