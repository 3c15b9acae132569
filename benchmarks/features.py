"""The time of each public feature on generated inputs, in milliseconds, compared with a simple baseline."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import (
    generate_ising_grid,
    generate_table,
    measure_min_seconds,
    print_header,
    print_row,
    run_selected_benchmark,
)
from instances import generate_problem_files
from scipy import sparse
from sklearn.base import clone

import graphmodels as gm
import optimize

# Rows, columns and states.
TABLE_SHAPES = {
    "bits, small": (300, 12, 2),
    "bits, large": (50_000, 100, 2),
    "5 states, small": (300, 12, 5),
    "5 states, large": (50_000, 50, 5),
}
ESTIMATORS = [
    gm.Independent(),
    gm.ChowLiuTree(),
    gm.Chain(),
    gm.MarginalProduct(),
    gm.Polytree(),
    gm.BayesianNetwork(),
    gm.JunctionTree(),
    gm.OrderedCliqueGraph(),
    gm.KikuchiApproximation(),
    gm.MixtureOfTrees(max_iter=10, random_state=0),
    gm.MixtureOfKikuchi(max_iter=3, random_state=0),
    gm.AutoDensity(effort=0.03, random_state=0),
]
MISSING_FRACTION = 0.05
POPULATION_SIZE = 500
GENERATION_COUNT = 8
DEFAULT_OPTIMIZER_GENERATION_COUNT = 40  # its generations are smaller


def measure_milliseconds(function, *arguments, **keywords):
    """Return the time of a call, or the name of the error with which the library rejects it."""
    try:
        return 1000 * measure_min_seconds(partial(function, *arguments, **keywords), 0.05, min_repeats=1)
    except (MemoryError, gm.ConvergenceError) as error:
        return type(error).__name__


def add_missing_values(table):
    return np.where(np.random.default_rng(0).random(table.shape) < MISSING_FRACTION, np.nan, table)


def count_pairs(table):
    indicators = (table[:, :, None] == np.arange(1, table.max() + 1)).reshape(len(table), -1).astype(np.float32)
    return indicators.T @ indicators


def sum_lookups(table):
    return np.ones(9).take(table).sum(axis=1)


def benchmark_estimators():
    """Time each query of each estimator. The NumPy baseline counts pairs, sums lookups, and draws uniform codes."""
    for name, shape in TABLE_SHAPES.items():
        table = generate_table(*shape)
        incomplete_table = add_missing_values(table[:2000])
        print_header(name, "fit", "score", "sample", "marginals", "most probable", "impute", "anomaly", "save", "load")
        print_row(
            "NumPy",
            measure_milliseconds(count_pairs, table),
            measure_milliseconds(sum_lookups, table),
            measure_milliseconds(np.random.default_rng(0).integers, 5, size=table.shape, dtype=np.uint8),
            *[""] * 6,
        )
        for model in map(clone, ESTIMATORS):
            with tempfile.NamedTemporaryFile() as file:
                calls = [
                    (model.fit, table),
                    (model.score_samples, table),
                    (model.sample, len(table)),
                    (model.marginals, {0: 1}),
                    (model.most_probable, 5),
                    (model.impute, incomplete_table),
                    (model.anomaly_score, incomplete_table[:100]),
                    (model.save, file.name),
                    (gm.load, file.name),
                ]
                print_row(type(model).__name__, *(measure_milliseconds(*call) for call in calls))


def measure_tree_operations(table, incomplete_table):
    """Return the milliseconds to fit, score, sample and impute with a Chow-Liu tree."""
    model = gm.ChowLiuTree()
    calls = [
        partial(model.fit, table),
        partial(model.score_samples, table),
        partial(model.sample, table.shape[0]),
        partial(model.impute, incomplete_table),
    ]
    return np.array([1000 * measure_min_seconds(call, 0.2) for call in calls])


def benchmark_input_types():
    """Time each type of table, as a multiple of the time for an array: of the same dtype, or else of uint8."""
    print_header("table", "input", "fit", "score", "sample", "impute")
    for name, (column_count, state_count) in {"bits": (100, 2), "5 states": (50, 5)}.items():
        table = generate_table(200_000, column_count, state_count)
        incomplete_table = add_missing_values(table[:20_000])
        array_times = {}
        for dtype in ("uint8", "int64"):
            array_times[dtype] = measure_tree_operations(table.astype(dtype), incomplete_table)
            print_row(name, f"{dtype} array, ms", *array_times[dtype])
        for dtype, baseline in array_times.items():
            times = measure_tree_operations(pd.DataFrame(table, dtype=dtype), pd.DataFrame(incomplete_table))
            print_row(name, f"DataFrame of {dtype}", *times / baseline)
        categories = pd.DataFrame(table).apply(pd.Categorical.from_codes, categories=list("abcde")[:state_count])
        incomplete_categories = categories[: len(incomplete_table)].mask(np.isnan(incomplete_table))
        inputs = {
            "DataFrame of categories": (categories, incomplete_categories),
            "DataFrame of strings": (categories.astype("str"), incomplete_categories.astype("str")),
            "sparse matrix": (sparse.csr_array(table), sparse.csr_array(incomplete_table)),
        }
        for label, tables in inputs.items():
            print_row(name, label, *measure_tree_operations(*tables) / array_times["uint8"])


def measure_python_process(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return measure_milliseconds(subprocess.run, command, check=True, capture_output=True)


def benchmark_commands():
    """Time whole processes. The baselines only read the same CSV file with pandas, or import NumPy."""
    print_header("table", "pandas", "fit", "score", "sample", "impute", "show")
    with tempfile.TemporaryDirectory() as directory:
        data_path = Path(directory, "data.csv")
        model_path = Path(directory, "model.gm")
        output_path = Path(directory, "output.csv")
        for name, shape in TABLE_SHAPES.items():
            table = pd.DataFrame(add_missing_values(generate_table(*shape)))
            table.astype("Int64").add_prefix("x").to_csv(data_path, index=False)
            commands = [
                ["fit", data_path, "--model", "tree", "-o", model_path],
                ["score", model_path, data_path],
                ["sample", model_path, "-n", len(table), "-o", output_path],
                ["impute", model_path, data_path, "-o", output_path],
                ["show", model_path],
            ]
            baseline = measure_python_process("-c", "import sys, pandas; pandas.read_csv(sys.argv[1])", data_path)
            print_row(name, baseline, *(measure_python_process("-m", "graphmodels", *command) for command in commands))
        formula_path = Path(directory, "formula.cnf")
        formula_path.write_text("p cnf 2 2\n1 2 0\n-1 0\n")
        print_header("python", "eda --help", "graphmodels --help", "eda solve")
        print_row(
            measure_python_process("-c", "import numpy"),
            measure_python_process("-m", "optimize", "--help"),
            measure_python_process("-m", "graphmodels", "--help"),
            measure_python_process("-m", "optimize", "solve", formula_path),
        )


def evaluate_chain(rows):
    return (rows[:, 1:] == rows[:, :-1]).sum(axis=1) + rows[:, ::3].sum(axis=1) / 7


def benchmark_algorithms():
    """Time each algorithm, in microseconds a solution. The baseline is random search with the same objective."""
    spaces = {"30 bits": [2] * 30, "300 bits": [2] * 300, "60 of 5 values": [5] * 60}
    solution_count = POPULATION_SIZE * GENERATION_COUNT

    def run_random_search(cards):
        evaluate_chain(np.random.default_rng(0).integers(cards[0], size=(solution_count, len(cards))))

    def print_timings(name, run):
        print_row(name, *(1000 * measure_milliseconds(run, cards) / solution_count for cards in spaces.values()))

    print_header("algorithm", *spaces)
    print_timings("random search", run_random_search)
    for name, cls in optimize.ALGORITHMS.items():
        if name == "auto":
            settings = {"algorithm": cls(), "max_generations": DEFAULT_OPTIMIZER_GENERATION_COUNT}
        else:
            settings = {"algorithm": cls(population_size=POPULATION_SIZE), "max_generations": GENERATION_COUNT}
        maximize = partial(optimize.maximize, evaluate_chain, vectorized=True, seed=0, progress=False, **settings)
        print_timings(name, maximize)


def benchmark_inference_methods():
    """Time each method on grids. The baseline is building the network, which reads each table once."""
    print_header("grid", "build", "exact", "most probable", "sample 1,000", "bethe", "kikuchi", "gibbs", "ais")
    rng = np.random.default_rng(0)
    for side, state_count in ((4, 2), (16, 2), (60, 2), (4, 4), (8, 4)):
        scopes = [scope for scope, _ in generate_ising_grid(side, rng)]
        factors = [(scope, np.exp(rng.uniform(-0.7, 0.7, (state_count,) * len(scope)))) for scope in scopes]
        network = gm.MarkovNetwork(factors)
        print_row(
            f"{side} × {side}, {state_count} states",
            measure_milliseconds(gm.MarkovNetwork, factors),
            measure_milliseconds(network.marginals),
            measure_milliseconds(network.most_probable),
            measure_milliseconds(network.sample, 1000),
            *(measure_milliseconds(network.marginals, method=method) for method in ("bethe", "kikuchi", "gibbs")),
            measure_milliseconds(network.log_partition, method="ais"),
        )


def split_file(path):
    return path.read_bytes().split()


def benchmark_readers():
    """Time the reader of each problem format. The baseline only splits the file into tokens, in Python."""
    print_header("format", "terms", "ours", "bytes.split")
    with tempfile.TemporaryDirectory() as directory:
        for term_count in (1000, 500_000):
            for format_name, text in generate_problem_files(term_count, np.random.default_rng(0)):
                path = Path(directory, f"problem.{format_name}")
                path.write_text(text)
                timings = [measure_milliseconds(read, path) for read in (optimize.read_problem, split_file)]
                print_row(format_name, f"{term_count:,}", *timings)


BENCHMARKS = {
    "estimators": benchmark_estimators,
    "ways": benchmark_input_types,
    "commands": benchmark_commands,
    "algorithms": benchmark_algorithms,
    "methods": benchmark_inference_methods,
    "readers": benchmark_readers,
}

if __name__ == "__main__":
    run_selected_benchmark(__doc__, BENCHMARKS)
