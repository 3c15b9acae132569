"""`eda run`: optimises the value that a program prints."""

import argparse
import json
import math
import shutil

import graphmodels as gm
import optimize
from optimize.algorithms.lookup import get_algorithm_class
from optimize.cli.output_paths import check_distinct_paths, check_table_output
from optimize.cli.signals import interrupt_on_sigterm
from optimize.cli.space_file import read_space
from optimize.core.space import make_space
from optimize.optimizer.result import Result

# Options that go unchanged to `maximize` or `minimize`.
FORWARDED_OPTIONS = (
    *("seed", "target", "max_evaluations", "max_generations", "time_limit", "noisy"),
    *("on_error", "timeout", "batch_size", "asynchronous", "checkpoint", "objective_id"),
)


def execute_command(arguments: argparse.Namespace) -> None:
    """Run the optimisation and report its result, also if an error or a signal ends it."""
    space = read_space(arguments.space)
    command = _create_objective(arguments)
    check_distinct_paths({"--checkpoint": arguments.checkpoint, "-o": arguments.output}, [arguments.space])
    check_table_output(arguments.output)
    check_distinct_paths({"-o": arguments.output}, command.find_files(make_space(space).choices_by_name))
    try:
        with interrupt_on_sigterm():
            result = getattr(optimize, arguments.direction)(
                command,
                space,
                algorithm=_create_algorithm(arguments.algorithm, arguments.population_size),
                workers=1 if arguments.workers is None else arguments.workers,
                progress=False if arguments.quiet else None,
                **{name: getattr(arguments, name) for name in FORWARDED_OPTIONS},
            )
    except (optimize.Interrupted, ValueError, OSError) as error:
        if partial_result := getattr(error, "result", None):
            _report_result(partial_result, arguments)
        raise
    _report_result(result, arguments)


def _create_objective(arguments: argparse.Namespace) -> optimize.Command:
    program = arguments.command[0]
    has_placeholder = "{" in program
    if not has_placeholder and not shutil.which(program):
        raise ValueError(f"{program} is not an executable program. One in the current directory needs the prefix ./")
    return optimize.Command(arguments.command, passing=arguments.passing, pattern=arguments.pattern)


def _create_algorithm(name: str, population_size: int | None) -> optimize.BaseAlgorithm | str:
    if population_size is None:
        return name
    if name == "auto":
        raise ValueError("--population-size needs a named EDA, such as --algorithm mn-eda")
    return get_algorithm_class("--algorithm", name)(population_size=population_size)


def _report_result(result: Result, arguments: argparse.Namespace) -> None:
    """Write the table and print the result. A failure of either does not lose the other."""
    try:
        if arguments.output and result.nfev:
            gm.write_table(result.evaluations, arguments.output)
    finally:
        if result.x is not None:
            print(_format_json(result) if arguments.json else _format_text(result), flush=True)


def _format_json(result: Result) -> str:
    report = {
        "solution": result.x,
        "value": result.fun if math.isfinite(result.fun) else None,
        "stderr": result.fun_stderr if math.isfinite(result.fun_stderr) else None,
        "evaluations": result.nfev,
        "failed": result.nfailed,
        "reused": result.nreused,
        "seconds": result.seconds,
        "stop_reason": result.stop_reason,
    }
    return json.dumps(report, default=str)


def _format_text(result: Result) -> str:
    if 0 < result.fun_stderr < math.inf:
        lines = [f"value: {result.fun:.6g} ± {result.fun_stderr:.2g}"]
    else:
        lines = [f"value: {str(result.fun).removesuffix('.0')}"]
    lines += [f"{name} = {json.dumps(value, default=str, ensure_ascii=False)}" for name, value in result.x.items()]
    lines.append(
        f"{result.nfev:,} evaluations ({result.nfailed:,} failed, {result.nreused:,} reused) "
        f"in {result.seconds:.1f} s ({result.stop_reason})"
    )
    return "\n".join(lines)
