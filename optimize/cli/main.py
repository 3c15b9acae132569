"""The argument parser of the `eda` command. A subcommand's module is imported when it runs, so `--help` is fast."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from graphmodels.utils.subcommands import run_subcommand
from optimize.core.problem_formats import VALUE_NAMES


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return run_subcommand(_create_parser(), argv)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="eda", description="Estimation of distribution algorithms.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_solve_command(subparsers)
    _add_run_command(subparsers)
    _add_experiment_command(subparsers)
    _add_reproduce_command(subparsers)
    return parser


def _add_subcommand(subparsers: Any, name: str, summary: str, **parser_options: str) -> argparse.ArgumentParser:
    """Add a subcommand that calls `execute_command` in the module `optimize.cli.<name>`."""
    parser_options.setdefault("description", summary)
    parser: argparse.ArgumentParser = subparsers.add_parser(name, help=summary, **parser_options)
    parser.set_defaults(action=lambda arguments: import_module(f"optimize.cli.{name}").execute_command(arguments))
    return parser


def _parse_number(text: str) -> float:
    """Keep an integer exact, since a cost may exceed the precision of a float."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, not {text!r}") from None


def _add_limit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", type=_parse_number, metavar="V", help="stop at this value or a better one")
    parser.add_argument(
        "--population-size", type=int, metavar="N", help="of a named EDA; by default it doubles at each restart"
    )
    parser.add_argument("--max-evaluations", type=int, metavar="N")
    parser.add_argument("--max-generations", type=int, metavar="N")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS")


def _add_format_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=VALUE_NAMES, help="by default, a file's extension")


def _add_single_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--algorithm", default="auto", metavar="NAME", help="an EDA such as umda, mt-fda or mn-eda")
    parser.add_argument("--seed", type=int, metavar="S")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    _add_limit_options(parser)


def _add_multiple_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="processes; by default one for each core")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="stores finished runs, to resume from them")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="also write the table, as .csv or .parquet")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="write a plot, as .png, .svg or .pdf")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def _add_experiment_command(subparsers: Any) -> None:
    parser = _add_subcommand(subparsers, "experiment", "compare algorithms on problems, over paired seeds")
    _add_multiple_run_options(parser)
    for option, examples in (
        ("--algorithms", "umda, 'mt-fda(n_components=4, selection=Truncation(0.3))' or your own module:name"),
        ("--problems", "'Deceptive(32, 4)', 'SpinGlass(36)', a file, a directory of files or your own module:name"),
    ):
        parser.add_argument(
            option, nargs="+", action="extend", required=True, metavar="NAME", help=f"such as {examples}"
        )
    parser.add_argument("--seeds", "--runs", type=int, default=30, metavar="N", help="runs of each pair; by default 30")
    _add_format_option(parser)
    _add_limit_options(parser)
    parser.add_argument("--shuffle", action="store_true", help="permute a function's variables for each run")
    parser.add_argument("--count", choices=("nfev", "nproposed"), default="nfev", help="nproposed includes repeats")
    parser.add_argument(
        "--critical", choices=("bisection", "steps"), help="find the population size that solves 90%% of runs"
    )


def _add_reproduce_command(subparsers: Any) -> None:
    parser = _add_subcommand(subparsers, "reproduce", "rerun a table of the thesis, beside its published values")
    _add_multiple_run_options(parser)
    parser.add_argument("table", nargs="?", help="such as 2.7, fig4.3 or elitism; omit it to list them")
    parser.add_argument("--runs", "--seeds", type=int, metavar="N", help="for each cell; by default as in the thesis")
    parser.add_argument("--satlib", type=Path, metavar="DIRECTORY", help="contains SATLIB's uf20-91 and aim files")


def _add_solve_command(subparsers: Any) -> None:
    parser = _add_subcommand(
        subparsers,
        "solve",
        "optimise the problem in a file",
        description="Solves a SAT, MaxSAT, Ising, QUBO, Max-Cut or UAI file, which may be compressed. With no limit it "
        "ends within about ten seconds. Ctrl-C prints the best solution so far.",
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--problem", type=int, metavar="K", help="which problem of a QUBO file; by default the first")
    parser.add_argument("--evidence", type=Path, metavar="FILE", help="for a UAI model")
    parser.add_argument("--local-search", action="store_true", help="improve each solution of a named EDA")
    _add_format_option(parser)
    _add_single_run_options(parser)


def _add_run_command(subparsers: Any) -> None:
    parser = _add_subcommand(
        subparsers,
        "run",
        "optimise the value that a program prints",
        usage="%(prog)s --space FILE [options] -- COMMAND ...",
        description="Runs the command for each solution, and reads the value from the last line that it prints. In its "
        "arguments {name} stands for a variable's value, and the other variables are added as --name=value.",
    )
    parser.set_defaults(direction="maximize")
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    parser.add_argument(
        "--space", type=Path, required=True, metavar="FILE", help="TOML: name = [choices] for each variable"
    )
    directions = parser.add_mutually_exclusive_group()
    for direction, summary in (("maximize", "find the largest value: the default"), ("minimize", "find the smallest")):
        directions.add_argument(f"--{direction}", dest="direction", action="store_const", const=direction, help=summary)
    parser.add_argument(
        "--pass", dest="passing", choices=("arguments", "json"), default="arguments", help="json: on standard input"
    )
    parser.add_argument("--pattern", metavar="REGEX", help="its first group is the value, such as 'time: (\\S+)'")
    parser.add_argument("--noisy", action="store_true", help="the same solution may give another value")
    parser.add_argument(
        "--on-error", choices=("raise", "fail"), default="raise", help="fail: count a failure and continue"
    )
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="kill one evaluation, which then fails")
    parser.add_argument("--workers", type=int, metavar="N", help="commands that run at once; by default 1")
    parser.add_argument("--batch-size", type=int, metavar="N", help="by default the number of workers")
    parser.add_argument("--asynchronous", action="store_true", help="never wait for the rest of a batch")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="stores each evaluation, to resume from them")
    parser.add_argument("--objective-id", metavar="ID", help="runs with the same ID share a checkpoint's values")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write every evaluation, as .csv or .parquet")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    _add_single_run_options(parser)
