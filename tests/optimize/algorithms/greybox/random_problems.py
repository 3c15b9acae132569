"""Small random additive problems, with the value of every solution computed independently of the kernels."""

import math
from typing import NamedTuple

import numpy as np

from optimize import Additive
from tests import reference
from tests.optimize.helpers import draw_clauses

FORMULA_FAMILIES = ("formula", "soft formula")
FAMILIES = ("spins", "tables", *FORMULA_FAMILIES, "mixed")
BIT_COUNT = 11
CONSTANT = 3


class EnumeratedProblem(NamedTuple):
    """A problem to minimise, all its solutions, and their values with NaN for an infeasible one."""

    problem: Additive
    rows: np.ndarray
    values: np.ndarray

    @property
    def is_feasible(self):
        return not np.isnan(self.values).all()


def draw_tables(rng, family, cards):
    max_arity = 2 if family == "spins" else 3
    forbidden_fraction = 0 if family == "spins" else 0.05
    terms = []
    for _ in range(14):
        scope = rng.integers(len(cards), size=rng.integers(max_arity + 1)).tolist()
        table = rng.integers(-9, 10, [cards[variable] for variable in scope]).astype(float)
        terms.append((scope, np.where(rng.random(table.shape) < forbidden_fraction, np.inf, table)))
    return terms


def draw_weighted_clauses(rng, family):
    is_formula = family in FORMULA_FAMILIES
    lengths = rng.choice([1, 2] if family == "spins" else [1, 2, 3, 3, 3, 4, 13], 45 if is_formula else 10)
    min_weight = 0 if is_formula else -5
    weighted_clauses = []
    for clause in draw_clauses(rng, BIT_COUNT, lengths):
        is_hard = family in ("formula", "mixed") and rng.random() < 0.4
        weighted_clauses.append((clause, math.inf if is_hard else int(rng.integers(min_weight, 9))))
    return weighted_clauses


def create_random_problem(family, seed):
    rng = np.random.default_rng(seed)
    cards = rng.integers(1, 4, 8).tolist() if family == "tables" else [2] * BIT_COUNT
    if family == "mixed":
        cards.append(3)
    terms = [] if family in FORMULA_FAMILIES else draw_tables(rng, family, cards)
    clauses = [] if family == "tables" else draw_weighted_clauses(rng, family)
    rows = reference.all_states(cards)
    values = np.full(len(rows), float(CONSTANT))
    for scope, table in terms:
        values += table[tuple(rows[:, scope].T)]
    for clause, weight in clauses:
        is_unsatisfied = np.all([rows[:, abs(literal) - 1] != (literal > 0) for literal in clause], axis=0)
        values += np.where(is_unsatisfied, weight, 0)
    problem = Additive(cards, terms, clauses=clauses, constant=CONSTANT, direction="minimize")
    return EnumeratedProblem(problem, rows, np.where(np.isinf(values), np.nan, values))
