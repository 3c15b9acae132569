"""Further problem families for `default_optimiser.py wide`.

A builder takes the number of bits and a random generator, and returns an objective to maximise and its optimum. Each
key of `SUITE` ends with its number of bits.
"""

from functools import partial

import networkx as nx
import numpy as np
from scipy.optimize import LinearConstraint, milp

import optimize
from optimize import Additive

# At these sizes the solver finds the optimum several times within this many generations.
SOLVER_GENERATIONS = 14
KNAPSACK_PENALTY = 10  # for each unit of excess weight; no item is worth that much per unit
CLIENT_COUNT = 60
LABS_MIN_ENERGIES = {18: 25, 20: 26}  # Packebusch and Mertens (2016)


def attach_optimum(objective, problem):
    """Return the objective and its value at the solver's best solution of the equivalent `Additive` problem."""
    return objective, objective(optimize.maximize(problem, max_generations=SOLVER_GENERATIONS, seed=0).x)


def build_nk_landscape(n, rng, *, k):
    """Each variable has a random table on itself and k - 1 random others."""
    scopes = np.array([[first, *(first + 1 + rng.choice(n - 1, k - 1, replace=False)) % n] for first in range(n)])
    tables = rng.random((n, 2**k))
    table_indices = np.arange(n)
    strides = 1 << np.arange(k)[::-1]
    problem = Additive(n, zip(scopes, tables, strict=True))
    return attach_optimum(lambda x: float(tables[table_indices, x[scopes] @ strides].sum()), problem)


def build_qubo(Q):
    return attach_optimum(lambda x: float(x @ Q @ x), Additive.from_qubo(Q, "maximize"))


def build_max_cut(weights):
    """Only the part of `weights` above the diagonal is used."""
    adjacency = np.triu(weights, 1) + np.triu(weights, 1).T
    return build_qubo(np.diag(adjacency.sum(axis=1)) - adjacency)


def build_independent_set(n, rng):
    """The size of a set of nodes in a graph of density 0.1, less 2 for each edge within the set."""
    return build_qubo(np.eye(n) - 2 * np.triu(rng.random((n, n)) < 0.1, 1))


def build_queens(n, rng):
    """The number of queens on a board of n squares, less a penalty for each pair that attack each other."""
    side = round(n**0.5)
    rows, columns = np.divmod(np.arange(n), side)
    attacks = sum(lines[:, None] == lines for lines in (rows, columns, rows + columns, rows - columns))
    return build_qubo(np.eye(n) - side * np.triu(attacks, 1))


def build_knapsack(n, rng, *, has_penalty):
    """An overweight solution has its value less a penalty, or else the negative of its excess weight."""
    weights, values = rng.integers(10, 100, (2, n))
    capacity = weights.sum() // 2
    best_values = np.zeros(capacity + 1)  # by capacity, for dynamic programming
    for weight, value in zip(weights, values, strict=True):
        best_values[weight:] = np.maximum(best_values[weight:], best_values[:-weight] + value)

    def compute_value(x):
        excess = weights @ x - capacity
        if excess <= 0:
            return float(values @ x)
        return float(values @ x - KNAPSACK_PENALTY * excess if has_penalty else -excess)

    return compute_value, best_values[-1]


def compute_trap_values(x, k):
    """Return the value of each block of k bits."""
    one_counts = x.reshape(-1, k).sum(axis=1).astype(int)
    return np.where(one_counts == k, k, k - 1 - one_counts)


def build_traps(n, rng, *, k):
    return (lambda x: float(compute_trap_values(x, k).sum())), n


def compute_hierarchical_trap(x):
    """Sum traps of three symbols at each level. A uniform block is a symbol of the next level, and any other is NaN."""
    total = 0.0
    symbols = x.astype(float)
    weight = 3
    while len(symbols) > 1:
        one_counts = symbols.reshape(-1, 3).sum(axis=1)
        all_zeros_value = 0.9 if len(one_counts) == 1 else 1  # only the top level prefers ones
        total += weight * np.nansum(np.where(one_counts == 3, 1, all_zeros_value * (1 - one_counts / 2)))
        symbols = np.where(one_counts % 3 == 0, one_counts / 3, np.nan)
        weight *= 3
    return total


def build_labs(n, rng):
    """Low-autocorrelation binary sequences."""

    def compute_negative_energy(x):
        spins = 2.0 * x - 1
        return -float((np.correlate(spins, spins, "full")[n:] ** 2).sum())

    return compute_negative_energy, -LABS_MIN_ENERGIES[n]


def build_facility_location(n, rng):
    """Each client is served by its best open site, and each open site has a cost."""
    profits = 100 - 100 * np.linalg.norm(rng.random((n, 1, 2)) - rng.random((CLIENT_COUNT, 2)), axis=2)
    opening_costs = rng.uniform(40, 80, n)

    def compute_profit(x):
        return float(profits[x > 0].max(axis=0, initial=-100).sum() - opening_costs @ x)

    # The variables of the integer program are the sites, and then an assignment for each site and client.
    assignment_count = CLIENT_COUNT * n
    served_once = np.hstack([np.zeros((CLIENT_COUNT, n)), np.tile(np.eye(CLIENT_COUNT), n)])
    served_if_open = np.hstack([-np.repeat(np.eye(n), CLIENT_COUNT, axis=0), np.eye(assignment_count)])
    solution = milp(
        np.append(opening_costs, -profits),
        constraints=[LinearConstraint(served_once, 1, 1), LinearConstraint(served_if_open, ub=0)],
        integrality=np.arange(n + assignment_count) < n,
        bounds=(0, 1),
    )
    return compute_profit, compute_profit(solution.x[:n].round())


def transform_output(builder, transform):
    """Return a builder whose values pass through a non-decreasing function."""

    def build_transformed(n, rng):
        objective, optimum = builder(n, rng)
        return (lambda x: float(transform(objective(x)))), float(transform(optimum))

    return build_transformed


def add_ripple(value):
    """An increasing transform that no power or logarithm inverts."""
    return value + 0.9 * np.sin(value)


SUITE = {
    "randomnk3_100": partial(build_nk_landscape, k=3),
    "randomnk5_40": partial(build_nk_landscape, k=5),
    "trap8_80": partial(build_traps, k=8),
    "ring_100": lambda n, rng: ((lambda x: float((x == np.roll(x, 1)).sum())), n),
    "regularcut_100": lambda n, rng: build_max_cut(nx.to_numpy_array(nx.random_regular_graph(3, n, rng))),
    "densecut_40": lambda n, rng: build_max_cut(rng.integers(1, 6, (n, n))),
    "sk_64": lambda n, rng: build_max_cut(rng.normal(size=(n, n))),
    "qubo_100": lambda n, rng: build_qubo(np.triu(rng.integers(-100, 101, (n, n)) * (rng.random((n, n)) < 0.1))),
    "densequbo_60": lambda n, rng: build_qubo(rng.normal(size=(n, n))),
    "independentset_80": build_independent_set,
    "queens_64": build_queens,
    "float32nk_60": transform_output(partial(build_nk_landscape, k=4), np.float32),
    "royalroad_64": lambda n, rng: ((lambda x: float(x.reshape(-1, 8).all(axis=1).sum())), n // 8),
    "htrap_27": lambda n, rng: (compute_hierarchical_trap, compute_hierarchical_trap(np.ones(n))),
    "knapsack_30": partial(build_knapsack, has_penalty=False),
    "penalisedknapsack_30": partial(build_knapsack, has_penalty=True),
    "facilities_50": build_facility_location,
    "labs_18": build_labs,
    "producttrap_60": lambda n, rng: ((lambda x: float((1 + compute_trap_values(x, 4) / 4).prod())), 2.0 ** (n // 4)),
    "rootnk_60": transform_output(partial(build_nk_landscape, k=3), lambda value: value**0.5),
    "wavynk_60": transform_output(partial(build_nk_landscape, k=3), add_ripple),
    "wavytrap_60": transform_output(partial(build_traps, k=5), add_ripple),
}
