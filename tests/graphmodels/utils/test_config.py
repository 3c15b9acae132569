"""The scope of settings, and requests that exceed the memory limit."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

import graphmodels as gm
from cython_ext.runtime.threads import parallel_map

BITS = np.random.default_rng(0).integers(2, size=(100, 40))
TIMEOUT = 30  # seconds


@pytest.fixture
def default_config():
    config = gm.get_config()
    yield config
    gm.set_config(**config)


def test_overlapping_contexts_are_thread_local(default_config):
    barrier = threading.Barrier(2, timeout=TIMEOUT)

    def get_config_in_context(overrides):
        with gm.config_context(**overrides):
            barrier.wait()
            config = gm.get_config()
            barrier.wait()
        return config

    overrides = [{"memory_limit": 2**20}, {"threads": 7, "progress": True}]
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(get_config_in_context, overrides)) == [default_config | item for item in overrides]
    assert gm.get_config() == default_config


def test_worker_threads_use_the_callers_context():
    barrier = threading.Barrier(3, timeout=TIMEOUT)

    def get_memory_limit(_):
        barrier.wait()  # so that each item has its own thread
        return gm.get_config()["memory_limit"]

    for memory_limit in (2**20, 2**21):
        with gm.config_context(threads=3, memory_limit=memory_limit):
            assert parallel_map(get_memory_limit, range(3), 1e9) == [memory_limit] * 3


def test_set_config_is_process_wide_inside_a_context(default_config):
    with gm.config_context(threads=5, memory_limit=2**20), ThreadPoolExecutor(1) as executor:
        gm.set_config(threads=3)
        assert gm.get_config() == default_config | {"threads": 3, "memory_limit": 2**20}
        assert executor.submit(gm.get_config).result()["threads"] == 3
    assert gm.get_config() == default_config | {"threads": 3}


@pytest.mark.parametrize("invalid", [{"memory_limit": -1}, {"simd": "other"}])
def test_invalid_setting_changes_nothing(default_config, invalid):
    with pytest.raises(ValueError, match=next(iter(invalid))):
        gm.set_config(threads=99, **invalid)
    assert gm.get_config() == default_config


@pytest.mark.parametrize(
    "estimator",
    [gm.ChowLiuTree(), gm.ChowLiuTree(prior=0), gm.KikuchiApproximation(), gm.MixtureOfTrees(2, max_iter=2, tol=0)],
    ids=repr,
)
def test_oversized_requests_are_rejected(estimator):
    model = clone(estimator).fit(BITS)
    for queried in (model, model.to_markov_network()):
        with pytest.raises(MemoryError, match="most probable rows"):
            queried.most_probable(10**10)
        with pytest.raises(MemoryError, match="A sample of"):
            queried.sample(10**8)


def test_mixture_rejects_a_k_that_exceeds_its_time_limit():
    with pytest.raises(gm.ConvergenceError, match="smaller k"):
        gm.MixtureOfTrees(40, max_iter=1, tol=0).fit(BITS).most_probable(200_000)


@pytest.mark.parametrize(
    "estimator", [gm.ChowLiuTree(prior=0), gm.MixtureOfTrees(2, prior=0, random_state=0)], ids=repr
)
def test_large_k_lists_every_possible_row(estimator):
    assert len(clone(estimator).fit(BITS[:, :3]).most_probable(10**10)) == 8
    assert len(clone(estimator).fit(BITS[:, [0] * 40]).most_probable(10**10)) == 2
    evidence = dict(enumerate(BITS[0, :38]))
    assert len(clone(estimator).set_params(prior=1).fit(BITS).most_probable(10**10, evidence)) == 4
