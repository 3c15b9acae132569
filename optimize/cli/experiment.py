"""`eda experiment`: compares algorithms on problems, and prints a summary table."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import graphmodels as gm
import optimize
from graphmodels.utils.figures import open_figure
from optimize import problems
from optimize.cli.output_paths import FIGURE_SIZE, check_experiment_outputs
from optimize.cli.specifications import build_from_specification
from optimize.core.problem_formats import infer_format
from optimize.experiments.runner import TrialOptions
from optimize.experiments.tasks import convert_to_task

# These classes need data, and not only a size.
GENERIC_PROBLEM_NAMES = ("SAT", "Additive", "Ising", "Problem")
# `--shuffle` builds at most this many permutations, which further seeds reuse.
MAX_SHUFFLED_INSTANCES = 100


def execute_command(arguments: argparse.Namespace) -> None:
    """Run the experiment, write the requested files, and print the summary."""
    algorithms = {text: _build_algorithm(text, arguments.population_size) for text in arguments.algorithms}
    tasks = {text: _build_tasks(text, arguments) for text in arguments.problems}
    check_experiment_outputs(arguments, map(Path, arguments.problems))
    with open_figure(arguments.plot, FIGURE_SIZE) as figure:
        try:
            summary, runs = _run_experiment(algorithms, tasks, arguments)
        except TypeError as error:  # here it is bad input, which exits with one message
            raise ValueError(error) from None
        if arguments.output:
            gm.write_table(summary, arguments.output)
        if figure and runs is not None and len(tasks) == 1:
            left_axes, right_axes = figure.subplots(1, 2)
            optimize.plot_convergence(runs, arguments.count, ax=left_axes)
            optimize.plot_run_lengths(runs, arguments.count, ax=right_axes)
        elif figure and "evaluations" in summary:
            left_axes, right_axes = figure.subplots(1, 2)
            optimize.plot_scaling(summary, "population_size" if arguments.critical else "ert", ax=left_axes)
            optimize.plot_scaling(summary, ax=right_axes)
    print(summary.to_string(index=False, float_format="{:.6g}".format, na_rep="-"))


def _run_experiment(
    algorithms: dict[str, Any], tasks: dict[str, list[optimize.Task]], arguments: argparse.Namespace
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the summary and the single runs. A search for critical populations has only a summary."""
    options: TrialOptions = {
        "max_evaluations": arguments.max_evaluations,
        "max_generations": arguments.max_generations,
        "time_limit": arguments.time_limit,
        "workers": arguments.workers,
        "checkpoint": arguments.checkpoint,
        "progress": not arguments.quiet,
    }
    if arguments.critical:
        summary = optimize.critical_population(
            algorithms, tasks, arguments.seeds, method=arguments.critical, count=arguments.count, **options
        )
        return summary, None
    runs = optimize.trials(algorithms, tasks, arguments.seeds, **options)
    return optimize.summarize(runs, arguments.count), runs


def _build_algorithm(specification: str, population_size: int | None) -> Any:
    has_population = population_size is not None and not specification.startswith("auto")
    defaults = {"population_size": population_size} if has_population else {}
    return build_from_specification(specification, optimize.ALGORITHMS, "--algorithms", defaults)


def _create_spin_glass(n: int, seed: int = 0) -> problems.Ising:
    return problems.Ising.spin_glass(n, seed).solved()


def _get_problem_factories() -> dict[str, Callable[..., Any]]:
    names = [name for name in problems.__all__ if name not in GENERIC_PROBLEM_NAMES]
    return {name.lower(): getattr(problems, name) for name in names} | {"spinglass": _create_spin_glass}


def _load_instances(specification: str, format_name: str | None) -> list[Any]:
    """Return the problems of a file, of a directory of files, or of a specification such as OneMax(30)."""
    path = Path(specification)
    if "(" in specification or not (path.exists() or infer_format(path)):
        return [build_from_specification(specification, _get_problem_factories(), "--problems", {})]
    if not path.is_dir():
        return [optimize.read_problem(path, format_name)]
    files = [file for file in path.iterdir() if file.is_file() and (format_name or infer_format(file))]
    return [optimize.read_problem(file, format_name) for file in sorted(files)]


def _build_tasks(specification: str, arguments: argparse.Namespace) -> list[optimize.Task]:
    instances = _load_instances(specification, arguments.format)
    if arguments.shuffle and len(instances) == 1 and isinstance(instances[0], problems.Problem):
        instances = [instances[0].shuffled(seed) for seed in range(min(arguments.seeds, MAX_SHUFFLED_INSTANCES))]
    try:
        tasks = [convert_to_task(instance) for instance in instances]
    except TypeError as error:
        raise ValueError(f"{specification}: {error}") from None
    return tasks if arguments.target is None else [replace(task, target=arguments.target) for task in tasks]
