"""Weighted clauses. They are stored as literals and not as tables, so they may have any length.

A DIMACS literal v is variable v - 1, and -v is its negation. The kernels take a literal as the code
2 × variable + is_negated.
"""

import math
import operator
from collections.abc import Iterable, Sequence
from itertools import chain
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Integers, Words
from cython_ext.containers.scopes import Scopes
from cython_ext.solvers.formula import Formula
from graphmodels.utils.checks import check_number
from optimize.core.arrays import Codes, Values
from optimize.core.values import MAX_EXACT_INTEGER

# Integer weights must add up to less than this, as in the MaxSAT Evaluation.
MAX_TOTAL_WEIGHT = 2**64 - 1


def sum_weights_exactly(weights: Words) -> int:
    """Add 64-bit weights by their 32-bit halves, whose sums cannot overflow."""
    return (int((weights >> 32).sum()) << 32) + int((weights & 0xFFFFFFFF).sum())


def sum_unsatisfied_weights(literal_codes: Scopes, weights: Words, row: Codes) -> int:
    """Return the exact total weight of the clauses that the row does not satisfy."""
    is_literal_true = row[literal_codes.variables >> 1] != literal_codes.variables & 1
    cumulative_true_counts = np.append(0, np.cumsum(is_literal_true))
    is_unsatisfied = np.diff(cumulative_true_counts[literal_codes.starts]) == 0
    return sum_weights_exactly(weights[is_unsatisfied])


class Clauses:
    """A weighted formula, in which clause c has the DIMACS literals `literals[starts[c]:starts[c + 1]]`.

    Attributes
    ----------
    formula : Formula
        The kernel that evaluates the clauses. `formula.clauses` has their literal codes.
    is_hard : ndarray of bool
        Which clauses must be satisfied. Their weight is 0.
    weights : ndarray of float
        What each clause adds to the value when it is unsatisfied.
    integer_weights : ndarray of uint64 or None
        The same without rounding, if `weights` was given as uint64.
    exceeds_float_precision : bool
        Whether a float may round a sum of `integer_weights`.
    """

    def __init__(
        self, cards: Codes, starts: Integers, literals: Integers, weights: Values | Words, is_hard: NDArray[np.bool_]
    ) -> None:
        literal_codes = Scopes(np.ones(2 * len(cards), np.int32), starts, 2 * (abs(literals) - 1) + (literals < 0))
        self.formula = Formula(literal_codes, cards)
        self.is_hard = is_hard
        self.weights: Values = weights.astype(float)
        self.integer_weights: Words | None = weights.astype(np.uint64) if weights.dtype == np.uint64 else None
        self.exceeds_float_precision = (
            self.integer_weights is not None and sum_weights_exactly(self.integer_weights) > MAX_EXACT_INTEGER
        )

    @classmethod
    def from_lists(cls, cards: Codes, clauses: Iterable[Iterable[int]], weights: Sequence[float]) -> Clauses:
        """Validate lists of DIMACS literals and their weights. An infinite weight makes a clause hard."""
        literal_lists = [list(map(operator.index, clause)) for clause in clauses]
        literals = np.array(list(chain.from_iterable(literal_lists)))
        if len(literals) and (not literals.all() or abs(literals).max() > len(cards)):
            raise ValueError(f"a literal must be an integer from 1 to {len(cards)}, or the negative of one")
        is_hard = [weight in (math.inf, -math.inf) for weight in weights]
        soft_weights = [0 if hard else weight for weight, hard in zip(weights, is_hard, strict=True)]
        weight_array = np.array([check_number("a clause's weight", weight) for weight in soft_weights])
        are_unsigned_integers = all(isinstance(weight, Integral) and weight >= 0 for weight in soft_weights)
        if are_unsigned_integers and sum(map(int, soft_weights)) < MAX_TOTAL_WEIGHT:
            weight_array = np.array(soft_weights, np.uint64)
        starts = np.cumsum([0, *map(len, literal_lists)])
        return cls(cards, starts, literals.astype(np.int64), weight_array, np.array(is_hard, bool))

    @property
    def scopes(self) -> Scopes:
        """The variables of each clause."""
        literal_codes = self.formula.clauses
        return Scopes(literal_codes.cards[::2], literal_codes.starts, literal_codes.variables >> 1)

    def to_lists(self) -> list[list[int]]:
        """Return the DIMACS literals of each clause."""
        return [
            [-(code // 2 + 1) if code & 1 else code // 2 + 1 for code in clause]
            for clause in self.formula.clauses.to_lists()
        ]
