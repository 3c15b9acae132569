"""Concurrent queries on shared models, and interruption by Ctrl-C."""

import numpy as np
import pytest

import graphmodels as gm
from tests.graphmodels.inputs import make_chain_table, make_grid_factors
from tests.helpers import assert_interruptible, assert_thread_safe


def test_concurrent_results_equal_serial_ones():
    X = make_chain_table(3000, 30)
    factors = make_grid_factors(8)

    def create_jobs():
        model = gm.MixtureOfKikuchi(2, max_iter=2, tol=0, random_state=0).fit(X)
        network = gm.MarkovNetwork(factors)
        return [
            lambda: model.score_samples(X),
            lambda: model.sample(500, {0: 1}, random_state=0),
            lambda: model.impute(np.where(np.eye(30), np.nan, X[:30])),
            lambda: gm.BayesianNetwork().fit(X).score_samples(X),
            lambda: list(network.marginals().values()),
            lambda: list(network.marginals(method="bethe").values()),
            lambda: network.sample(64, method="gibbs", sweeps=50, random_state=0),
        ]

    assert_thread_safe(create_jobs)


def make_random_bits(row_count, column_count):
    return np.random.default_rng(0).integers(2, size=(row_count, column_count), dtype=np.uint8)


# Each would run for many minutes.
LONG_JOBS = {
    "gibbs": lambda: gm.MarkovNetwork(make_grid_factors(20)).sample(256, method="gibbs", sweeps=10**8),
    "ais": lambda: gm.MarkovNetwork(make_grid_factors(20)).log_partition(method=gm.AIS(steps=10**7)),
    "tests": lambda: gm.independence_graph(make_random_bits(20_000, 400), confidence=1e-9, order=2, max_degree=None),
    "em": lambda: gm.MixtureOfTrees(max_iter=10**6, tol=0).fit(make_random_bits(5000, 300)),
    "network search": lambda: gm.BayesianNetwork(penalty=0, narrow=False).fit(make_random_bits(50_000, 1000)),
}


@pytest.mark.parametrize("name", LONG_JOBS)
def test_long_job_is_interruptible(name):
    assert_interruptible(LONG_JOBS[name])
