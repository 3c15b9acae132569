"""Consistency checks for a loaded model. Each raises ValueError for a state that `fit` cannot produce."""

import math
from typing import Any

import numpy as np
import pandas as pd

from cython_ext.containers.scopes import Layout, Scopes
from graphmodels.data.schema import Schema
from graphmodels.distributions.autoregressive import AutoregressiveNetwork
from graphmodels.distributions.directed import Directed
from graphmodels.distributions.ensemble import Ensemble
from graphmodels.distributions.field import CHEAP_NORMALISER_CELLS
from graphmodels.distributions.kikuchi import KikuchiField
from graphmodels.distributions.mixture import Mixture
from graphmodels.estimators.auto.auto_density import AutoDensity
from graphmodels.estimators.base import DensityEstimator
from graphmodels.estimators.kikuchi import KikuchiApproximation
from graphmodels.estimators.mixture.kikuchi import MixtureOfKikuchi
from graphmodels.estimators.mixture.trees import MixtureOfTrees
from graphmodels.inference import exact
from graphmodels.inference.factors import Factors
from graphmodels.structure.clique_graph import CliqueOrdering, CliqueTree, build_clique_families
from graphmodels.structure.directed_graph import get_children
from graphmodels.structure.elimination import find_elimination
from graphmodels.structure.region_graph import RegionGraph

SUM_TOLERANCE = 1e-6  # far above the rounding error of a sum of probabilities, in float32 too


def _check_condition(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def validate_model(model: DensityEstimator) -> None:
    """Check that the parts of `model` agree with each other, and define a normalised distribution."""
    schema, distribution = model._get_model()
    _validate_schema(schema)
    expected_type: Any = KikuchiField if isinstance(model, KikuchiApproximation) else Directed
    if isinstance(model, AutoDensity):
        expected_type = Mixture | Ensemble
        _check_condition(all(len(row) == 3 for row in model._summary), "the summary must have three columns")
    elif isinstance(model, MixtureOfTrees | MixtureOfKikuchi):
        expected_type = Mixture
        _check_condition(
            np.shape(model.log_likelihoods_) == (model.n_iter_,), "n_iter_ does not match log_likelihoods_"
        )
    _check_condition(
        isinstance(distribution, expected_type), f"a {type(model).__name__} cannot hold a {type(distribution).__name__}"
    )
    _validate_distribution(distribution, schema.domain.cards)
    markers = vars(model).get("missing_markers_", [])
    _check_condition(
        isinstance(markers, list) and all(isinstance(marker, str) for marker in markers),
        "the missing-value markers must be a list of strings",
    )


def _validate_schema(schema: Schema) -> None:
    variables = schema.domain.variables
    _check_condition(0 < len(variables) == len(set(variables)), "the variables must be distinct, and at least one")
    _check_condition(
        len(variables) == len(schema.domain.states) == len(schema.dtypes),
        "the numbers of variables, state lists and dtypes differ",
    )
    for variable, states in zip(variables, schema.domain.states, strict=True):
        _check_condition(
            isinstance(states, range) or (isinstance(states, tuple | list) and len(set(states)) == len(states)),
            f"the states of {variable!r} must be a list of distinct values",
        )
    _check_condition(
        all(isinstance(dtype, np.dtype | pd.api.extensions.ExtensionDtype) for dtype in schema.dtypes),
        "a column's dtype is invalid",
    )
    labels = range(len(variables)) if schema.columns is None else schema.columns.tolist()
    _check_condition(
        pd.Series(list(labels), dtype=object).equals(pd.Series(list(variables), dtype=object)),
        "the column labels differ from the variables",
    )


def _validate_distribution(distribution: Any, cards: Any) -> None:
    if isinstance(distribution, Ensemble):
        _check_condition(
            distribution.networks and isinstance(distribution.tractable_model, Mixture), "the ensemble lacks a member"
        )
        _validate_weights(distribution.weights, len(distribution.networks) + 1)
        for network in distribution.networks:
            _check_condition(
                isinstance(network, AutoregressiveNetwork) and np.array_equal(network.cards, cards),
                "a network is over other variables than the columns",
            )
        _validate_scopes(distribution.scopes, cards)
        _validate_distribution(distribution.tractable_model, cards)
    elif isinstance(distribution, Mixture):
        _validate_weights(distribution.weights, len(distribution.components))
        for component in distribution.components:
            _check_condition(isinstance(component, Directed | KikuchiField), "a mixture component has an invalid type")
            _validate_distribution(component, cards)
    elif isinstance(distribution, KikuchiField):
        _validate_kikuchi(distribution, cards)
    else:
        _validate_directed(distribution, cards)


def _validate_weights(weights: Any, component_count: int) -> None:
    _check_condition(
        isinstance(weights, np.ndarray) and weights.shape == (component_count,) and weights.dtype.kind == "f",
        f"the mixture weights must be {component_count} floats, one for each component",
    )
    _check_condition(
        (weights >= 0).all() and abs(weights.sum() - 1) <= SUM_TOLERANCE,
        f"the mixture weights must be non-negative and sum to 1, not {weights[:8].tolist()}",
    )


def _validate_scopes(scopes: Scopes, cards: Any) -> None:
    _check_condition(np.array_equal(scopes.cards, cards), "its tables are over other variables than its columns")
    keys = np.repeat(np.arange(len(scopes)), scopes.lengths) * len(cards) + scopes.variables
    _check_condition(len(np.unique(keys)) == len(keys), "a scope repeats a variable")


def _are_scopes_equal(first: Scopes, second: Scopes) -> bool:
    return np.array_equal(first.starts, second.starts) and np.array_equal(first.variables, second.variables)


def _validate_conditionals(conditionals: Factors, cards: Any) -> None:
    families: Layout = conditionals.layout
    _validate_scopes(families, cards)
    _check_condition(
        families.lengths.all() and np.array_equal(np.sort(get_children(families)), np.arange(len(cards))),
        "each variable must have exactly one conditional table",
    )
    children = get_children(families)
    family_indices = np.repeat(np.arange(len(families)), families.lengths)
    _check_condition((np.argsort(children)[families.variables] <= family_indices).all(), "a child precedes its parent")
    row_lengths = np.repeat(cards[children], np.diff(families.offsets) // cards[children])
    log_sums = np.logaddexp.reduceat(conditionals.log_cells, np.cumsum(row_lengths) - row_lengths)
    _check_condition((abs(log_sums) <= SUM_TOLERANCE).all(), "a conditional distribution does not sum to 1")


def _validate_directed(distribution: Directed, cards: Any) -> None:
    _validate_conditionals(distribution.factors, cards)
    layout = distribution.factors.layout
    if (ties := distribution.ties) is not None:
        _check_condition(
            ties.shape == (layout.cell_count,) and ties.dtype.kind == "i" and ((ties >= 0) & (ties < len(ties))).all(),
            "the tied cells do not match the tables",
        )
    if (structure := distribution.structure) is None:
        return
    _check_condition(
        isinstance(structure, CliqueOrdering)
        and len(structure.variables) == len(cards)
        and np.array_equal(structure.scopes.cards, cards)
        and _are_scopes_equal(build_clique_families(structure), layout),
        "the cliques do not match the tables",
    )
    if isinstance(structure, CliqueTree):
        cliques = structure.scopes.to_lists()
        for index, (parent, separator_size) in enumerate(
            zip(structure.parents, structure.separator_sizes, strict=True)
        ):
            parent_clique = cliques[parent] if 0 <= parent < index else []
            _check_condition(
                -1 <= parent < index and set(cliques[index][:separator_size]) <= set(parent_clique),
                "the cliques do not form a junction tree",
            )


def _validate_kikuchi(field: KikuchiField, cards: Any) -> None:
    _validate_scopes(field.factors.layout, cards)
    _validate_conditionals(field.proposal, cards)
    _check_condition(isinstance(field.seed, int) and field.seed >= 0, "the seed must be a non-negative integer")
    regions = field.regions
    _check_condition(
        isinstance(regions, RegionGraph)
        and len(regions.variables) == len(cards)
        and regions.coefficients.shape == (len(regions.scopes),)
        and _are_scopes_equal(regions.scopes, field.factors.layout),
        "the regions do not match the tables",
    )
    layout = field.factors.layout
    totals = np.bincount(layout.variables, np.repeat(regions.coefficients, layout.lengths), len(cards))
    _check_condition((totals == 1).all(), "the counting numbers of a variable do not sum to 1")
    # A table is a marginal raised to its counting number. Under a negative number, a zero is stored as 1.
    powers = np.repeat(regions.coefficients, np.diff(layout.offsets))
    log_marginals = np.where(powers > 0, field.factors.log_cells, -np.inf) / np.maximum(powers, 1)
    log_sums = np.logaddexp.reduceat(log_marginals, layout.offsets[:-1])[regions.coefficients > 0]
    _check_condition((abs(log_sums) <= SUM_TOLERANCE).all(), "a region's marginal does not sum to 1")
    if (normaliser := vars(field).get("normaliser")) is None:
        return
    _check_condition(
        math.isfinite(normaliser) and normaliser.stderr >= 0, "the normaliser or its standard error is invalid"
    )
    if normaliser.stderr == 0 and (elimination := find_elimination(layout, CHEAP_NORMALISER_CELLS)).cliques is not None:
        log_partition = exact.compute_log_partition(field.factors, elimination)
        _check_condition(abs(normaliser - log_partition) <= SUM_TOLERANCE, "the normaliser does not match the tables")
