"""Conversion from and to pgmpy, and the comparison with its inference."""

import numpy as np
import pytest

import graphmodels as gm
from graphmodels.models.pgmpy_conversion import MODEL_KINDS, import_pgmpy, list_pgmpy_factors
from tests import reference

pgmpy = import_pgmpy()
DiscreteFactor = pgmpy.factors.discrete.DiscreteFactor


def make_labeled_network(seed):
    """Return the factors and states of a random labelled network, its joint table under evidence, and the evidence."""
    rng = np.random.default_rng(seed)
    factors, cards = reference.random_factors(rng, zeros=0.3 if seed % 2 else 0)
    factors.append(factors[0])  # pgmpy can drop one of two equal factors
    evidence = {v: s for v, s in reference.possible_evidence(rng, reference.joint(factors, cards)).items() if v}
    states = {f"v{v}": [f"s{card - s}" for s in range(card)] for v, card in enumerate(cards)}
    return (
        [([f"v{v}" for v in scope], table) for scope, table in factors],
        states,
        reference.joint(factors, cards, evidence),
        {f"v{v}": states[f"v{v}"][s] for v, s in evidence.items()},
    )


def assert_marginals(marginals, states, table):
    for v, (variable, names) in enumerate(states.items()):
        np.testing.assert_allclose(marginals[variable][names], reference.marginal(table, [v]), atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_conversion_round_trip_preserves_the_distribution(seed, kind):
    factors, states, table, evidence = make_labeled_network(seed)
    exported = gm.MarkovNetwork(factors, states).to_pgmpy(kind)
    if kind != "factors":
        assert exported.check_model()
    product = pgmpy.factors.factor_product(
        *(f.to_factor() if kind == "bayesian" else f for f in list_pgmpy_factors(exported))
    )
    if evidence:
        product = product.reduce(list(evidence.items()), inplace=False)
    total = product.values.sum()
    if kind != "bayesian":  # which is normalised
        assert total == pytest.approx(table.sum())
    first = product.marginalize(set(product.variables) - {"v0"}, inplace=False)
    assert first.state_names["v0"] == states["v0"]
    np.testing.assert_allclose(first.values / total, reference.marginal(table, [0]), atol=1e-9)
    network = gm.MarkovNetwork.from_pgmpy(exported)
    assert network.states == states
    assert_marginals(network.marginals(evidence), states, table)


@pytest.mark.parametrize("seed", range(10))
def test_states_are_matched_by_name_across_factors(seed):
    factors, states, table, evidence = make_labeled_network(seed)
    rng = np.random.default_rng(seed)
    pgmpy_factors = []
    for scope, values in factors:
        orders = [rng.permutation(card) for card in values.shape]
        names = {v: [states[v][s] for s in order] for v, order in zip(scope, orders, strict=True)}
        pgmpy_factors.append(DiscreteFactor(scope, values.shape, values[np.ix_(*orders)], names))
    network = gm.MarkovNetwork.from_pgmpy(pgmpy_factors)
    assert_marginals(network.marginals(evidence), states, table)
    assert network.log_partition(evidence) == pytest.approx(np.log(table.sum()), abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_results_match_pgmpy_on_markov_networks(seed):
    factors, states, _, evidence = make_labeled_network(seed)
    comparison = gm.compare_with_pgmpy(gm.MarkovNetwork(factors, states), evidence)
    assert comparison.max_difference < 1e-9
    assert comparison.log_partition_difference < 1e-9


@pytest.mark.parametrize("seed", range(8))
def test_results_match_pgmpy_on_bayesian_networks(seed):
    model = pgmpy.models.DiscreteBayesianNetwork.get_random(n_nodes=7, edge_prob=0.4, seed=seed)
    observed = list(model.nodes)[-1]
    assert gm.compare_with_pgmpy(model, {observed: model.states[observed][0]}).max_difference < 1e-9


def test_comparison_reports_the_largest_difference():
    network = gm.MarkovNetwork(reference.grid_factors(np.random.default_rng(0), 3, 2))
    comparison = gm.compare_with_pgmpy(network, method="bethe")
    bethe = network.marginals(method="bethe")
    exact = network.marginals()
    errors = {v: abs(bethe[v][0] - exact[v][0]) for v in exact}
    assert comparison.max_difference == pytest.approx(max(errors.values()))
    assert comparison.variable == max(errors, key=errors.get)
    assert comparison.max_difference > 1e-3


@pytest.mark.parametrize("logarithms", [[800], [-800], [400, 400], [-400, -400]])
def test_table_beyond_the_float_range_is_not_exported(logarithms):
    with pytest.raises(ValueError, match="rescale"):
        gm.MarkovNetwork([((0,), [value, value + 1]) for value in logarithms], log=True).to_pgmpy()


def test_invalid_pgmpy_model_is_rejected():
    incomplete_model = pgmpy.models.DiscreteMarkovNetwork([("a", "b")])
    incomplete_model.add_factors(DiscreteFactor(["a"], [2], [1, 1]))
    conflicting_factors = [DiscreteFactor(["a"], [2], [1, 1], {"a": list(names)}) for names in ("xy", "xz")]
    for model, error_type, expected_message in [
        (incomplete_model, ValueError, "no factor contains 'b'"),
        (conflicting_factors, ValueError, "'x', 'y' in one factor"),
        (pgmpy.models.DiscreteBayesianNetwork([("a", "b")]), ValueError, "no CPD"),
        (DiscreteFactor(["a"], [2], [1, np.nan]), ValueError, "NaN"),
        (7, TypeError, "pgmpy model"),
    ]:
        with pytest.raises(error_type, match=expected_message):
            gm.MarkovNetwork.from_pgmpy(model)
