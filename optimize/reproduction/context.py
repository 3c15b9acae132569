"""What the reproductions share: the thesis's common settings, its SAT instances, and the user's options."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from optimize.algorithms.generational.markov import UMDA
from optimize.core.candidate_source import BaseAlgorithm
from optimize.experiments.comparison import experiment, trials
from optimize.experiments.population import critical_population
from optimize.experiments.runner import TrialOptions
from optimize.problems import SAT, Problem
from optimize.problems.io.dimacs import read_cnf

DEFAULT_RUN_COUNT = 100  # as in most tables of the thesis
# The thesis states a limit only for SAT. Its slowest mean on any other problem is under 20 generations.
DEFAULT_MAX_GENERATIONS = 30
SHUFFLE_COUNT = 10  # enough that no one order of the variables decides a result

# The thesis's settings for SATLIB's uf20-91 formulas.
UF20_POPULATION_SIZE = 500
UF20_MAX_GENERATIONS = 25
# A formula's difficulty class is the first whose maximum covers UMDA's success rate in percent, over so many runs.
UF20_MAX_SUCCESS_PERCENT = {"I": 20, "II": 50, "III": 75, "IV": 90, "V": 100}
UF20_CLASSIFICATION_RUN_COUNT = 20
UF20_RUN_COUNT = 500  # for a whole class, whose formulas the seeds take in rotation


class DifficultyClass(NamedTuple):
    """The uf20-91 formulas of one class of table 2.2, and UMDA's mean success rate on them."""

    formulas: list[SAT]
    success_percent: float


def create_shuffled_instances(problem: Problem) -> list[Problem]:
    """Return permutations of the variables, so that no algorithm gains from ties that favour adjacent variables."""
    return [problem.shuffled(seed) for seed in range(SHUFFLE_COUNT)]


@dataclass
class ReproductionContext:
    """Runs the experiments of a table, counting repeated solutions as evaluations as the thesis does.

    Attributes
    ----------
    run_count : int or None
        The user's number of runs for each cell, which overrides the table's own.
    """

    run_count: int | None
    satlib_directory: Path | None
    options: TrialOptions

    def _get_options(self, max_generations: int) -> TrialOptions:
        return {**self.options, "max_generations": max_generations}

    def measure_algorithms[Key](
        self,
        algorithms: Mapping[Key, BaseAlgorithm],
        instances: Any,
        run_count: int = DEFAULT_RUN_COUNT,
        max_generations: int = DEFAULT_MAX_GENERATIONS,
    ) -> dict[Key, dict[Any, Any]]:
        """Return each algorithm's row of `summarize` on a problem, or on a list of its instances."""
        summary = experiment(
            dict(enumerate(algorithms.values())),
            {"": instances},
            self.run_count or run_count,
            count="nproposed",
            **self._get_options(max_generations),
        )
        return dict(zip(algorithms, summary.to_dict("records"), strict=True))

    def measure_algorithm(self, algorithm: BaseAlgorithm, instances: Any, **limits: int) -> dict[Any, Any]:
        """`measure_algorithms` for one algorithm."""
        return self.measure_algorithms({0: algorithm}, instances, **limits)[0]

    def find_critical_populations(self, algorithms: Any, problems: Any, **settings: Any) -> pd.DataFrame:
        """Call `critical_population` with the common settings."""
        settings |= self._get_options(DEFAULT_MAX_GENERATIONS)
        run_count = self.run_count or DEFAULT_RUN_COUNT
        return critical_population(algorithms, problems, run_count, count="nproposed", **settings)

    def read_formulas(self, pattern: str, expected_count: int | None = None) -> list[SAT]:
        """Read the SATLIB files whose names match the glob pattern, in the order of their numbers."""
        if self.satlib_directory is None:
            raise ValueError("this table needs SATLIB's uf20-91 and aim files. Pass their directory with --satlib.")
        paths = sorted(self.satlib_directory.rglob(pattern), key=lambda path: (len(path.name), path.name))
        if not paths or (expected_count is not None and len(paths) != expected_count):
            raise ValueError(
                f"{self.satlib_directory} has {len(paths)} files named {pattern}, "
                f"expected {expected_count or 'at least 1'}"
            )
        return list(map(read_cnf, paths))

    @cached_property
    def uf20_classes(self) -> dict[str, DifficultyClass]:
        """The classification of table 2.2."""
        formulas = self.read_formulas("uf20-*.cnf")
        runs = trials(
            UMDA(population_size=UF20_POPULATION_SIZE),
            dict(enumerate(formulas)),
            UF20_CLASSIFICATION_RUN_COUNT,
            **self._get_options(UF20_MAX_GENERATIONS),
        )
        percents = 100 * runs.groupby("problem")["success"].sum().to_numpy(float) / UF20_CLASSIFICATION_RUN_COUNT
        class_indices = np.searchsorted(list(UF20_MAX_SUCCESS_PERCENT.values()), percents)
        classes = {}
        for class_index, name in enumerate(UF20_MAX_SUCCESS_PERCENT):
            members = np.flatnonzero(class_indices == class_index)
            mean_percent = percents[members].mean() if len(members) else math.nan
            classes[name] = DifficultyClass([formulas[index] for index in members], mean_percent)
        return classes

    def measure_uf20_success[Key](self, algorithms: Mapping[Key, BaseAlgorithm], class_name: str) -> dict[Key, float]:
        """Return each algorithm's success rate on a class of uf20-91 in percent, or NaN if the class is empty."""
        formulas = self.uf20_classes[class_name].formulas
        if not formulas:
            return dict.fromkeys(algorithms, math.nan)
        summaries = self.measure_algorithms(algorithms, formulas, UF20_RUN_COUNT, UF20_MAX_GENERATIONS)
        return {key: 100 * summary["success_rate"] for key, summary in summaries.items()}
