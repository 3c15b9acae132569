"""Command-line parsing, data loading, generated inputs, timing and Markdown tables for the benchmarks."""

import argparse
import importlib
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import graphmodels as gm

COPY_PROBABILITY = 0.6  # in `generate_table`: strong dependence, with enough noise that nearly all rows are distinct


def parser(description):
    """Return an argument parser whose first argument is the directory of public data and baselines."""
    argument_parser = argparse.ArgumentParser(description=description)
    argument_parser.add_argument("shared", type=Path, help="the directory that contains data/ and yardsticks/")
    return argument_parser


def yardstick(shared_directory, module_name):
    """Import a module of baselines from the directory yardsticks/."""
    sys.path.insert(0, str(shared_directory / "yardsticks"))
    return importlib.import_module(module_name)


def run_selected_benchmark(description, benchmarks):
    """Run the function that the command's only argument names in the dict `benchmarks`."""
    argument_parser = argparse.ArgumentParser(description=description)
    argument_parser.add_argument("part", choices=benchmarks)
    benchmarks[argument_parser.parse_args().part]()


def list_density_datasets(shared_directory):
    return sorted(path.name.split(".")[0] for path in (shared_directory / "data/density").glob("*.train.csv.gz"))


def load_density_dataset(shared_directory, name, split):
    table = pd.read_csv(shared_directory / f"data/density/{name}.{split}.csv.gz", header=None, dtype=np.uint8)
    return np.ascontiguousarray(table.to_numpy())


def load_uai(path):
    """Return the network, its evidence, and its published marginals or None."""
    evidence_path = Path(f"{path}.evid")
    marginals_path = Path(f"{path}.MAR")
    evidence = gm.read_uai_evidence(evidence_path) if evidence_path.exists() else {}
    marginals = gm.read_uai_result(marginals_path) if marginals_path.exists() else None
    return gm.read_uai(path), evidence, marginals


def generate_ising_grid(side, rng, coupling=1.0, field=1.0, torus=False):
    """Return the factors of a square grid, with parameters uniform within ±`coupling` and ±`field`."""
    spins = np.array([-1.0, 1.0])
    grid = np.arange(side * side).reshape(side, side)
    factors = [((variable,), np.exp(rng.uniform(-field, field) * spins)) for variable in range(side * side)]
    for lines in (grid, grid.T):
        edges = np.stack([lines, np.roll(lines, -1, axis=1)], axis=-1)
        if not torus:
            edges = edges[:, :-1]
        for edge in edges.reshape(-1, 2).tolist():
            factors.append((tuple(edge), np.exp(rng.uniform(-coupling, coupling) * np.outer(spins, spins))))
    return factors


def generate_table(row_count, column_count, state_count, seed=0):
    """Return codes from a mixture of two trees: a column usually copies an earlier one, chosen by the row's class."""
    rng = np.random.default_rng(seed)
    columns = rng.integers(state_count, size=(column_count, row_count), dtype=np.uint8)
    is_majority_class = rng.integers(3, size=row_count) > 0
    for index in range(1, column_count):
        source = np.where(is_majority_class, *columns[rng.integers(index, size=2)])
        np.copyto(columns[index], source, where=rng.random(row_count, np.float32) < COPY_PROBABILITY)
    return np.ascontiguousarray(columns.T)


def time_call(function, *arguments, **keywords):
    """Return the result of one call, and its duration in seconds."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - start


def measure_min_seconds(function, min_total_seconds=0.5, min_repeats=3):
    """Return the shortest duration of `function()`, repeating it until both minimums are reached."""
    durations = []
    while len(durations) < min_repeats or sum(durations) < min_total_seconds:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def format_cell(cell):
    """Format a float with at least three significant digits, and anything else by `str`."""
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.3g}" if cell < 999 else f"{cell:,.0f}"


def print_row(*cells):
    print("|", " | ".join(map(format_cell, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
