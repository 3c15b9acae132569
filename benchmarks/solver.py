"""Benchmarks of `eda solve`: the public files, a comparison with dwave-samplers, an ablation, and file loading."""

import csv
import re
import tempfile
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from common import parser, print_header, print_row, time_call
from instances import LARGE_PROBLEMS, generate_problem_files

import graphmodels as gm
import optimize
from optimize import GreyBox

TIME_LIMIT_SECONDS = 10
QUADRATIC_FAMILIES = ("g1", "g43", "bqp250", "ising 256", "ising 400")  # those that are compared with the annealer
RUN_COUNT = 7  # our seeds on each problem, and the successes that the annealer is run for
ANNEALER_TIME_LIMIT_SECONDS = 6
ANNEALER_BATCH_SIZE = 20  # reads in one call, which amortises its setup
MAX_TREE_VARIABLES = 5000  # a Chow-Liu tree needs quadratic memory, so that variant skips larger problems

LOCAL_SEARCH_ONLY = {"exact": False, "recombination": False, "subnetworks": False}
VARIANTS = {
    "restarts": GreyBox(**LOCAL_SEARCH_ONLY),
    "+ marginals": GreyBox(**LOCAL_SEARCH_ONLY, model=gm.Independent()),
    "+ tree": GreyBox(**LOCAL_SEARCH_ONLY, model=gm.ChowLiuTree()),
    "+ subnetworks": GreyBox(exact=False, recombination=False),
    "+ recombination": GreyBox(exact=False, subnetworks=False),
    "default": GreyBox(),
}


def read_records(path):
    return csv.DictReader(path.read_text().splitlines())


def load_public_problems(data_directory):
    """Yield (family, problem, best known value) for each public file."""
    for path in sorted(data_directory.glob("sat/*/*.cnf")):
        formula = optimize.read_cnf(path)
        yield path.parent.name, formula, formula.n_clauses
    for path in sorted(data_directory.glob("ising/*.txt")):
        yield f"ising {path.name.split('_')[2]}", optimize.read_ising(path), float(path.read_text().split()[0])
    for subdirectory, format_name in (("maxsat", "wcnf"), ("qubo", "qubo"), ("maxcut", "maxcut")):
        for record in read_records(data_directory / subdirectory / "best_known.csv"):
            file_name, _, index = record["file"].partition("#")
            path = data_directory / subdirectory / file_name
            problem = optimize.read_problem(path, format_name, problem=int(index) if index else None)
            family = subdirectory if format_name == "wcnf" else re.split("[._]", file_name)[0]
            yield family, problem, float(record["value"])
    for record in read_records(data_directory / "uai/answers.csv"):
        if record["quantity"] == "log10_MAP":
            path = data_directory / "uai" / record["file"]
            evidence_path = Path(f"{path}.evid")
            problem = optimize.read_problem(path, evidence=evidence_path if evidence_path.exists() else None)
            yield "uai", problem, float(record["value"]) - 1e-6  # the listed value is rounded


def solve_problem(problem, **settings):
    return getattr(optimize, problem.direction)(problem, **settings)


def benchmark_public_files(arguments):
    """Print how many files of each family reach the best known value, and the median and maximum seconds."""
    runs_by_family = defaultdict(list)
    for family, problem, best_known in load_public_problems(arguments.shared / "data"):
        result = solve_problem(problem, target=best_known, time_limit=TIME_LIMIT_SECONDS, seed=0)
        runs_by_family[family].append((result, best_known))
    print_header("family", "solved", "median, s", "maximum, s", "unsolved")
    for family, runs in runs_by_family.items():
        seconds = [result.seconds for result, _ in runs]
        failures = [f"{result.fun:g} of {target:g}" for result, target in runs if result.stop_reason != "target"]
        solved = f"{len(runs) - len(failures)} of {len(runs)}"
        print_row(family, solved, f"{median(seconds):.3f}", f"{max(seconds):.3f}", ", ".join(failures))


def convert_to_bqm(problem, sign):
    """Return `sign` times a problem made of 2 × 2 tables, as a dimod model."""
    import dimod

    model = dimod.BinaryQuadraticModel(problem.n, "BINARY")
    tables = sign * problem.known_terms.cells.reshape(-1, 4)
    for (i, j), (cell_00, cell_01, cell_10, cell_11) in zip(problem.scopes, tables, strict=True):
        model.offset += cell_00
        if i == j:
            model.add_linear(i, cell_11 - cell_00)
        else:
            model.add_linear_from([(i, cell_10 - cell_00), (j, cell_01 - cell_00)])
            model.add_quadratic(i, j, cell_00 + cell_11 - cell_01 - cell_10)
    return model


def estimate_annealer_seconds(problem, best_known):
    """Return dwave-samplers' median time to the best known value: the time of a read times the median read count."""
    from dwave.samplers import SimulatedAnnealingSampler

    sign = 1 if problem.direction == "minimize" else -1
    model = convert_to_bqm(problem, sign)
    read_count = 0
    success_count = 0
    start = time.perf_counter()
    while success_count < RUN_COUNT and time.perf_counter() - start < ANNEALER_TIME_LIMIT_SECONDS:
        samples = SimulatedAnnealingSampler().sample(model, num_reads=ANNEALER_BATCH_SIZE, seed=read_count)
        read_count += ANNEALER_BATCH_SIZE
        success_count += np.count_nonzero(samples.record.energy <= sign * best_known)
    read_seconds = (time.perf_counter() - start) / read_count
    success_rate = min(max(success_count, 1) / read_count, 0.99)  # with no success, this favours the annealer
    return read_seconds * np.ceil(np.log(0.5) / np.log(1 - success_rate))


def compare_with_annealer(arguments):
    """Print the geometric mean time to the best known value, for each family."""
    timings_by_family = defaultdict(list)
    for family, problem, best_known in load_public_problems(arguments.shared / "data"):
        if family in QUADRATIC_FAMILIES:
            seconds = median(
                solve_problem(problem, target=best_known, time_limit=TIME_LIMIT_SECONDS, seed=seed).seconds
                for seed in range(RUN_COUNT)
            )
            timings_by_family[family].append((seconds, estimate_annealer_seconds(problem, best_known)))
    timings_by_family["all"] = [pair for timings in timings_by_family.values() for pair in timings]
    print_header("family", "ours, ms", "dwave-samplers, ms", "ratio")
    for family, timings in timings_by_family.items():
        seconds, peer_seconds = map(geometric_mean, zip(*timings, strict=True))
        print_row(family, f"{1000 * seconds:.1f}", f"{1000 * peer_seconds:.1f}", f"{seconds / peer_seconds:.3f}")


def run_ablation(arguments):
    """Print the median distance of each variant from the best value that any run found."""
    print_header("problem", "best", *VARIANTS)
    for name, generate_problem in LARGE_PROBLEMS.items():
        problem = generate_problem(np.random.default_rng(0))
        values = np.full((len(VARIANTS), arguments.seeds), np.nan)
        for index, algorithm in enumerate(VARIANTS.values()):
            if problem.n > MAX_TREE_VARIABLES and isinstance(algorithm.model, gm.ChowLiuTree):
                continue
            for seed in range(arguments.seeds):
                result = solve_problem(problem, algorithm=algorithm, time_limit=arguments.seconds, seed=seed)
                values[index, seed] = result.fun
        best = np.nanmax(values) if problem.direction == "maximize" else np.nanmin(values)
        print_row(name, f"{best:,.0f}", *(f"{regret:,.0f}" for regret in np.median(abs(values - best), axis=1)))


def benchmark_loading(arguments):
    """Print the time and peak memory of reading large files, and how closely a time limit is kept on them."""
    print_header("format", "terms", "reading, s", "MiB", "run with time_limit=2, s")
    with tempfile.TemporaryDirectory() as directory:
        for term_count in (250_000, 1_000_000):
            for format_name, text in generate_problem_files(term_count, np.random.default_rng(0)):
                path = Path(directory, f"problem.{format_name}")
                path.write_text(text)
                tracemalloc.start()
                optimize.read_problem(path)
                _, peak_bytes = tracemalloc.get_traced_memory()
                tracemalloc.stop()
                problem, seconds = time_call(optimize.read_problem, path)
                result = solve_problem(problem, time_limit=2, seed=0)
                print_row(format_name, f"{term_count:,}", seconds, peak_bytes / 2**20, result.seconds)


def main():
    benchmarks = {
        "files": benchmark_public_files,
        "peer": compare_with_annealer,
        "ablation": run_ablation,
        "loading": benchmark_loading,
    }
    argument_parser = parser(__doc__)
    argument_parser.add_argument("part", choices=benchmarks)
    argument_parser.add_argument("--seconds", type=float, default=2, help="for each run of the ablation")
    argument_parser.add_argument("--seeds", type=int, default=1)
    arguments = argument_parser.parse_args()
    benchmarks[arguments.part](arguments)


if __name__ == "__main__":
    main()
