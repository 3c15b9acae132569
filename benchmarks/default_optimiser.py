"""Evaluations that the default optimiser needs to reach the optimum: medians over seeds, each a new instance."""

import math
from statistics import geometric_mean, median

import joblib
import pandas as pd
from black_boxes import SUITE
from common import parser, yardstick

import optimize
from optimize import Adaptive

COMPONENTS = ("network", "warps", "mixing", "plateaus", "kicks", "surrogate")
# For each table: the settings of `maximize` in each of its columns.
TABLES = {
    "batches": {f"batches of {size}": {"batch_size": size} for size in (1, 8, 64)},
    "ablation": {"default": {}} | {f"no {name}": {"algorithm": Adaptive(**{name: False})} for name in COMPONENTS},
    "thesis": {name: {"algorithm": name} for name in ("tree-fda", "mt-fda", "mn-fda", "mn-eda")},
    "wide": {"default": {}, "pyramid": {"algorithm": Adaptive(**{name: name == "mixing" for name in COMPONENTS})}},
}
TARGET_TOLERANCE = 1e-9  # relative; the optimum may have been summed in another order


def measure_median_evaluations(arguments, problem_name, settings):
    """Return the median over the seeds, or infinity as soon as half of them have failed."""
    blackbox = yardstick(arguments.shared, "blackbox")
    evaluation_counts = []
    for seed in range(arguments.seeds):
        problem = blackbox.make(problem_name, seed, blackbox.SUITE | SUITE)
        target = problem.target - TARGET_TOLERANCE * max(1, abs(problem.target))
        result = optimize.maximize(
            problem.f, problem.n, target=target, max_evaluations=arguments.cap, seed=seed, progress=False, **settings
        )
        evaluation_counts.append(result.nfev if result.stop_reason == "target" else math.inf)
        if 2 * evaluation_counts.count(math.inf) >= arguments.seeds:
            return math.inf
    return median(evaluation_counts)


def main():
    argument_parser = parser(__doc__)
    argument_parser.add_argument("table", choices=TABLES)
    argument_parser.add_argument("--seeds", type=int, default=5)
    argument_parser.add_argument("--cap", type=int, default=100_000, help="the evaluation budget of a run")
    arguments = argument_parser.parse_args()
    suite = SUITE if arguments.table == "wide" else yardstick(arguments.shared, "blackbox").SUITE
    columns = TABLES[arguments.table]
    cells = [(problem_name, column) for problem_name in suite for column in columns]
    medians = joblib.Parallel(-1)(
        joblib.delayed(measure_median_evaluations)(arguments, problem_name, columns[column])
        for problem_name, column in cells
    )
    table = pd.Series(medians, pd.MultiIndex.from_tuples(cells), float).unstack(sort=False)
    table.loc["geometric mean, with the cap for inf"] = table.clip(upper=arguments.cap).apply(geometric_mean)
    print(table.to_string(float_format="{:,.0f}".format))


if __name__ == "__main__":
    main()
