"""The files that a command writes. They are validated before it does any work."""

import argparse
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from graphmodels.io.table_files import check_table_path

FIGURE_SIZE = (11, 4.5)  # in inches, for two panels side by side


def _is_same_file(first: Path, second: Path) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def check_table_output(path: Path | None) -> None:
    """Raise ValueError or OSError if a table of results could not be written to `path`."""
    if path is None:
        return
    if ".npy" in map(str.lower, path.suffixes):
        raise ValueError(f"-o {path}: a .npy file cannot hold named columns. Use .csv or .parquet.")
    check_table_path(path)


def check_distinct_paths(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """Raise ValueError if an output, given by its option, would overwrite another output or an input."""
    used_paths = [("the input", path) for path in inputs]
    for option, output in outputs.items():
        if output is None:
            continue
        for description, path in used_paths:
            if _is_same_file(output.expanduser(), path):
                raise ValueError(f"{option} {output} would overwrite {description} {path}. Pass a different path.")
        used_paths.append((option, output.expanduser()))


def check_experiment_outputs(arguments: argparse.Namespace, inputs: Iterable[Path]) -> None:
    """Validate the output options that `eda experiment` and `eda reproduce` share."""
    outputs = {"--checkpoint": arguments.checkpoint, "-o": arguments.output, "--plot": arguments.plot}
    check_distinct_paths(outputs, inputs)
    check_table_output(arguments.output)
