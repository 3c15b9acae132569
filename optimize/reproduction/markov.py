"""Chapters 3 and 4 of the thesis: Markov network EDAs on test functions and SAT. Also Ochoa's table on elitism.

The constants named after a table hold its published values.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from optimize.algorithms.generational.base import GenerationalAlgorithm
from optimize.algorithms.generational.directed import BOA, EBNA, LFDA, PADA2
from optimize.algorithms.generational.markov import FDA, MKEDA, MNEDA, MNFDA, MTFDA, UMDA, TreeFDA
from optimize.operators.selection import Truncation
from optimize.problems import HIFF, SAT, BigJump, Cuban5, Deceptive, F3Deceptive, IsoPeak, IsoTorus, OneMax, Problem
from optimize.problems.sat import SATLocalSearch
from optimize.reproduction.cells import SUCCESS_PERCENT, Cell, create_summary_cells
from optimize.reproduction.context import UF20_POPULATION_SIZE, ReproductionContext, create_shuffled_instances

# For each function: the algorithm (a number is LFDA's α), the population size and the success rate in percent.
# FDA* has the true graph.
TABLE_3_1: dict[str, tuple[Problem, list[tuple[Any, int, int]]]] = {
    "OneMax": (
        OneMax(30),
        [
            ("UMDA", 30, 75),
            (0.25, 100, 2),
            (0.5, 100, 38),
            (0.75, 100, 80),
            (0.25, 200, 71),
            ("MN-FDA", 30, 72),
            ("MN-FDA", 100, 98),
        ],
    ),
    "BigJump": (
        BigJump(30),
        [
            ("UMDA", 200, 100),
            (0.25, 200, 58),
            (0.5, 200, 96),
            (0.75, 200, 100),
            (0.25, 400, 100),
            ("MN-FDA", 100, 92),
            ("MN-FDA", 200, 100),
        ],
    ),
    "Deceptive4": (
        Deceptive(32, 4),
        [
            ("UMDA", 800, 0),
            ("FDA*", 100, 81),
            (0.25, 800, 92),
            (0.5, 800, 72),
            (0.75, 800, 12),
            ("MN-FDA", 600, 90),
            ("MN-FDA", 800, 100),
        ],
    ),
}
FUNCTIONS_4_2: dict[str, Problem] = {
    "f3deceptive": F3Deceptive(36),
    "Deceptive3": Deceptive(36, 3),
    "Deceptive4": Deceptive(36, 4),
    "IsoPeak": IsoPeak(36),
    "IsoTorus": IsoTorus(36),
}
POPULATION_SIZE_4_2 = 1000  # not stated; it is that of table 2.5 for these sizes
# By the Gibbs sampler's initialisation and sweeps: the success rate and the generations on each function.
TABLE_4_2 = {
    ("random", 2): ((1, 13.00), (4, 15.00), (4, 10.00), (51, 12.43), (97, 8.42)),
    ("random", 4): ((56, 14.80), (67, 13.39), (61, 13.98), (100, 5.98), (98, 6.03)),
    ("random", 6): ((80, 13.76), (87, 11.77), (98, 10.70), (99, 5.73), (96, 6.04)),
    ("random", 8): ((96, 12.95), (95, 10.79), (100, 9.38), (98, 5.85), (90, 5.04)),
    ("random", 12): ((98, 11.97), (100, 6.91), (99, 8.43), (94, 5.66), (88, 4.68)),
    ("random", 16): ((95, 11.44), (99, 5.69), (97, 8.14), (87, 6.19), (95, 5.14)),
    ("random", 20): ((91, 10.78), (100, 5.87), (95, 8.10), (77, 6.35), (90, 4.25)),
    ("ordered", 0): ((78, 7.78), (100, 4.70), (92, 5.58), (60, 5.03), (80, 5.90)),
    ("ordered", 1): ((94, 8.69), (100, 4.77), (99, 5.64), (70, 4.78), (90, 4.86)),
    ("ordered", 2): ((89, 8.56), (100, 4.78), (100, 5.53), (86, 5.37), (95, 4.43)),
    ("ordered", 3): ((92, 9.44), (100, 4.87), (100, 5.67), (89, 6.56), (98, 4.59)),
    ("ordered", 4): ((87, 8.67), (100, 4.82), (100, 5.96), (95, 7.32), (95, 4.33)),
    ("ordered", 5): ((87, 9.04), (100, 4.88), (99, 5.99), (97, 6.55), (96, 4.59)),
}
# By the number of Gibbs sweeps: the success rate with 1 to 5 components.
TABLE_4_3 = {
    1: (72.78, 84.11, 78.63, 75.84, 72.96),
    2: (73.98, 89.04, 84.90, 81.29, 78.60),
    3: (72.25, 89.28, 84.82, 81.05, 79.10),
    4: (74.11, 88.70, 84.20, 79.92, 77.88),
}
# The thesis's settings for SATLIB's aim formulas. An algorithm with its own population size gets the longer limit.
AIM_RUN_COUNT = 10
AIM_POPULATION_SIZE = 1000
AIM_MAX_GENERATIONS = 50
AIM_LARGE_POPULATION_MAX_GENERATIONS = 200
AIM_FORMULAS_PER_SIZE = 4
# In how many of ten runs each of the eight aim formulas was satisfied.
TABLE_4_4: dict[str, tuple[GenerationalAlgorithm, tuple[int, ...]]] = {
    "UMDA": (UMDA(), (0, 1, 2, 8, 0, 0, 0, 0)),
    "Tree-FDA": (TreeFDA(), (1, 3, 6, 10, 0, 0, 0, 1)),
    "MT-FDA, m = 2": (MTFDA(), (3, 4, 10, 10, 0, 0, 0, 2)),
    "MT-FDA, m = 4": (MTFDA(n_components=4), (5, 8, 9, 10, 0, 0, 0, 2)),
    "MT-FDA, m = 4, no local search": (MTFDA(n_components=4), (0, 1, 2, 2, 0, 0, 0, 0)),
}
TABLE_4_5: dict[str, tuple[GenerationalAlgorithm, tuple[int, ...]]] = {
    "FDA": (FDA(), (0, 6, 7, 9, 0, 0, 0, 2)),
    "MN-FDA": (MNFDA(), (2, 7, 8, 9, 0, 0, 0, 3)),
    "MN-EDA": (MNEDA(), (1, 9, 9, 10, 0, 0, 0, 2)),
    "MN-EDA, 3 cycles": (MNEDA(sweeps=3), (8, 8, 10, 8, 0, 0, 0, 0)),
    "MK-EDA, m = 2": (MKEDA(), (2, 9, 10, 10, 0, 0, 0, 2)),
    "MK-EDA, m = 4, N = 5000": (MKEDA(n_components=4, population_size=5000), (10, 10, 10, 10, 0, 1, 0, 6)),
}
# The problem, the population size, the runs, and for MN-EDA, LFDA and BOA the successes, generations and evaluations.
TABLE_4_8 = (
    (HIFF(32), 700, 30, ((30, 4.90, 3426.1), (30, 4.86, 3402.8), (30, 4.1, 2865.9))),
    (HIFF(64), 1300, 30, ((30, 9.43, 12254.9), (26, 8.5, 11735.3), (26, 8.5, 11041.9))),
    (HIFF(128), 4300, 30, ((30, 16.30, 69931.4), (29, 12.27, 52774.9), (20, 15.0, 64485.0))),
    (Cuban5(37), 1850, 30, ((30, 6.40, 11834.6), (27, 5.85, 10830.9), (20, 6.85, 12678.8))),
    (Cuban5(69), 9600, 30, ((30, 9.23, 88631.8), (27, 8.70, 83547.9), (23, 9.65, 92651.2))),
    (Cuban5(101), 23600, 10, ((10, 11.90, 280829.0), (10, 10.90, 257230.0), (10, 12.4, 292627.0))),
)
# By elitism and probabilistic elitism: the success rate, the generations and the evaluations.
ELITISM_TABLE = {
    (0, 0): (79, 6.75, 3375),
    (150, 0): (100, 7.04, 2614),
    (300, 0): (100, 9.07, 2114),
    (450, 0): (20, 14.90, None),
    (300, 5): (96, 8.05, 1945),
    (300, 10): (98, 7.36, 1835),
}


def reproduce_table_3_1(context: ReproductionContext) -> Iterator[Cell]:
    """MN-FDA beside UMDA, LFDA and FDA with the true graph. Each function has the truncation of table 2.5."""
    for function_name, (problem, rows) in TABLE_3_1.items():
        selection = Truncation(0.15 if function_name == "Deceptive4" else 0.3)
        named_algorithms = {"UMDA": UMDA(), "MN-FDA": MNFDA(), "FDA*": FDA(graph=problem.graph)}
        for key, population_size, published_percent in rows:
            label = key if key in named_algorithms else f"LFDA, α = {key}"
            algorithm = named_algorithms.get(key) or LFDA(alpha=key)
            algorithm = replace(algorithm, population_size=population_size, selection=selection)
            instances = problem if key == "FDA*" else create_shuffled_instances(problem)
            summary = context.measure_algorithm(algorithm, instances)
            row = f"{label}, N = {population_size}"
            yield from create_summary_cells(row, function_name, summary, [published_percent])


def reproduce_table_4_2(context: ReproductionContext) -> Iterator[Cell]:
    """MN-EDA by the start and the cycles of its Gibbs sampler: n = 36, and N = 1000, which is our guess."""
    algorithms = {
        (init, sweeps): MNEDA(population_size=POPULATION_SIZE_4_2, init=init, sweeps=sweeps)
        for init, sweeps in TABLE_4_2
    }
    for function_index, (function_name, problem) in enumerate(FUNCTIONS_4_2.items()):
        summaries = context.measure_algorithms(algorithms, create_shuffled_instances(problem))
        for (init, sweeps), summary in summaries.items():
            published = TABLE_4_2[init, sweeps][function_index]
            yield from create_summary_cells(f"{init}, {sweeps} cycles", function_name, summary, published)


def reproduce_figure_4_3(context: ReproductionContext) -> Iterator[Cell]:
    """Success rates at the settings of table 4.2, from which the published ones come."""
    defaults = {
        "MN-EDA": MNEDA(),
        "MN-FDA": MNFDA(),
        "EBNA-B": EBNA(variant="b"),
        "EBNA-local": EBNA(),
        "LFDA": LFDA(),
        "UMDA": UMDA(),
    }
    algorithms = {label: replace(default, population_size=POPULATION_SIZE_4_2) for label, default in defaults.items()}
    for function_index, (function_name, problem) in enumerate(FUNCTIONS_4_2.items()):
        if function_name == "Deceptive3":  # not in the figure
            continue
        published = {
            "MN-EDA": TABLE_4_2["ordered", 1][function_index][0],
            "MN-FDA": TABLE_4_2["ordered", 0][function_index][0],
        }
        if function_name != "IsoTorus":
            published["UMDA"] = 0
        for label, summary in context.measure_algorithms(algorithms, create_shuffled_instances(problem)).items():
            yield from create_summary_cells(function_name, label, summary, [published.get(label)])


def reproduce_table_4_3(context: ReproductionContext) -> Iterator[Cell]:
    """MK-EDA on class I of uf20-91, with Gibbs sampling from a random start. With one component it is MN-EDA."""
    for sweeps, published_percents in TABLE_4_3.items():
        settings: dict[str, Any] = {"population_size": UF20_POPULATION_SIZE, "init": "random", "sweeps": sweeps}
        algorithms: dict[int, GenerationalAlgorithm] = {1: MNEDA(**settings)}
        algorithms |= {count: MKEDA(n_components=count, **settings) for count in range(2, len(published_percents) + 1)}
        percents = context.measure_uf20_success(algorithms, "I")
        for (component_count, percent), published in zip(percents.items(), published_percents, strict=True):
            yield Cell(f"{sweeps} cycles", f"m = {component_count}", SUCCESS_PERCENT, percent, published)


def _read_aim_formulas(context: ReproductionContext) -> dict[str, SAT]:
    formulas = {}
    for variable_count in (50, 100):
        pattern = f"aim-{variable_count}-3_4-yes1-?.cnf"
        for file_number, formula in enumerate(context.read_formulas(pattern, AIM_FORMULAS_PER_SIZE), 1):
            formulas[f"aim-{variable_count}-{file_number}"] = formula
    return formulas


def _reproduce_aim_table(
    context: ReproductionContext, table: dict[str, tuple[GenerationalAlgorithm, tuple[int, ...]]]
) -> Iterator[Cell]:
    formulas = _read_aim_formulas(context)
    percent_per_run = 100 / AIM_RUN_COUNT
    for label, (algorithm, published_counts) in table.items():
        max_generations = AIM_LARGE_POPULATION_MAX_GENERATIONS if algorithm.population_size else AIM_MAX_GENERATIONS
        sized_algorithm = replace(algorithm, population_size=algorithm.population_size or AIM_POPULATION_SIZE)
        total_percent = 0.0
        for (formula_name, formula), published_count in zip(formulas.items(), published_counts, strict=True):
            local_search = None if "no local search" in label else SATLocalSearch(formula)
            summary = context.measure_algorithm(
                replace(sized_algorithm, local_search=local_search),
                formula,
                run_count=AIM_RUN_COUNT,
                max_generations=max_generations,
            )
            percent = 100 * summary["success_rate"]
            total_percent += percent
            yield Cell(formula_name, label, SUCCESS_PERCENT, percent, percent_per_run * published_count)
        published_mean = percent_per_run * sum(published_counts) / len(formulas)
        yield Cell("all", label, SUCCESS_PERCENT, total_percent / len(formulas), published_mean)


def reproduce_table_4_4(context: ReproductionContext) -> Iterator[Cell]:
    """The aim formulas, with the local search of algorithm 4.6: N = 1000, 50 generations."""
    return _reproduce_aim_table(context, TABLE_4_4)


def reproduce_table_4_5(context: ReproductionContext) -> Iterator[Cell]:
    """As table 4.4, for the Markov network algorithms. The last has 200 generations."""
    return _reproduce_aim_table(context, TABLE_4_5)


def reproduce_table_4_8(context: ReproductionContext) -> Iterator[Cell]:
    """MN-EDA, LFDA and BOA on HIFF and Cuban5."""
    for problem, population_size, run_count, published_rows in TABLE_4_8:
        algorithms = {
            "MN-EDA": MNEDA(population_size=population_size),
            "LFDA": LFDA(population_size=population_size),
            "BOA": BOA(population_size=population_size),
        }
        summaries = context.measure_algorithms(algorithms, create_shuffled_instances(problem), run_count)
        row = f"{type(problem).__name__}-{problem.n}, N = {population_size}"
        for (label, summary), (success_count, *means) in zip(summaries.items(), published_rows, strict=True):
            yield from create_summary_cells(row, label, summary, [100 * success_count / run_count, *means])


def reproduce_elitism_table(context: ReproductionContext) -> Iterator[Cell]:
    """Ochoa's table: PADA2 on f3deceptive, n = 18, N = 500, truncation 0.3, by elitism and probabilistic elitism."""
    pada = PADA2(population_size=500, selection=Truncation(0.3))
    algorithms = {key: replace(pada, elitism=key[0], probabilistic_elitism=key[1]) for key in ELITISM_TABLE}
    for key, summary in context.measure_algorithms(algorithms, create_shuffled_instances(F3Deceptive(18))).items():
        yield from create_summary_cells("{} and {}".format(*key), "PADA2", summary, ELITISM_TABLE[key])
