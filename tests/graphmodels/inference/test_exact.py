"""Exact queries on Markov networks, against enumeration and closed forms."""

import itertools
import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphmodels as gm
from tests import reference


@pytest.mark.parametrize("seed", range(60))
def test_every_query_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    factors, cards = reference.random_factors(rng, zeros=0.3 if seed % 2 else 0)
    evidence = reference.possible_evidence(rng, reference.joint(factors, cards))
    table = reference.joint(factors, cards, evidence)
    network = gm.MarkovNetwork(factors)

    assert network.log_partition(evidence) == pytest.approx(np.log(table.sum()), abs=1e-12)
    marginals = network.marginals(evidence)
    assert list(marginals) == list(range(len(cards)))
    for v, marginal in marginals.items():
        np.testing.assert_allclose(marginal, reference.marginal(table, [v]), atol=1e-12)
    subset = rng.permutation(len(cards))[:3].tolist()
    np.testing.assert_allclose(
        network.joint_marginal(subset, evidence), reference.marginal(table, subset).ravel(), atol=1e-12
    )

    best = network.most_probable(40, evidence)
    assert len(np.unique(best, axis=0)) == len(best)
    np.testing.assert_allclose(table[tuple(best.T)], np.sort(table[table > 0])[::-1][:40])
    reference.assert_follows(network.sample(5000, evidence, random_state=seed), table)


def test_queries_use_labels_of_variables_and_states():
    network = gm.MarkovNetwork(
        [(("rain", "road"), [[9, 1, 0], [1, 2, 7]])], {"rain": ["no", "yes"], "lone": [True, False]}
    )
    assert pickle.loads(pickle.dumps(network)).marginals({"road": 1})["rain"].to_dict() == pytest.approx(
        {"no": 1 / 3, "yes": 2 / 3}
    )
    assert network.log_partition() == pytest.approx(np.log(40))
    assert network.joint_marginal(["road", "rain"])[2, "yes"] == pytest.approx(7 / 20)
    best = network.most_probable(1, {"lone": False})
    pd.testing.assert_frame_equal(best, pd.DataFrame({"rain": ["no"], "lone": [False], "road": [0]}))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_long_chain_neither_underflows_nor_overflows(scale):
    network = gm.MarkovNetwork([(pair, scale * np.array([[3, 1], [1, 3]])) for pair in itertools.pairwise(range(5000))])
    assert network.log_partition() == pytest.approx(np.log(2) + 4999 * np.log(4 * scale), rel=1e-12)
    assert network.marginals({0: 1})[3][1] == pytest.approx(0.5 + 0.5**4, abs=1e-9)
    assert network.most_probable(1, {0: 1}).all()


def test_opposing_messages_to_a_hub_do_not_underflow():
    messages = [[1, 1e-3]] * 2500 + [[1e-3, 1]] * 2500 + [[1, 3]]
    network = gm.MarkovNetwork([((0, leaf), np.outer(message, [1, 1])) for leaf, message in enumerate(messages, 1)])
    assert network.marginals()[0][1] == pytest.approx(0.75, abs=1e-9)


def test_log_tables_and_constant_factors_are_supported():
    network = gm.MarkovNetwork([((0,), [5000, 5000, -np.inf]), ((), 2.0)], log=True)
    assert network.log_partition() == pytest.approx(5002 + np.log(2))
    assert network.marginals()[0].tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("graph", "query"),
    [
        (nx.grid_2d_graph(40, 40), "marginals"),
        *((nx.random_regular_graph(6, 1000, seed=0), query) for query in ("log_partition", "most_probable", "sample")),
    ],
)
def test_high_treewidth_error_names_the_width_and_approximate_methods(graph, query):
    network = gm.MarkovNetwork([(edge, np.ones((2, 2))) for edge in graph.edges])
    with pytest.raises(MemoryError, match=r"width \d\d.*kikuchi.*gibbs"):
        getattr(network, query)()


@pytest.mark.parametrize("query", ["marginals", "log_partition", "most_probable", "sample"])
def test_memory_estimate_matches_peak_usage(query):
    call = getattr(gm.MarkovNetwork(reference.grid_factors(np.random.default_rng(0), 17, 1)), query)
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with gm.config_context(memory_limit=0.9 * peak), pytest.raises(MemoryError, match="width 17"):
        call()
    with gm.config_context(memory_limit=1.5 * peak):
        call()


@pytest.mark.parametrize(
    ("query", "method"),
    [
        *itertools.product(["marginals"], ["exact", "kikuchi", "bethe", "gibbs"]),
        *itertools.product(["log_partition"], ["exact", "kikuchi", "bethe", "ais"]),
        *itertools.product(["sample"], ["exact", "gibbs"]),
        ("most_probable", None),
    ],
)
@pytest.mark.parametrize(
    ("evidence", "expected_message"),
    [
        ({"a": 0, "d": 1}, "probability zero"),
        ({"a": 0, "b": 1}, "probability zero"),
        ({"z": 0}, "unknown variable 'z'"),
        ({"a": 2}, "unknown state 2 of variable 'a'"),
        ({"a": -1}, "unknown state -1"),
    ],
)
def test_invalid_evidence_is_rejected(query, method, evidence, expected_message):
    network = gm.MarkovNetwork([(pair, np.eye(2)) for pair in itertools.pairwise("abcd")])
    with pytest.raises(ValueError, match=expected_message):
        getattr(network, query)(evidence=evidence, **{"method": method} if method else {})


@pytest.mark.parametrize(
    ("factors", "error_type", "expected_message"),
    [
        ([((0,), [1, 1]), ((1,), [1, -2])], ValueError, "factor 1.*negative entry"),
        ([((0,), [1, np.nan])], ValueError, "NaN"),
        ([((0,), [1, np.inf])], ValueError, "infinite"),
        ([((0,), ["a", "b"])], ValueError, "real numbers"),
        ([((0, 1), [1, 1])], ValueError, r"shape is \(2,\)"),
        ([((0, 0), np.eye(2))], ValueError, "repeats a variable"),
        ([((0,), [1, 1]), ((0,), [1, 1, 1])], ValueError, "2 states, but 3 in factor 1"),
        ([("ab", np.eye(2))], TypeError, "tuple of variables"),
        ([((0, 1, 2), np.broadcast_to(1, (9000, 9000, 9000)))], MemoryError, "memory limit"),
        ([], ValueError, "at least one variable"),
        ([1], TypeError, "pair"),
    ],
)
def test_invalid_factors_are_rejected(factors, error_type, expected_message):
    with pytest.raises(error_type, match=expected_message):
        gm.MarkovNetwork(factors)


def test_invalid_method_is_rejected():
    network = gm.MarkovNetwork([((0,), [1, 1])])
    for method in ("ais", gm.AIS(), "auto"):
        with pytest.raises(ValueError, match="method must be one of"):
            network.marginals(method=method)
    with pytest.raises(ValueError, match='needs method="gibbs"'):
        network.sample(sweeps=3)
