"""Exact inference on the UAI files, checked against answers.csv and the .MAR files. It exits with 1 on a mismatch."""

import math

import numpy as np
import pandas as pd
from common import load_uai, parser, print_header, print_row, time_call

import graphmodels as gm

# By the status of an answer: "exact" ones have eight decimals, and "published" ones have six significant digits.
TOLERANCES = {"exact": 1e-6, "published": 5e-4, "lower bound": 1e-6}
MARGINAL_TOLERANCE = 1e-5  # the .MAR files have six significant digits
MEMORY_LIMIT_BYTES = 8 * 2**30  # the highest default, so that the result does not depend on the machine


def compare_with_answer(value, answer):
    """Return whether `value` agrees with a row of answers.csv, and the difference as text."""
    difference = value - answer.value
    if answer.status == "lower bound":
        return difference >= -TOLERANCES[answer.status], f"{difference:+.2f} over the best known"
    return abs(difference) <= TOLERANCES[answer.status], f"{abs(difference):.0e}"


def check_file(path, answers):
    """Print one file's row, and return the names of the quantities that disagree."""
    network, evidence, published_marginals = load_uai(path)
    log_z, log_z_seconds = time_call(network.log_partition, evidence)
    modes, mode_seconds = time_call(network.most_probable, 1, evidence)
    marginals, marginal_seconds = time_call(network.marginals, evidence)
    results = {"log10_Z": (log_z, log_z_seconds), "log10_MAP": (network.log_product(modes)[0], mode_seconds)}
    cells = []
    mismatches = []
    for answer in answers.itertuples():
        log_value, seconds = results[answer.quantity]
        agrees, difference = compare_with_answer(log_value / math.log(10), answer)
        cells += [difference, f"{seconds:.2f}"]
        if not agrees:
            mismatches.append(answer.quantity)
    error_text = ""
    if published_marginals:
        error = max(np.abs(marginals[variable] - values).max() for variable, values in published_marginals.items())
        error_text = f"{error:.0e}"
        if not error <= MARGINAL_TOLERANCE:
            mismatches.append("marginals")
    print_row(path.stem, f"{len(network.variables):,}", *cells, error_text, f"{marginal_seconds:.2f}")
    return mismatches


def main():
    directory = parser(__doc__).parse_args().shared / "data/uai"
    gm.set_config(memory_limit=MEMORY_LIMIT_BYTES)
    print_header("file", "variables", "log10 Z error", "s", "log10 MAP error", "s", "marginal error", "s")
    mismatches = []
    for name, answers in pd.read_csv(directory / "answers.csv").groupby("file", sort=False):
        mismatches += [(name, quantity) for quantity in check_file(directory / name, answers)]
    if mismatches:
        raise SystemExit(f"mismatches: {mismatches}")


if __name__ == "__main__":
    main()
