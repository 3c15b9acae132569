"""The subcommands `graphmodels fit`, `score`, `sample`, `impute` and `show`."""

import argparse
import sys
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import graphmodels as gm
from graphmodels.cli.choices import MODELS
from graphmodels.cli.tables.data_file import DataFile, annotate_errors, parse_markers
from graphmodels.data.cell_text import find_columns, match_labels
from graphmodels.data.domain import Domain, create_unknown_state_error, format_preview
from graphmodels.io.table_files import check_table_path, write_table
from graphmodels.utils.atomic import check_output_path
from graphmodels.utils.checks import check_integer
from graphmodels.utils.display import format_label
from graphmodels.utils.figures import FIGURE_SIZE, open_figure
from graphmodels.utils.subcommands import print_message


def _check_table_output(path: Path | None, input_paths: list[Path | None]) -> None:
    if path is not None:
        check_table_path(path)
        check_output_path(path, input_paths)


def _find_variable(name: str, variables: Sequence[Hashable]) -> Hashable:
    return variables[find_columns([name], variables)[0]]


def _find_edges(name_pairs: list[list[str]], variables: Sequence[Hashable]) -> list[tuple[Hashable, ...]] | None:
    return [tuple(_find_variable(name, variables) for name in pair) for pair in name_pairs] or None


def _create_estimator(arguments: argparse.Namespace, variables: Sequence[Hashable]) -> gm.DensityEstimator:
    model: gm.DensityEstimator = getattr(gm, MODELS[arguments.model])(random_state=arguments.seed)
    if "n_components" in model.get_params():
        model.set_params(n_components="auto")
    for option, parameter, value in (
        ("--components", "n_components", arguments.components),
        ("--prior", "prior", arguments.prior),
        ("--effort", "effort", arguments.effort),
        ("--require", "required_edges", _find_edges(arguments.require, variables)),
        ("--forbid", "forbidden_edges", _find_edges(arguments.forbid, variables)),
    ):
        if value is None:
            continue
        if parameter not in model.get_params():
            raise ValueError(f"{option} does not apply to --model {arguments.model}")
        model.set_params(**{parameter: value})
    return model


def run_fit(arguments: argparse.Namespace) -> None:
    check_output_path(arguments.output, [arguments.data, arguments.validation])
    if arguments.validation and arguments.model != "auto":
        raise ValueError("--validation applies only to --model auto")
    rows = DataFile(arguments.data, arguments).rows
    options = {}
    model = _create_estimator(arguments, list(rows) if isinstance(rows, pd.DataFrame) else range(rows.shape[1]))
    if arguments.validation:
        with annotate_errors(arguments.data):
            baseline = gm.Independent().fit(rows)  # infers the states against which the file is read
        options["validation"] = DataFile(arguments.validation, arguments, baseline).rows
    with annotate_errors(arguments.data), gm.config_context(progress=not arguments.quiet and sys.stderr.isatty()):
        model.fit(rows, **options)
    if (markers := parse_markers(arguments)) is not None:
        model.missing_markers_ = markers
    model.save(arguments.output)
    if not arguments.quiet:
        names = format_preview(list(model.states_))
        print_message(f"fitted {type(model).__name__} to {len(rows):,} rows of the columns {names}")


def run_score(arguments: argparse.Namespace) -> None:
    model = gm.load(arguments.model)
    is_per_row = arguments.rows or arguments.anomaly
    rows = DataFile(arguments.data, arguments, model, keep_all_rows=is_per_row).rows
    with annotate_errors(arguments.data):
        if not len(rows):
            raise ValueError("the file has no rows")
        if arguments.anomaly:
            scores = model.anomaly_score(rows)
            stderr = np.zeros(1)
        else:
            scores, stderr = model.score_samples(rows, return_stderr=True)
    print(*(scores.tolist() if is_per_row else [f"{scores.mean():.12g}"]), sep="\n")
    if stderr.any():
        print_message(
            f"{np.count_nonzero(stderr):,} rows' scores are estimates, with standard errors up to {stderr.max():.2g}"
        )


def _split_assignment(assignment: str, variables: Sequence[Hashable]) -> tuple[str, str]:
    """Split COLUMN=VALUE, where either may contain "=", at the first sign that follows the name of a variable."""
    splits = [(assignment[:index], assignment[index + 1 :]) for index, sign in enumerate(assignment) if sign == "="]
    if not splits:
        raise ValueError(f"--evidence takes COLUMN=VALUE, not {assignment!r}")
    return next(((name, text) for name, text in splits if match_labels([name], variables, None) != [-1]), splits[0])


def _parse_evidence(assignments: list[str], domain: Domain) -> dict[Any, Any]:
    evidence: dict[Any, Any] = {}
    for assignment in assignments:
        name, text = _split_assignment(assignment, domain.variables)
        variable = _find_variable(name, domain.variables)
        states = domain.states[domain.get_variable_index(variable)]
        (code,) = match_labels([text], states, None)
        if code < 0:
            raise create_unknown_state_error(variable, text, states)
        if evidence.setdefault(variable, states[code]) != states[code]:
            raise ValueError(f"--evidence gives column {variable!r} two values")
    return evidence


def run_sample(arguments: argparse.Namespace) -> None:
    _check_table_output(arguments.output, [arguments.model])
    model = gm.load(arguments.model)
    row_count = check_integer("-n", arguments.n, 0)
    with annotate_errors(arguments.model):
        evidence = _parse_evidence(arguments.evidence, model.schema_.domain)
        rows = model.sample(row_count, evidence, random_state=arguments.seed)
    write_table(rows, arguments.output)


def run_impute(arguments: argparse.Namespace) -> None:
    _check_table_output(arguments.output, [arguments.model, arguments.data])
    model = gm.load(arguments.model)
    data = DataFile(arguments.data, arguments, model, keep_all_rows=True)
    with annotate_errors(arguments.data):
        imputed = model.impute(data.rows, arguments.method, random_state=arguments.seed)
    data.write_imputed(imputed, model.schema_.domain, arguments.output)
    missing_count = np.count_nonzero(data.rows.isna())
    advice = "" if missing_count else "; if the file marks them with a label, give --missing"
    print_message(f"filled {missing_count:,} missing values in {len(data.rows):,} rows{advice}")


def run_show(arguments: argparse.Namespace) -> None:
    if arguments.output:
        check_output_path(arguments.output, [arguments.model])
    model = gm.load(arguments.model)
    edge_count = check_integer("--top", arguments.top, 1)
    # The figure is written first, so that a closed standard output cannot lose it.
    with open_figure(arguments.output, FIGURE_SIZE) as figure, annotate_errors(arguments.model):
        table = model.dependencies()
        if figure:
            model.plot(arguments.kind, ax=figure.subplots())
    print(f"{type(model).__name__} over {model.n_features_in_:,} columns, with {len(table):,} edges")
    if len(table):
        print("\nThe strongest dependencies, by mutual information in nats:")
    for first, second, information in table.head(edge_count).itertuples(index=False):
        print(f"  {information:.3f}  {format_label(first)} -- {format_label(second)}")
    if isinstance(model, gm.AutoDensity) and len(model.summary_):
        print("\n" + model.summary_.reset_index().to_string(index=False, float_format="{:.3f}".format))
