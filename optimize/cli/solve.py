"""`eda solve`: optimises the problem in a file."""

import argparse
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import optimize
from graphmodels.utils.subcommands import print_message
from optimize.algorithms.lookup import get_algorithm_class
from optimize.cli.signals import interrupt_on_sigterm
from optimize.cli.solve_output import create_report, format_json, format_text
from optimize.core.problem_formats import infer_format
from optimize.core.values import SIGNS
from optimize.optimizer.result import Result
from optimize.problems import SAT, Additive


class _ExactValueCallback:
    """Follows the exact value of the incumbent, which may be an integer that a float would round.

    It returns whether that value reaches `target`. With `prints_costs` it prints each new value as an `o` line.
    """

    def __init__(self, problem: Additive, target: float | None, *, prints_costs: bool) -> None:
        self._problem = problem
        self._target = target
        self._prints_costs = prints_costs
        self._incumbent: Any = None
        self._value = math.inf

    def __call__(self, result: Result) -> bool:
        if result.feasible and (self._incumbent is None or (self._incumbent != result.x).any()):
            self._incumbent = result.x
            self._value = self._problem.exact_value(result.x)
            if self._prints_costs:
                print(f"o {self._value}", flush=True)
        sign = SIGNS[self._problem.direction]
        return self._incumbent is not None and self._target is not None and sign * self._value >= sign * self._target


def execute_command(arguments: argparse.Namespace) -> None:
    """Solve the file and print the result, also if a signal ends the run."""
    path = arguments.file
    problem = optimize.read_problem(path, arguments.format, problem=arguments.problem, evidence=arguments.evidence)
    format_name = str(arguments.format or infer_format(path))
    if format_name == "uai" and arguments.evidence is None and Path(f"{path}.evid").exists():
        print_message(f"eda: note: {path}.evid is not used unless --evidence names it")
    target = _resolve_target(arguments.target, problem)
    is_wcnf = format_name == "wcnf"
    needs_exact_target = problem.known_terms.exceeds_float_precision
    callback = _ExactValueCallback(
        problem, target if needs_exact_target else None, prints_costs=is_wcnf and not arguments.json
    )
    interruption = None
    try:
        with interrupt_on_sigterm():
            result = getattr(optimize, problem.direction)(
                problem,
                algorithm=_create_algorithm(arguments, problem),
                seed=arguments.seed,
                progress=False,
                target=None if needs_exact_target else target,
                max_evaluations=arguments.max_evaluations,
                max_generations=arguments.max_generations,
                time_limit=arguments.time_limit,
                callback=callback if is_wcnf else None,
            )
    except optimize.Interrupted as error:
        interruption = error
        result = error.result
    has_reached_target = callback(result)  # also prints an improvement within the last generation
    if has_reached_target and result.stop_reason == "callback":
        result = replace(result, stop_reason="target")
    report = create_report(problem, result, format_name)
    print(format_json(report) if arguments.json else format_text(report, problem, format_name), flush=True)
    if interruption:
        raise interruption


def _resolve_target(target: float | None, problem: Additive) -> float | None:
    """Return the value at which to stop. A satisfied formula needs no further search."""
    if target is not None and math.isnan(target):
        raise ValueError("--target must be a number, not nan")
    if not isinstance(problem, SAT):
        return target
    return problem.n_clauses if target is None else min(target, problem.n_clauses)


def _create_algorithm(arguments: argparse.Namespace, problem: Additive) -> optimize.BaseAlgorithm:
    settings: dict[str, Any] = {"population_size": arguments.population_size}
    if arguments.algorithm == "auto":
        return optimize.GreyBox(**settings)
    if arguments.local_search and isinstance(problem, SAT):
        settings["local_search"] = optimize.SATLocalSearch(problem)
    elif arguments.local_search:
        settings["local_search"] = optimize.LocalSearch(problem)
    return get_algorithm_class("--algorithm", arguments.algorithm)(**settings)
