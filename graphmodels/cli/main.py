"""The argument parser of the `graphmodels` command."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from graphmodels.cli.choices import METHODS, MODELS
from graphmodels.utils.subcommands import run_subcommand

MODEL_HELP = "a file that `graphmodels fit` or `model.save` wrote"
OUTPUT_HELP = "a .csv, .tsv, .csv.gz, .parquet or .npy file; by default CSV on standard output"


def _add_command(commands: Any, module: str, name: str, summary: str, description: str = "") -> argparse.ArgumentParser:
    """Add the subcommand `name`, which imports `module` when it runs and calls its function `run_<name>`."""
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=description or summary)
    parser.set_defaults(
        action=lambda arguments: getattr(import_module(f"graphmodels.cli.{module}"), f"run_{name}")(arguments)
    )
    return parser


def _add_table_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a table: CSV (also .gz, .bz2, .xz, .zst, .zip), .parquet or .npy")
    reading = parser.add_argument_group("reading the table")
    reading.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="TEXT",
        help="markers of a missing value besides an empty cell, as in NA,-9, or '' for none; by default those given to "
        "fit, or else ?, NA, N/A, #N/A, nan, NULL and their usual variants",
    )
    reading.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns; by default inferred",
    )
    reading.add_argument("--skip-rows", type=int, default=0, metavar="N", help="lines above the table, such as a title")
    reading.add_argument("--separator", metavar="C", help="one character, tab or space; by default inferred")
    reading.add_argument(
        "--encoding", default="utf-8", metavar="NAME", help="such as cp1252 or utf-16; by default utf-8"
    )
    reading.add_argument("--case", choices=("ignore", "keep"), help="whether labels such as Red and red are one or two")
    reading.add_argument(
        "--drop",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a column to ignore; with no header, its index from 0",
    )
    reading.add_argument(
        "--keep-empty-rows", action="store_true", help="count empty rows and blank lines as rows of missing values"
    )


def _add_seed_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, metavar="S", help="the random seed, for a reproducible result")


def _parse_component_count(text: str) -> int | str:
    return text if text == "auto" else int(text)


def _add_fit_command(commands: Any) -> None:
    fit = _add_command(commands, "density", "fit", "learn a model of a table")
    _add_table_arguments(fit)
    fit.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model file to write")
    fit.add_argument(
        "--model", choices=MODELS, default="auto", help="by default auto, which selects and combines models"
    )
    _add_seed_argument(fit)
    fit.add_argument("--validation", type=Path, metavar="DATA", help="for auto: rows used only for model selection")
    fit.add_argument("--effort", type=float, help="for auto: scales the limit on its work; by default 1")
    fit.add_argument("--components", type=_parse_component_count, metavar="K", help="for a mixture; by default auto")
    fit.add_argument("--prior", type=float, help="the smoothing strength; by default 1")
    for option, purpose in (("--require", "must"), ("--forbid", "must not")):
        fit.add_argument(
            option, nargs=2, action="append", default=[], metavar="COLUMN", help=f"two columns that {purpose} be joined"
        )
    fit.add_argument(
        "--categorical",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a column whose values are all states, however many",
    )
    fit.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def _add_model_commands(commands: Any) -> None:
    """Add the subcommands that take a model file."""
    score = _add_command(commands, "density", "score", "print the mean log-likelihood of a table's rows")
    sample = _add_command(commands, "density", "sample", "generate rows")
    impute = _add_command(commands, "density", "impute", "fill in a table's missing values")
    show = _add_command(commands, "density", "show", "print the strongest dependencies, and draw them")
    for parser in (score, sample, impute, show):
        parser.add_argument("model", type=Path, help=MODEL_HELP)
    for parser in (score, impute):
        _add_table_arguments(parser)
    for parser in (sample, impute):
        parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=OUTPUT_HELP)
        _add_seed_argument(parser)
    score.add_argument("--rows", action="store_true", help="print each row's log-likelihood instead")
    score.add_argument("--anomaly", action="store_true", help="print each row's anomaly score instead")
    sample.add_argument("-n", "--rows", dest="n", type=int, default=10, help="the number of rows; by default 10")
    sample.add_argument(
        "--evidence", nargs="+", action="extend", default=[], metavar="COLUMN=VALUE", help="values to condition on"
    )
    impute.add_argument(
        "--method", choices=("mode", "sample"), default="mode", help="the most probable values, or a random draw"
    )
    show.add_argument("--top", type=int, default=20, metavar="K", help="the number of edges to print; by default 20")
    show.add_argument("-o", "--output", type=Path, metavar="PICTURE", help="a .png, .svg or .pdf file to draw")
    show.add_argument("--kind", choices=("graph", "cliques", "regions"), default="graph", help="what to draw")


def _add_infer_command(commands: Any) -> None:
    description = "Prints the result in the format of the UAI competitions, where log Z is in base 10."
    infer = _add_command(commands, "infer", "infer", "answer a query on a UAI model", description)
    infer.add_argument("model", type=Path, help="a UAI file")
    infer.add_argument(
        "--task",
        type=str.lower,
        choices=METHODS,
        default="mar",
        help="marginals (the default), log Z, or the most probable state",
    )
    infer.add_argument(
        "--evidence",
        nargs="+",
        action="extend",
        default=[],
        metavar="E",
        help="a UAI evidence file, or VARIABLE=STATE pairs",
    )
    infer.add_argument("--method", choices=dict.fromkeys(METHODS["mar"] + METHODS["pr"]), default="exact")
    infer.add_argument("--seed", type=int, metavar="S", help="for gibbs and ais")
    infer.add_argument("--memory-limit", type=float, metavar="GIB", help="for exact inference, in GiB")
    infer.add_argument("--json", action="store_true", help="print one JSON object")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, by default the process's arguments, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="graphmodels", description="Models of categorical tables, and Markov networks."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_fit_command(commands)
    _add_model_commands(commands)
    _add_infer_command(commands)
    return run_subcommand(parser, argv)
