"""Chapter 4 of the thesis: spin glasses, and the growth of the critical population size.

The constants named after a table or a figure hold its published values.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

import graphmodels as gm
from optimize.algorithms.generational.directed import EBNA
from optimize.algorithms.generational.markov import MNEDA, MNFDA, MTFDA
from optimize.core.arrays import Codes, Values
from optimize.experiments.summary import estimate_scaling_exponent
from optimize.operators.selection import Truncation
from optimize.problems import Deceptive, F3Deceptive, Ising
from optimize.reproduction.cells import Cell, create_summary_cells
from optimize.reproduction.context import DEFAULT_RUN_COUNT, ReproductionContext, create_shuffled_instances

ISING_ALGORITHMS = ("MN-EDA", "MN-EDA, known graph", "MN-FDA", "EBNA-K2", "MT-FDA")
INSTANCES_PER_SIZE = 4
# By the number of spins: each algorithm's mean evaluations on each of the thesis's own instances.
TABLE_4_6 = {
    16: (
        (362.4, 127.4, 219.5, 149.5, 176.9),
        (910.0, 362.7, 885.0, 924.6, 653.2),
        (587.3, 206.2, 774.8, 525.0, 380.5),
        (378.2, 130.4, 246.5, 139.0, 176.9),
    ),
    36: (
        (4496.7, 1970.7, 4939.4, 6089.0, 4173.9),
        (3967.7, 1733.4, 5230.0, 7142.8, 3658.5),
        (2799.5, 830.3, 2924.1, 2881.7, 2588.1),
        (3959.6, 1737.7, 6074.2, 7202.6, 4490.3),
    ),
    64: (
        (8956.8, 3838.3, 11376.8, 13793.7, 9908.1),
        (11251.7, 11649.5, 21071.0, 25702.3, 19235.8),
        (10012.8, 4607.6, 16188.9, 18834.6, 12574.3),
        (10701.9, 4347.8, 15095.1, 30687.7, 16213.8),
    ),
}
# For each algorithm: the number of instances on which it has rank 1 to 5.
TABLE_4_7 = ((1, 4, 3, 2, 2), (11, 1, 0, 0, 0), (0, 0, 2, 8, 2), (0, 2, 1, 1, 8), (0, 5, 6, 1, 0))
# By the number of Gibbs sweeps: the mean error on the edges that the ordered clique graph keeps, and on the others.
TABLE_4_1 = {0: (0.040, 0.298), 1: (0.056, 0.061), 100: (0.049, 0.054)}
SPIN_COUNT_4_1 = 16
SAMPLE_SIZE_4_1 = 1000
CONFIDENCE_4_1 = 0.99  # the weakest edge of the published table has χ² = 6.3
# MN-EDA on the largest f3deceptive, which is the only point of figure 4.4 that the thesis gives as numbers.
FIGURE_4_4 = {"n": 120, "population_size": 5650, "evaluations": 74151.6, "success_percent": 90}
# By the order of the deceptive function: the exponent of n in the evaluations.
FIGURE_4_5 = {3: 1.921, 4: 2.060, 5: 2.440}
# Each search for a critical size starts this far above that of the next smaller problem.
POPULATION_CARRY = 100


def _compute_pair_error(first_rows: Codes, second_rows: Codes, edge: tuple[int, int]) -> float:
    """Return the L1 distance between two samples' marginals of a pair of bits."""
    first, second = (np.bincount(rows[:, edge] @ [2, 1], minlength=4) / len(rows) for rows in (first_rows, second_rows))
    return float(np.abs(first - second).sum())


def _measure_edge_errors(seed: int) -> Iterator[tuple[int, bool, float]]:
    """Yield the Gibbs sweeps, whether the ordered clique graph keeps the edge, and the error, for one spin glass."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(2, size=(SAMPLE_SIZE_4_1, SPIN_COUNT_4_1))
    selected_rows = rows[Truncation()(-Ising.spin_glass(SPIN_COUNT_4_1, seed)(rows), rng)]
    graph = gm.independence_graph(selected_rows, confidence=CONFIDENCE_4_1)
    ordered_graph = gm.OrderedCliqueGraph(graph, regularize=False).fit(selected_rows).to_networkx()
    model = gm.KikuchiApproximation(graph, regularize=False).fit(selected_rows)
    for sweeps in TABLE_4_1:
        sample = np.asarray(model.sample(SAMPLE_SIZE_4_1, method=gm.Gibbs(sweeps, "random"), random_state=rng))
        for edge in graph.edges:
            yield sweeps, ordered_graph.has_edge(*edge), _compute_pair_error(selected_rows, sample, edge)


def reproduce_table_4_1(context: ReproductionContext) -> Iterator[Cell]:
    """The error in the pair marginals of a first selected set, on 4 × 4 spin glasses, for each edge that is learnt."""
    errors: dict[tuple[int, bool], list[float]] = {key: [] for key in product(TABLE_4_1, (True, False))}
    for seed in range(context.run_count or DEFAULT_RUN_COUNT):
        for sweeps, is_kept, error in _measure_edge_errors(seed):
            errors[sweeps, is_kept].append(error)
    for (sweeps, is_kept), edge_errors in errors.items():
        row = "edges that the ordering keeps" if is_kept else "the other edges"
        column = f"Kikuchi, {sweeps} cycles" if sweeps else "ordered cliques"
        mean_error = float(np.mean(edge_errors)) if edge_errors else np.nan
        yield Cell(row, column, "error", mean_error, TABLE_4_1[sweeps][0 if is_kept else 1])


def _measure_spin_glasses(context: ReproductionContext) -> dict[tuple[int, int], pd.Series]:
    """Return each algorithm's evaluations at its critical size, by the number of spins and the instance's seed."""
    evaluations = {}
    for n, seed in product(TABLE_4_6, range(INSTANCES_PER_SIZE)):
        glass = Ising.spin_glass(n, seed=seed).solved()
        algorithms = (MNEDA(), MNEDA(graph=glass.graph), MNFDA(), EBNA(variant="k2"), MTFDA())
        labeled_algorithms = dict(zip(ISING_ALGORITHMS, algorithms, strict=True))
        table = context.find_critical_populations(labeled_algorithms, glass, start=n * n // 8, largest=20_000)
        evaluations[n, seed] = table["evaluations"]
    return evaluations


def _compute_geometric_means(table: Values) -> Values:
    return np.exp(np.log(table).sum(axis=0) / max(1, len(table)))


def _create_evaluation_cells(row: str, measured: Values, published: Values) -> Iterator[Cell]:
    for label, value, published_value in zip(ISING_ALGORITHMS, measured, published, strict=True):
        yield Cell(row, label, "evaluations", value, published_value)


def reproduce_table_4_6(context: ReproductionContext) -> Iterator[Cell]:
    """Evaluations at the population that solves 90% of runs, by bisection. The spin glasses are not the thesis's."""
    evaluations = _measure_spin_glasses(context)
    measured = np.array(list(evaluations.values()))
    published = np.array([TABLE_4_6[n][seed] for n, seed in evaluations])
    for index, (n, seed) in enumerate(evaluations):
        yield from _create_evaluation_cells(f"n = {n}, instance {seed + 1}", measured[index], published[index])
    is_solved_by_all = np.isfinite(measured).all(axis=1)
    yield from _create_evaluation_cells(
        f"geometric mean of {is_solved_by_all.sum()}",
        _compute_geometric_means(measured[is_solved_by_all]),
        _compute_geometric_means(published[is_solved_by_all]),
    )


def reproduce_table_4_7(context: ReproductionContext) -> Iterator[Cell]:
    """How often each algorithm has each rank in table 4.6."""
    evaluations = _measure_spin_glasses(context)
    ranks = np.array([values.rank(method="first", na_option="bottom") for values in evaluations.values()])
    for index, label in enumerate(ISING_ALGORITHMS):
        for rank, published_count in enumerate(TABLE_4_7[index], 1):
            yield Cell(label, f"place {rank}", "instances", float((ranks[:, index] == rank).sum()), published_count)


def reproduce_figure_4_4(context: ReproductionContext) -> Iterator[Cell]:
    """The critical population on f3deceptive, by bisection up to 6,000; and MN-EDA at the published size."""
    algorithms = {"MN-EDA": MNEDA(), "MN-FDA": MNFDA()}
    ebna_variants = {f"EBNA-{variant}": EBNA(variant=variant) for variant in ("b", "local", "k2")}
    problems = {n: create_shuffled_instances(F3Deceptive(n)) for n in (15, 30, 60, 90, 120)}
    table = context.find_critical_populations(
        algorithms | ebna_variants, problems, start=300, carry=POPULATION_CARRY, largest=6000
    )
    for record in table.to_dict("records"):
        is_published = record["algorithm"] == "MN-EDA" and record["n"] == FIGURE_4_4["n"]
        for measure, key in (("population", "population_size"), ("evaluations", "evaluations")):
            published = FIGURE_4_4[key] if is_published else None
            yield Cell(f"n = {record['n']}", record["algorithm"], measure, record[key], published)
    n = int(FIGURE_4_4["n"])
    population_size = int(FIGURE_4_4["population_size"])
    summary = context.measure_algorithm(MNEDA(population_size=population_size), problems[n])
    yield from create_summary_cells(
        f"n = {n}, N = {population_size}", "MN-EDA", summary, [FIGURE_4_4["success_percent"]]
    )


def reproduce_figure_4_5(context: ReproductionContext) -> Iterator[Cell]:
    """MN-EDA's critical population on deceptive functions of order k, and the exponent of n in its evaluations."""
    for order, published_exponent in FIGURE_4_5.items():
        problems = {count: create_shuffled_instances(Deceptive(order * count, order)) for count in (4, 8, 12, 16)}
        initial_size = 25 * 2**order // 2  # in proportion to the states of a block
        table = context.find_critical_populations(
            MNEDA(), problems, start=initial_size, carry=POPULATION_CARRY, largest=50_000
        )
        column = f"k = {order}"
        for record in table.to_dict("records"):
            row = f"{record['problem']} blocks"
            yield Cell(row, column, "population", record["population_size"], None)
            yield Cell(row, column, "evaluations", record["evaluations"], None)
        yield Cell("all", column, "exponent", estimate_scaling_exponent(table), published_exponent)
