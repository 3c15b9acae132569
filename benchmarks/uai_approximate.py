"""The error and the time of each approximate method, on the UAI files with published marginals and on grids."""

import math
import time

import numpy as np
from common import generate_ising_grid, load_uai, parser, print_header, print_row

import graphmodels as gm

MARGINAL_METHODS = {
    "Bethe": "bethe",
    "Kikuchi": "kikuchi",
    "Gibbs": gm.Gibbs(2000, max_r_hat=None),
    "Gibbs, blocks of 3": gm.Gibbs(1000, blocks=3, max_r_hat=None),
}
VARIATIONAL_METHODS = ("Bethe", "Kikuchi")  # these also estimate log Z
LOG_10 = math.log(10)


def run_query(query, *arguments):
    """Return the result, or None if the method did not converge; and the time as text."""
    start = time.perf_counter()
    try:
        result = query(*arguments, random_state=0)
    except gm.ConvergenceError:
        result = None
    return result, f"({time.perf_counter() - start:.2f} s)"


def compute_marginal_error(actual, expected, evidence):
    """Return the mean, over the unobserved variables, of the largest error in a state's probability."""
    errors = [np.abs(actual[variable] - expected[variable]).max() for variable in expected if variable not in evidence]
    return np.mean(errors)


def format_marginal_error(marginals, expected, evidence):
    """Format the error, with † if the chains' R-hat exceeds the default limit."""
    if marginals is None:
        return "refused"
    text = f"{compute_marginal_error(marginals, expected, evidence):.4f}"
    if marginals.diagnostics is not None and marginals.diagnostics["r_hat"].max() > gm.Gibbs().max_r_hat:
        text += " †"
    return text


def benchmark_file(path):
    network, evidence, published_marginals = load_uai(path)
    log_z = network.log_partition(evidence)
    marginal_cells = []
    log_z_cells = []
    for name, method in MARGINAL_METHODS.items():
        marginals, duration = run_query(network.marginals, evidence, method)
        marginal_cells.append(f"{format_marginal_error(marginals, published_marginals, evidence)} {duration}")
        if name in VARIATIONAL_METHODS:
            log_z_cells.append("refused" if marginals is None else f"{(marginals.log_partition - log_z) / LOG_10:+.2f}")
    estimate, duration = run_query(network.log_partition, evidence, "ais")
    error = "refused" if estimate is None else f"{(estimate - log_z) / LOG_10:+.3f} ± {estimate.stderr / LOG_10:.3f}"
    print_row(path.stem, *marginal_cells, *log_z_cells, f"{error} {duration}")


def benchmark_grids():
    print_header("10 × 10 grid", "couplings up to", "Bethe", "plaquettes alone", "Kikuchi")
    for torus in (False, True):
        for coupling in (0.5, 1, 2, 5):
            grids = [generate_ising_grid(10, np.random.default_rng(seed), coupling, torus=torus) for seed in range(5)]
            networks = list(map(gm.MarkovNetwork, grids))
            cells = []
            for method in ("bethe", gm.Kikuchi("loops"), "kikuchi"):
                errors = [
                    compute_marginal_error(network.marginals(method=method), network.marginals(), {})
                    for network in networks
                ]
                cells.append(f"{np.mean(errors):.2g}")
            print_row("torus" if torus else "open", coupling, *cells)


def main():
    shared_directory = parser(__doc__).parse_args().shared
    print_header("file", *MARGINAL_METHODS, "log10 Z: Bethe", "Kikuchi", "AIS")
    for marginals_path in sorted((shared_directory / "data/uai").glob("*.MAR")):
        benchmark_file(marginals_path.with_suffix(""))
    benchmark_grids()


if __name__ == "__main__":
    main()
