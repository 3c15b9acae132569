"""Whole runs compared with pateda, with the same population size, truncation ratio, elitism and generation count."""

import argparse
import time
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np
from common import print_row
from pateda.algorithms import discrete

import optimize
from optimize.problems import Deceptive, F3Deceptive, IsoTorus, OneMax

POPULATION_SIZE = 1000
TRUNCATION_RATIO = 0.15  # our default
SEED_COUNT = 30
REFERENCE_SIZE = 36  # pateda's time is quadratic in the number of variables, so it gets fewer seeds above this
# Our algorithm and pateda's equivalent.
ALGORITHMS = {
    "UMDA": (optimize.UMDA, discrete.UMDA),
    "Tree-FDA": (optimize.TreeFDA, discrete.TreeEDA),
    "MT-FDA": (partial(optimize.MTFDA, n_components=2), partial(discrete.MTED, n_trees=2)),
    "MN-FDA": (optimize.MNFDA, discrete.MNFDA),
    "EBNA": (optimize.EBNA, discrete.EBNA),
    "BOA": (optimize.BOA, discrete.BOA),
}
PROBLEMS = {
    "IsoTorus-36": IsoTorus(36),
    "traps-36": Deceptive(36, 4),
    "F3-60": F3Deceptive(60),
    "OneMax-120": OneMax(120),
}


def run_optimize(name, problem, generation_count, seed):
    algorithm = ALGORITHMS[name][0](population_size=POPULATION_SIZE)
    result = optimize.maximize(
        problem, algorithm=algorithm, max_generations=generation_count, seed=seed, progress=False
    )
    return result.fun


def run_pateda(name, problem, generation_count, seed):
    algorithm = ALGORITHMS[name][1](
        problem.n, 2, problem, POPULATION_SIZE, generation_count, selection_ratio=TRUNCATION_RATIO, random_seed=seed
    )
    # pateda evaluates one row at a time. This vectorises it, so that the objective costs both libraries the same.
    algorithm._eda.evaluate_fitness = lambda rows: problem(rows)[:, None]
    with warnings.catch_warnings(action="ignore"):
        return np.max(algorithm.run()[0].best_fitness)


def measure_runs(run, name, problem, generation_count, seed_count):
    """Return the mean seconds of a run, and the fraction of runs that reach the optimum."""
    start = time.perf_counter()
    best_values = np.array([run(name, problem.shuffled(seed), generation_count, seed) for seed in range(seed_count)])
    return (time.perf_counter() - start) / seed_count, np.mean(best_values >= problem.optimum - 1e-9)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    seeds_help = f"for pateda on {REFERENCE_SIZE} variables, and fewer on more; ours always has {SEED_COUNT}"
    parser.add_argument("--seeds", type=int, default=3, help=seeds_help)
    parser.add_argument("--generations", type=int, default=15)
    parser.add_argument("--algorithms", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS))
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    arguments = parser.parse_args()
    ratios = []
    success_rates = []
    for name in arguments.algorithms:
        run_optimize(name, OneMax(10), 2, 0)  # so that no lazy import is timed
        for label in arguments.problems:
            problem = PROBLEMS[label]
            peer_seed_count = max(1, arguments.seeds * REFERENCE_SIZE**2 // problem.n**2)
            seconds, rate = measure_runs(run_optimize, name, problem, arguments.generations, SEED_COUNT)
            peer_seconds, peer_rate = measure_runs(run_pateda, name, problem, arguments.generations, peer_seed_count)
            ratios.append(peer_seconds / seconds)
            success_rates.append((rate, peer_rate))
            print_row(name, label, f"{1000 * seconds:.0f} ms", f"{ratios[-1]:.0f}x", f"{rate:.0%}", f"{peer_rate:.0%}")
    mean_rate, mean_peer_rate = np.mean(success_rates, axis=0)
    print(f"geometric mean {geometric_mean(ratios):.0f}x; solved {mean_rate:.0%} and {mean_peer_rate:.0%}")


if __name__ == "__main__":
    main()
