"""The time of fitting, scoring and sampling a tree, and of mixture EM, compared with the NumPy baseline."""

import time
from collections import defaultdict
from statistics import geometric_mean

import numpy as np
from common import (
    list_density_datasets,
    load_density_dataset,
    measure_min_seconds,
    parser,
    print_header,
    print_row,
    yardstick,
)

import graphmodels as gm

COMPONENT_COUNT = 4
ITERATION_COUNT = 10
BLAS_SPIN_SECONDS = 0.15  # BLAS threads keep spinning after their last call, which would slow the next measurement


def build_operations(baseline, table):
    """Return the baseline's call and ours for each operation."""
    rng = np.random.default_rng(0)
    baseline_tree = baseline.fit_tree(table)
    tree = gm.ChowLiuTree().fit(table)
    mixture = gm.MixtureOfTrees(COMPONENT_COUNT, max_iter=ITERATION_COUNT, tol=0, random_state=0)
    row_count = len(table)
    return {
        "fit": (lambda: baseline.fit_tree(table), lambda: gm.ChowLiuTree().fit(table)),
        "score": (lambda: baseline.log_likelihood(baseline_tree, table), lambda: tree.score_samples(table)),
        "sample": (
            lambda: baseline.sample(baseline_tree, row_count, rng),
            lambda: tree.sample(row_count, random_state=0),
        ),
        "EM": (lambda: baseline.fit_mixture(table, COMPONENT_COUNT, ITERATION_COUNT, rng), lambda: mixture.fit(table)),
    }


def main():
    shared_directory = parser(__doc__).parse_args().shared
    baseline = yardstick(shared_directory, "numpy_baseline")
    ratios_by_operation = defaultdict(list)
    print_header("set", "rows × columns", "fit", "score", "sample", "EM")
    for name in list_density_datasets(shared_directory):
        table = load_density_dataset(shared_directory, name, "train")
        cells = []
        for operation, (baseline_call, call) in build_operations(baseline, table).items():
            baseline_seconds = measure_min_seconds(baseline_call, 0.2, min_repeats=2)
            time.sleep(BLAS_SPIN_SECONDS)
            seconds = measure_min_seconds(call, 0.2, min_repeats=2)
            ratios_by_operation[operation].append(baseline_seconds / seconds)
            cells.append(f"{baseline_seconds / seconds:.1f}x ({1000 * seconds:.2f} ms)")
        print_row(name, f"{table.shape[0]:,} × {table.shape[1]:,}", *cells)
    print_row("geometric mean", "", *(f"{geometric_mean(ratios):.1f}x" for ratios in ratios_by_operation.values()))


if __name__ == "__main__":
    main()
