"""The speedup from a second core, and the growth of time and memory with the size of the job."""

import resource
import time
import tracemalloc
from functools import partial

import numpy as np
from common import (
    generate_ising_grid,
    generate_table,
    measure_min_seconds,
    print_header,
    print_row,
    run_selected_benchmark,
)

import graphmodels as gm
import optimize
from optimize.problems import Deceptive

EVALUATION_SECONDS = 0.05


def evaluate_expensive_objective(x):
    """Use EVALUATION_SECONDS of CPU time, and return a value with no structure to learn."""
    deadline = time.thread_time() + EVALUATION_SECONDS
    while time.thread_time() < deadline:
        pass
    return float(np.sin(x @ np.arange(len(x))))


def benchmark_second_core():
    wide_table = generate_table(100_000, 1000, 2)
    table = generate_table(100_000, 100, 2)
    grid = gm.MarkovNetwork(generate_ising_grid(64, np.random.default_rng(0)))
    jobs = {
        "ChowLiuTree, 100,000 × 1,000": partial(gm.ChowLiuTree().fit, wide_table),
        "ChowLiuTree, 100,000 × 200 of 5 states": partial(gm.ChowLiuTree().fit, generate_table(100_000, 200, 5)),
        "MixtureOfTrees, 100,000 × 100": partial(gm.MixtureOfTrees(max_iter=10, tol=0, random_state=0).fit, table),
        "KikuchiApproximation, 100,000 × 100": partial(gm.KikuchiApproximation().fit, table),
        "BayesianNetwork, 100,000 × 100": partial(gm.BayesianNetwork().fit, table),
        "Gibbs, 256 chains on 64 × 64": partial(grid.sample, 256, method="gibbs", sweeps=500),
    }
    print_header("job", "one core, s", "gain from two")
    for name, job in jobs.items():
        with gm.config_context(threads=1):
            serial_seconds = measure_min_seconds(job, min_repeats=2)
        with gm.config_context(threads=2):
            parallel_seconds = measure_min_seconds(job, min_repeats=2)
        print_row(name, serial_seconds, serial_seconds / parallel_seconds)
    for algorithm in ("auto", "mn-eda"):
        run = partial(optimize.maximize, evaluate_expensive_objective, 40, algorithm=algorithm, seed=0, progress=False)
        run(max_evaluations=1)  # so that no lazy import is timed
        serial_seconds = measure_min_seconds(partial(run, max_evaluations=200), min_repeats=1)
        parallel_seconds = measure_min_seconds(partial(run, max_evaluations=200, workers=2), min_repeats=1)
        print_row(f"{algorithm}, 200 evaluations of 50 ms", serial_seconds, serial_seconds / parallel_seconds)


def measure_time_and_memory(job):
    """Return an array of the seconds and the peak bytes."""
    seconds = measure_min_seconds(job, 0.2, min_repeats=1)
    tracemalloc.start()
    job()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return np.array([seconds, peak_bytes])


def build_trap_job(variable_count, algorithm, **stopping_criteria):
    """Return a function that maximises shuffled traps of five bits."""
    problem = Deceptive(variable_count, 5).shuffled(0)
    return partial(optimize.maximize, problem, algorithm=algorithm, seed=0, progress=False, **stopping_criteria)


def print_growth(name, base_job, larger_jobs):
    base_cost = measure_time_and_memory(base_job)
    for dimension, job in larger_jobs.items():
        print_row(name, dimension, *measure_time_and_memory(job) / base_cost)


def benchmark_growth():
    """Multiply one dimension by ten. A fit should be linear in the rows, and at most quadratic in the columns."""
    print_header("job", "ten times the", "time", "memory")
    base_table = generate_table(10_000, 50, 2)
    larger_tables = {"rows": generate_table(100_000, 50, 2), "columns": generate_table(10_000, 500, 2)}
    mixture = gm.MixtureOfTrees(max_iter=5, tol=0, random_state=0)
    for model in (gm.ChowLiuTree(), mixture, gm.JunctionTree(), gm.KikuchiApproximation(), gm.BayesianNetwork()):
        larger_fits = {dimension: partial(model.fit, table) for dimension, table in larger_tables.items()}
        print_growth(type(model).__name__, partial(model.fit, base_table), larger_fits)
    eda = optimize.MNEDA(population_size=1000, prior="slides")
    larger_runs = {
        "generations": build_trap_job(100, eda, max_generations=200),
        "variables": build_trap_job(1000, eda, max_generations=20),
    }
    print_growth("MN-EDA", build_trap_job(100, eda, max_generations=20), larger_runs)
    larger_runs = {"evaluations": build_trap_job(100, optimize.Adaptive(), max_evaluations=50_000)}
    print_growth("the default", build_trap_job(100, optimize.Adaptive(), max_evaluations=5000), larger_runs)


def benchmark_many_variables():
    """Optimise 2,000 bits. The memory is the process's peak so far, in the units that Linux reports."""
    jobs = {
        "MN-EDA": build_trap_job(2000, optimize.MNEDA(population_size=2000), max_generations=30),
        "the default": build_trap_job(2000, optimize.Adaptive(), target=2000, max_evaluations=200_000),
    }
    print_header("algorithm", "evaluations", "best of 2,000", "seconds", "MiB")
    for name, job in jobs.items():
        result = job()
        peak_mebibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print_row(name, f"{result.nfev:,}", result.fun, result.seconds, peak_mebibytes)


BENCHMARKS = {"cores": benchmark_second_core, "growth": benchmark_growth, "wide": benchmark_many_variables}

if __name__ == "__main__":
    run_selected_benchmark(__doc__, BENCHMARKS)
