"""Chapter 2 of the thesis: mixtures of trees. The constants named after a table hold its published values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

import graphmodels as gm
from optimize.algorithms.generational.base import GenerationalAlgorithm
from optimize.algorithms.generational.directed import LFDA
from optimize.algorithms.generational.markov import MTFDA, TreeFDA
from optimize.operators.selection import Truncation
from optimize.problems import BigJump, Deceptive, F3Deceptive, IsoTorus, NF3Deceptive, OneMax, Problem, Symmetric
from optimize.reproduction.cells import SUCCESS_PERCENT, Cell, create_summary_cells
from optimize.reproduction.context import (
    UF20_MAX_SUCCESS_PERCENT,
    UF20_POPULATION_SIZE,
    ReproductionContext,
    create_shuffled_instances,
)

EM_START_COUNT = 10  # EM has local optima, so figure 2.2 takes the best of several fits
# The grid of MT-FDA's settings, with the thesis's symbols.
OVERFIT_THRESHOLDS = (0.75, 1)  # γ
TREE_COUNTS = (2, 3, 4, 5, 6)  # m
PRIORS = (0, 1)  # r
CONFIDENCES = (0, 0.75, 1)  # α
# For each class of uf20-91: the number of formulas, and UMDA's success rate in percent.
TABLE_2_2 = {"I": (97, 3.80), "II": (114, 24.23), "III": (85, 49.09), "IV": (171, 77.12), "V": (532, 98.68)}
# Success rates in percent: of Tree-FDA by r and α, and of MT-FDA by γ and m, with a column for each r and α.
TREE_TABLE_2_3 = {(0, 0): 52.23, (0, 0.75): 51.11, (1, 0): 52.18, (1, 0.75): 50.64}
TABLE_2_3 = {
    (0.75, 2): (61.68, 56.69, 56.28, 60.36, 57.50, 56.40),
    (0.75, 3): (61.96, 59.28, 58.39, 61.51, 59.41, 57.03),
    (0.75, 4): (61.24, 58.89, 56.64, 61.10, 59.48, 57.21),
    (0.75, 5): (59.56, 57.76, 56.28, 59.16, 57.32, 55.46),
    (0.75, 6): (57.87, 56.49, 55.75, 57.27, 56.25, 53.94),
    (1, 2): (61.92, 58.49, 57.00, 62.47, 58.87, None),
    (1, 3): (63.03, 61.35, 59.80, 63.77, 61.37, 60.03),
    (1, 4): (63.34, 61.94, 59.82, 63.43, 61.75, 60.37),
    (1, 5): (60.80, 61.67, 59.75, 61.13, 60.17, 59.45),
    (1, 6): (59.84, 59.44, 59.14, 59.60, 59.49, 58.62),
}
# How often a setting is the best, with a column for each population size and r.
POPULATION_SIZES_2_4 = (100, 500)
TABLE_2_4 = {
    "r": (0, 150, 78, 72),
    "α = 0": (50, 0, 44, 41),
    "α = 0.75": (0, 43, 6, 9),
    "α = 1": (0, 7, 0, 0),
    "γ = 0.75": (75, 5, 2, 1),
    "γ = 1": (0, 70, 73, 74),
}
# The success rate and the generations on each function. A key below 1 is LFDA's α, and any other the number of trees.
TABLE_2_6 = {
    0.75: ((99, 5.03), (100, 5.28), (100, 5.04)),
    0.5: ((99, 5.68), (91, 5.74), (98, 5.30)),
    0.25: ((81, 6.46), (51, 6.19), (80, 5.82)),
    1: ((100, 5.42), (100, 5.71), (100, 5.51)),
    2: ((100, 5.37), (97, 5.57), (100, 5.27)),
    4: ((100, 5.31), (88, 5.52), (93, 5.30)),
    6: ((88, 6.19), (69, 6.10), (76, 5.86)),
}
TABLE_2_7 = {
    0.75: ((62, 5.66), (61, 4.54), (74, 6.67)),
    0.5: ((94, 4.92), (80, 4.45), (87, 5.97)),
    0.25: ((96, 4.84), (97, 4.00), (94, 5.36)),
    1: ((92, 5.54), (45, 6.28), (70, 6.32)),
    2: ((93, 5.89), (58, 6.08), (90, 5.8)),
    3: ((89, 6.22), (67, 5.91), (93, 5.53)),
    4: ((87, 6.25), (71, 5.84), (95, 5.37)),
    6: ((83, 6.56), (73, 6.05), (97, 5.30)),
    10: ((59, 7.15), (63, 6.19), (96, 5.50)),
}
# n, the population size, the truncation, the choice variable, the successful runs, and the generations.
RUN_COUNT_2_8 = 30
TABLE_2_8 = (
    (31, 2500, 0.15, None, 24, 8.96),
    (46, 3000, 0.15, None, 21, 11.57),
    (61, 3000, 0.25, None, 12, 19.80),
    (31, 1500, 0.15, 0, 30, 3.10),
    (46, 1500, 0.15, 0, 28, 6.25),
    (61, 2500, 0.25, 0, 23, 10.48),
)


class _GridPoint(NamedTuple):
    """One combination of MT-FDA's parameters."""

    max_overfit: float
    n_components: int
    prior: float
    confidence: float


class _FunctionSettings(NamedTuple):
    """A column of table 2.6 or 2.7."""

    problem: Problem
    population_size: int
    truncation_ratio: float


def reproduce_figure_2_2(context: ReproductionContext) -> Iterator[Cell]:
    """The probability of the optimum of f3deceptive, n = 9, under Boltzmann's distribution and fits to it."""
    problem = F3Deceptive(9)
    states = np.array(list(product((0, 1), repeat=problem.n)))  # the optimum is the last
    for inverse_temperature in (1, 2, 4, 8, 16, 32):
        row = f"1/T = {inverse_temperature}"
        weights = np.exp(inverse_temperature * (problem(states) - problem.optimum))
        yield Cell(row, "exact", "p(optimum)", weights[-1] / weights.sum(), None)
        for tree_count in (1, 2, 4):
            models = [
                gm.MixtureOfTrees(tree_count, prior=0, regularize=False, random_state=seed).fit(states, None, weights)
                for seed in range(EM_START_COUNT)
            ]
            best_model = max(models, key=lambda model: model.log_likelihoods_.max())
            column = f"{tree_count} trees" if tree_count > 1 else "tree"
            yield Cell(row, column, "p(optimum)", np.exp(best_model.score(states[-1:])), None)


def reproduce_table_2_2(context: ReproductionContext) -> Iterator[Cell]:
    """Classes of uf20-91 by UMDA's success rate, from 20 runs on each formula."""
    for name, (formulas, percent) in context.uf20_classes.items():
        published_count, published_percent = TABLE_2_2[name]
        yield Cell(f"class {name}", "UMDA", "formulas", len(formulas), published_count)
        yield Cell(f"class {name}", "UMDA", SUCCESS_PERCENT, percent, published_percent)


def _build_mixture_grid(population_size: int) -> dict[_GridPoint, MTFDA]:
    points = map(_GridPoint._make, product(OVERFIT_THRESHOLDS, TREE_COUNTS, PRIORS, CONFIDENCES))
    return {point: MTFDA(population_size=population_size, **point._asdict()) for point in points}


def reproduce_table_2_3(context: ReproductionContext) -> Iterator[Cell]:
    """Tree-FDA and MT-FDA on class I of uf20-91, by prior r, confidence α, overfit threshold γ and trees m."""
    trees = {
        (prior, confidence): TreeFDA(population_size=UF20_POPULATION_SIZE, prior=prior, confidence=confidence)
        for prior, confidence in TREE_TABLE_2_3
    }
    tree_percents = context.measure_uf20_success(trees, "I")
    mixture_percents = context.measure_uf20_success(_build_mixture_grid(UF20_POPULATION_SIZE), "I")
    columns = {key: "r = {}, α = {}".format(*key) for key in product(PRIORS, CONFIDENCES)}
    for key, column in columns.items():
        yield Cell("Tree-FDA", column, SUCCESS_PERCENT, tree_percents.get(key, np.nan), TREE_TABLE_2_3.get(key))
    for (threshold, tree_count), published_percents in TABLE_2_3.items():
        row = f"MT-FDA, γ = {threshold}, m = {tree_count}"
        for (key, column), published in zip(columns.items(), published_percents, strict=True):
            percent = mixture_percents[_GridPoint(threshold, tree_count, *key)]
            yield Cell(row, column, SUCCESS_PERCENT, percent, published)


def _compute_win_fraction(percent: float, competing_percents: list[float]) -> float:
    """Return 1 for the best of the competitors, which include `percent`, divided among ties. Return 0 for any other."""
    best_percent = max(competing_percents)
    return 1 / competing_percents.count(best_percent) if percent == best_percent else 0.0


def reproduce_table_2_4(context: ReproductionContext) -> Iterator[Cell]:
    """How often each setting of MT-FDA is the best with the others fixed, over the five classes. Ties are shared."""
    win_counts: defaultdict[tuple[str, int, float], float] = defaultdict(float)
    for population_size, class_name in product(POPULATION_SIZES_2_4, UF20_MAX_SUCCESS_PERCENT):
        percents = context.measure_uf20_success(_build_mixture_grid(population_size), class_name)
        for point, percent in percents.items():
            competitors_by_row = {
                "r": [point._replace(prior=value) for value in PRIORS],
                f"α = {point.confidence}": [point._replace(confidence=value) for value in CONFIDENCES],
                f"γ = {point.max_overfit}": [point._replace(max_overfit=value) for value in OVERFIT_THRESHOLDS],
            }
            for row, competitors in competitors_by_row.items():
                competing_percents = [percents[competitor] for competitor in competitors]
                win_counts[row, population_size, point.prior] += _compute_win_fraction(percent, competing_percents)
    for row, published_counts in TABLE_2_4.items():
        for (size, prior), published in zip(product(POPULATION_SIZES_2_4, PRIORS), published_counts, strict=True):
            yield Cell(row, f"N = {size}, r = {prior}", "times best", win_counts[row, size, prior], published)


def _create_labeled_algorithm(
    key: float, population_size: int, selection: Truncation
) -> tuple[str, GenerationalAlgorithm]:
    """Return LFDA with α = `key` if that is below 1, and otherwise the EDA on `key` trees."""
    if key < 1:
        return f"LFDA, α = {key}", LFDA(population_size=population_size, selection=selection, alpha=key)
    if key == 1:
        return "Tree-FDA", TreeFDA(population_size=population_size, selection=selection)
    return f"MT-FDA, m = {key}", MTFDA(population_size=population_size, selection=selection, n_components=int(key))


def reproduce_figure_2_3(context: ReproductionContext) -> Iterator[Cell]:
    """Success on each class of uf20-91. The published figures of class I are those of table 2.3."""
    algorithms = dict(
        _create_labeled_algorithm(count, UF20_POPULATION_SIZE, Truncation()) for count in (1, *TREE_COUNTS)
    )
    default_column = list(product(PRIORS, CONFIDENCES)).index((1, 0))
    published_percents = [TREE_TABLE_2_3[1, 0], *(TABLE_2_3[1, count][default_column] for count in TREE_COUNTS)]
    for name in UF20_MAX_SUCCESS_PERCENT:
        percents = context.measure_uf20_success(algorithms, name)
        for (label, percent), published in zip(percents.items(), published_percents, strict=True):
            yield Cell(f"class {name}", label, SUCCESS_PERCENT, percent, published if name == "I" else None)


def _reproduce_function_table(
    context: ReproductionContext,
    table: Mapping[float, tuple[tuple[float, float], ...]],
    functions: dict[str, _FunctionSettings],
) -> Iterator[Cell]:
    for function_index, (name, (problem, population_size, ratio)) in enumerate(functions.items()):
        algorithms = dict(_create_labeled_algorithm(key, population_size, Truncation(ratio)) for key in table)
        summaries = context.measure_algorithms(algorithms, create_shuffled_instances(problem))
        for (label, summary), published_row in zip(summaries.items(), table.values(), strict=True):
            yield from create_summary_cells(label, name, summary, published_row[function_index])


def reproduce_table_2_6(context: ReproductionContext) -> Iterator[Cell]:
    """MT-FDA and LFDA on functions of the number of ones: n = 30, N = 200, truncation 0.3."""
    functions = {cls.__name__: _FunctionSettings(cls(30), 200, 0.3) for cls in (OneMax, BigJump, Symmetric)}
    return _reproduce_function_table(context, TABLE_2_6, functions)


def reproduce_table_2_7(context: ReproductionContext) -> Iterator[Cell]:
    """MT-FDA and LFDA on deceptive functions and IsoTorus, with the settings of table 2.5."""
    functions = {
        "Deceptive4": _FunctionSettings(Deceptive(32, 4), 1000, 0.15),
        "Deceptive5": _FunctionSettings(Deceptive(30, 5), 2000, 0.05),
        "IsoTorus": _FunctionSettings(IsoTorus(36), 1000, 0.15),
    }
    return _reproduce_function_table(context, TABLE_2_7, functions)


def reproduce_table_2_8(context: ReproductionContext) -> Iterator[Cell]:
    """Two trees on Nf3dec, with the first variable as their choice variable or with a hidden one."""
    for n, population_size, ratio, choice_variable, success_count, generations in TABLE_2_8:
        algorithm = MTFDA(population_size=population_size, selection=Truncation(ratio), choice_variable=choice_variable)
        summary = context.measure_algorithm(algorithm, NF3Deceptive(n), run_count=RUN_COUNT_2_8)
        column = "hidden" if choice_variable is None else "observed"
        published = (success_count / (RUN_COUNT_2_8 / 100), generations)
        yield from create_summary_cells(f"n = {n}", column, summary, published)
