"""The expected running time of each algorithm with its defaults, and the success rate of the options added to them."""

import argparse

import numpy as np
from common import print_header, print_row

import optimize
from optimize import MKEDA, MNEDA, MTFDA
from optimize.problems import HIFF, Deceptive, Ising, IsoTorus, OneMax

MAX_EVALUATIONS = 50_000
# The options are compared at a fixed budget, which is small enough that their success rates differ.
POPULATION_SIZE = 700
MAX_GENERATIONS = 15
EXCLUDED_ALGORITHMS = ("auto", "cumda", "cfda")  # the default has its own benchmark; the others are for unitation


def evaluate_integer_traps(rows):
    """Sum over shuffled blocks of three variables of four states: 4 if all are 3, and otherwise the count of zeros."""
    blocks = rows[:, np.random.default_rng(0).permutation(18)].reshape(len(rows), -1, 3)
    return np.where((blocks == 3).all(axis=2), 4, (blocks == 0).sum(axis=2)).sum(axis=1)


def build_problems():
    functions = {"OneMax-100": OneMax(100), "traps-40": Deceptive(40), "HIFF-64": HIFF(64), "IsoTorus-36": IsoTorus(36)}
    problems = {name: [function.shuffled(seed) for seed in range(10)] for name, function in functions.items()}
    problems["spin glass-64"] = [Ising.spin_glass(64, seed).solved() for seed in range(4)]
    problems["integer traps-18"] = optimize.Task(evaluate_integer_traps, [4] * 18, target=24, vectorized=True)
    return problems


def build_variants():
    size = {"population_size": POPULATION_SIZE}
    return {
        "MN-EDA": MNEDA(**size),
        "`rows_per_context=0`": MNEDA(**size, rows_per_context=0),
        "`blocks=4`": MNEDA(**size, blocks=4),
        "`exact_if_chordal=True`": MNEDA(**size, exact_if_chordal=True),
        '`test="bic"`': MNEDA(**size, test="bic"),
        "`replacement=RestrictedTournament()`": MNEDA(**size, replacement=optimize.RestrictedTournament()),
        "MT-FDA": MTFDA(**size),
        '`n_components="auto"`': MTFDA(**size, n_components="auto"),
        "MK-EDA": MKEDA(**size),
        '`start_from="confidence", normalize=False`': MKEDA(**size, start_from="confidence", normalize=False),
    }


def compare_defaults(seed_count, workers):
    """Return the experiment's table, with the expected running time in thousands of evaluations as "cell"."""
    names = [name for name in optimize.ALGORITHMS if name not in EXCLUDED_ALGORITHMS]
    table = optimize.experiment(names, build_problems(), seed_count, max_evaluations=MAX_EVALUATIONS, workers=workers)
    return table.assign(cell=[f"{ert / 1000:.1f}" if np.isfinite(ert) else "–" for ert in table["ert"]])


def compare_options(seed_count, workers):
    """Return the experiment's table, with the success rate in percent as "cell"."""
    problems = build_problems()
    del problems["OneMax-100"]
    table = optimize.experiment(
        build_variants(), problems, seed_count, max_generations=MAX_GENERATIONS, workers=workers
    )
    return table.assign(cell=[f"{100 * rate:.0f}" for rate in table["success_rate"]])


def main():
    comparisons = {"defaults": compare_defaults, "options": compare_options}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=comparisons)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    table = comparisons[arguments.table](arguments.seeds, arguments.workers)
    print_header("algorithm", *table["problem"].unique(), "seconds a run")
    for name, rows in table.groupby("algorithm", sort=False):
        print_row(name, *rows["cell"], f"{rows['seconds'].mean():.2f}")


if __name__ == "__main__":
    main()
