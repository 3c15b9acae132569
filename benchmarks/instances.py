"""Generated problems of the types that `eda solve` reads, larger than the public files."""

import math
from itertools import combinations

import networkx as nx
import numpy as np

from optimize import Additive
from optimize.problems import SAT, Ising

MODEL_RB_DENSITY = 2.78  # constraints for each n log n: the phase transition when a quarter of the pairs are forbidden


def generate_signed_maxcut(graph, rng):
    nx.set_edge_attributes(graph, {edge: int(rng.choice([-1, 1])) for edge in graph.edges}, "weight")
    return Additive.from_networkx(graph)


def generate_random_maxcut(node_count, edge_count, rng):
    return Additive.from_networkx(nx.gnm_random_graph(node_count, edge_count, seed=rng))


def generate_qubo(size, density, rng):
    upper = np.triu(rng.integers(-100, 101, (size, size)) * (rng.random((size, size)) < density))
    return Additive.from_qubo(upper + np.triu(upper, 1).T, "maximize")


def generate_gaussian_spin_glass(shape, rng):
    graph = nx.convert_node_labels_to_integers(nx.grid_graph(shape, periodic=True))
    return Ising(len(graph), [(u, v, round(100 * rng.normal())) for u, v in graph.edges])


def generate_3sat(variable_count, clause_count, rng):
    clauses = [
        ((rng.choice(variable_count, 3, replace=False) + 1) * rng.choice([-1, 1], 3)).tolist()
        for _ in range(clause_count)
    ]
    return SAT(variable_count, clauses)


def build_maxsat(variable_count, hard_clauses, weighted_clauses):
    clauses = [(clause, math.inf) for clause in hard_clauses] + weighted_clauses
    return Additive(variable_count, clauses=clauses, direction="minimize")


def generate_set_cover(set_count, element_count, sets_per_element, rng):
    hard_clauses = [(rng.choice(set_count, sets_per_element, replace=False) + 1).tolist() for _ in range(element_count)]
    costs = [([-variable], int(rng.integers(1, 101))) for variable in range(1, set_count + 1)]
    return build_maxsat(set_count, hard_clauses, costs)


def generate_planted_independent_set(clique_count, clique_size, rng):
    """Model RB (Xu and Li 2000). The first vertices of the cliques are independent, so the optimum is known."""
    vertices = np.arange(1, clique_count * clique_size + 1).reshape(clique_count, clique_size)
    edges = set()
    for clique in vertices.tolist():
        edges.update(combinations(clique, 2))
    for _ in range(int(MODEL_RB_DENSITY * clique_count * math.log(clique_count))):
        first, second = np.sort(rng.choice(clique_count, 2, replace=False))
        pair_indices = 1 + rng.choice(clique_size**2 - 1, clique_size**2 // 4, replace=False)
        i, j = np.divmod(pair_indices, clique_size)
        edges.update(zip(vertices[first, i].tolist(), vertices[second, j].tolist(), strict=True))
    rewards = [([vertex], 1) for vertex in range(1, vertices.size + 1)]
    return build_maxsat(vertices.size, [[-u, -v] for u, v in sorted(edges)], rewards)


def generate_auction(bid_count, item_count, rng):
    """A combinatorial auction: each bid is for a few nearby items, and accepted bids must not overlap."""
    bundles = [
        set(np.cumsum(rng.integers(1, 5, rng.integers(2, 8))) + rng.integers(item_count)) for _ in range(bid_count)
    ]
    conflicts = [[-u - 1, -v - 1] for u, v in combinations(range(bid_count), 2) if bundles[u] & bundles[v]]
    prices = [([bid + 1], int(len(bundle) * rng.integers(80, 120))) for bid, bundle in enumerate(bundles)]
    return build_maxsat(bid_count, conflicts, prices)


def generate_nk_landscape(n, k, rng):
    return Additive(n, [(rng.choice(n, k, replace=False), rng.integers(0, 1000, 2**k)) for _ in range(n)])


def generate_potts_grid(side, state_count, rng):
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
    tables = [(edge, rng.integers(0, 100, (state_count, state_count))) for edge in graph.edges]
    return Additive([state_count] * side**2, tables)


LARGE_PROBLEMS = {
    "±1 torus 32 × 32": lambda rng: Ising.spin_glass(1024, rng),
    "±1 torus 100 × 200, cut": lambda rng: generate_signed_maxcut(nx.grid_2d_graph(100, 200, periodic=True), rng),
    "Gaussian torus 50 × 50": lambda rng: generate_gaussian_spin_glass((50, 50), rng),
    "Gaussian torus 12 × 12 × 12": lambda rng: generate_gaussian_spin_glass((12, 12, 12), rng),
    "cut, 10,000 nodes of degree 2": lambda rng: generate_random_maxcut(10_000, 9999, rng),
    "cut, 5,000 nodes of degree 5": lambda rng: generate_random_maxcut(5000, 12_500, rng),
    "QUBO, 2,500 bits": lambda rng: generate_qubo(2500, 0.1, rng),
    "3-SAT, 5,000 × 4.15": lambda rng: generate_3sat(5000, 20_750, rng),
    "Max-3-SAT, 1,000 × 8": lambda rng: generate_3sat(1000, 8000, rng),
    "set cover, 5,000 sets": lambda rng: generate_set_cover(5000, 1000, 50, rng),
    "independent set, 40 × 19": lambda rng: generate_planted_independent_set(40, 19, rng),
    "auction, 2,000 bids": lambda rng: generate_auction(2000, 500, rng),
    "NK, 1,000 × 4": lambda rng: generate_nk_landscape(1000, 4, rng),
    "grid 30 × 30 of 5 states": lambda rng: generate_potts_grid(30, 5, rng),
}


def format_columns(*columns):
    """Return one line of text for each row of the stacked arrays."""
    return "\n".join(map(" ".join, np.column_stack(columns).astype(str).tolist())) + "\n"


def generate_problem_files(term_count, rng):
    """Yield (format name, text) for each format, with `term_count` terms over a quarter as many variables."""
    variable_count = term_count // 4
    literals = rng.integers(1, variable_count + 1, (term_count, 3)) * rng.choice([-1, 1], (term_count, 3))
    first = np.arange(term_count) // 4
    second = (first + 1 + np.arange(term_count) % 4 * 37) % variable_count  # four distinct edges from each variable
    weights = rng.integers(1, 100, term_count)
    terminators = np.zeros(term_count, int)
    sizes = f"{variable_count} {term_count}\n"
    yield "cnf", f"p cnf {sizes}" + format_columns(literals, terminators)
    yield "wcnf", format_columns(weights, literals, terminators)
    yield "ising", f"0 {'0' * variable_count}\n{term_count}\n" + format_columns(first, second, weights - 50)
    yield "qubo", f"1\n{sizes}" + format_columns(first + 1, second + 1, weights - 50)
    yield "maxcut", sizes + format_columns(first + 1, second + 1, weights)
    scopes = format_columns(np.full(term_count, 2), first, second)
    tables = format_columns(np.full(term_count, 4), rng.integers(1, 9, (term_count, 4)))
    yield "uai", f"MARKOV {variable_count} {'2 ' * variable_count} {term_count}\n{scopes}{tables}"
