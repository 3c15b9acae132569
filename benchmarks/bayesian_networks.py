"""The time and the score of greedy Bayesian network search under BIC, compared with pyAgrum's."""

import numpy as np
import pandas as pd
import pyagrum
from common import load_density_dataset, measure_min_seconds, parser, print_header, print_row
from scipy.special import xlogy

import graphmodels as gm

DATASETS = ("nltcs", "plants", "jester", "dna", "bnetflix", "tretail")


def compute_bic_per_row(table, arcs):
    """Return the BIC of a network over binary columns, computed independently of both libraries."""
    score = 0.0
    for child in table:
        parents = [source for source, target in arcs if target == child]
        contexts = table[parents].to_numpy(int) @ 2 ** np.arange(len(parents))
        counts = np.bincount(2 * contexts + table[child], minlength=2 ** (len(parents) + 1)).reshape(-1, 2)
        probabilities = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
        score += xlogy(counts, probabilities).sum() - np.log(len(table)) / 2 * len(counts)
    return score / len(table)


def learn_with_pyagrum(table):
    learner = pyagrum.BNLearner(table)
    learner.useGreedyHillClimbing()
    learner.useScoreBIC()
    learner.useNoPrior()
    learner.setNumberOfThreads(gm.get_config()["threads"])
    return [(learner.nameFromId(parent), learner.nameFromId(child)) for parent, child in learner.learnDAG().arcs()]


def compare_on_dataset(name, table):
    model = gm.BayesianNetwork(narrow=False)
    seconds = measure_min_seconds(lambda: model.fit(table), min_repeats=2)
    peer_results = []
    peer_seconds = measure_min_seconds(lambda: peer_results.append(learn_with_pyagrum(table)), min_repeats=1)
    print_row(
        name,
        f"{len(table):,} × {table.shape[1]}",
        f"{1000 * seconds:.0f}",
        f"{peer_seconds / seconds:.1f}x",
        f"{compute_bic_per_row(table, model.arcs_):.3f}",
        f"{compute_bic_per_row(table, peer_results[-1]):.3f}",
    )


def main():
    shared_directory = parser(__doc__).parse_args().shared
    print_header("set", "rows × columns", "ours, ms", "pyAgrum", "our BIC a row", "theirs")
    for name in DATASETS:
        compare_on_dataset(name, pd.DataFrame(load_density_dataset(shared_directory, name, "train")).add_prefix("x"))


if __name__ == "__main__":
    main()
