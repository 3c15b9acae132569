"""Conversion of models from and to pgmpy, which takes seconds to import and is therefore imported on first use."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.runtime.resources import require_memory
from graphmodels.data.domain import check_states, format_preview
from graphmodels.inference.factors import compute_log, exponentiate_table
from graphmodels.structure.clique_graph import CliqueTree
from graphmodels.utils.checks import check_choice

if TYPE_CHECKING:
    from graphmodels.models.markov_network import MarkovNetwork


type Tables = list[tuple[tuple[Hashable, ...], Floats]]
type States = dict[Hashable, list[Any]]

MODEL_KINDS = ("markov", "factor_graph", "junction_tree", "bayesian", "factors")
# The error allowed in the sum of a conditional distribution. Network files often give seven decimals.
CONDITIONAL_TOLERANCE = 1e-6


def import_pgmpy() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about modules of its own that it imports
        import pgmpy.factors.discrete
        import pgmpy.inference
        import pgmpy.models
    return pgmpy  # type: ignore[no-any-return]


def list_pgmpy_factors(model: Any) -> list[Any]:
    """Return the DiscreteFactors whose product a pgmpy object represents."""
    pgmpy = import_pgmpy()
    models = pgmpy.models
    if isinstance(model, models.DiscreteBayesianNetwork):
        factors = list(model.cpds)
        if nodes_without_cpd := set(model.nodes) - {cpd.variable for cpd in factors}:
            raise ValueError(f"the Bayesian network has no CPD for {format_preview(list(nodes_without_cpd))}")
    elif isinstance(model, models.DiscreteMarkovNetwork | models.FactorGraph | models.ClusterGraph):
        factors = list(model.factors)
    else:
        factors = list(model) if isinstance(model, Iterable) else [model]
    for factor in factors:
        if not isinstance(factor, pgmpy.factors.discrete.DiscreteFactor):
            raise TypeError(f"expected a discrete pgmpy model or DiscreteFactors, not {type(factor).__name__}")
    return factors


def _reorder_axes(factor: Any, states: States) -> Floats:
    """Return the table of a pgmpy factor in the order of `states`, to which its new variables are added."""
    table = np.asarray(factor.values, float).reshape(factor.cardinality)
    for axis, variable in enumerate(factor.variables):
        actual = list(factor.state_names.get(variable, range(table.shape[axis])))
        expected = states.setdefault(variable, actual)
        if actual == expected:
            continue
        if set(check_states(variable, actual)) != set(expected):
            raise ValueError(
                f"variable {variable!r} has the states {format_preview(expected)} in one factor, and "
                f"{format_preview(actual)} in another"
            )
        table = table.take([actual.index(state) for state in expected], axis)
    return table


def extract_tables_and_states(model: Any) -> tuple[Tables, States]:
    """Return the arguments of `MarkovNetwork` for a pgmpy model. A variable's first factor orders its states."""
    states: States = {}
    tables = [(tuple(factor.variables), _reorder_axes(factor, states)) for factor in list_pgmpy_factors(model)]
    models = import_pgmpy().models
    if isinstance(model, models.DiscreteMarkovNetwork | models.DiscreteBayesianNetwork):
        if nodes_without_factor := [node for node in model.nodes if node not in states]:
            raise ValueError(f"no factor contains {format_preview(nodes_without_factor)}, so their states are unknown")
        states = {node: states[node] for node in model.nodes} | states
    return tables, states


def _multiply_tables(scope: tuple[Hashable, ...], tables: Tables, states: States) -> Floats:
    """Return the product of `tables`, whose variables must be in `scope`, as a table over `scope`."""
    shape = [len(states[variable]) for variable in scope]
    log_product = np.zeros(shape)
    for table_scope, table in tables:
        axes = [scope.index(variable) for variable in table_scope]
        broadcast_shape = [size if axis in axes else 1 for axis, size in enumerate(shape)]
        log_product += compute_log(table).transpose(np.argsort(axes).tolist()).reshape(broadcast_shape)
    return exponentiate_table(scope, log_product)


def _merge_factors(network: MarkovNetwork) -> Tables:
    """Return one table for each set of variables, since pgmpy drops a factor that equals another.

    A variable that is in no factor gets a table of ones, and constants are multiplied into the first table.
    """
    states = network.states
    groups: dict[frozenset[Hashable], Tables] = {}
    for scope, table in network.factors:
        groups.setdefault(frozenset(scope), []).append((scope, table))
    constants = groups.pop(frozenset(), [])
    covered_variables = set().union(*groups)
    for variable in states:
        if variable not in covered_variables:
            groups[frozenset([variable])] = [((variable,), np.ones(len(states[variable])))]
    next(iter(groups.values())).extend(constants)
    return [(group[0][0], _multiply_tables(group[0][0], group, states)) for group in groups.values()]


def _create_discrete_factors(tables: Tables, states: States) -> list[Any]:
    factor_class = import_pgmpy().factors.discrete.DiscreteFactor
    return [
        factor_class(list(scope), table.shape, table, {variable: list(states[variable]) for variable in scope})
        for scope, table in tables
    ]


def convert_to_pgmpy(network: MarkovNetwork, kind: str) -> Any:
    """Return the pgmpy object that `kind`, one of `MODEL_KINDS`, names."""
    check_choice("kind", kind, MODEL_KINDS)
    if kind == "bayesian":
        return _build_bayesian_network(network)
    if kind == "junction_tree":
        return _build_junction_tree(network)
    factors = _create_discrete_factors(_merge_factors(network), network.states)
    if kind == "factors":
        return factors
    if kind == "markov":
        model = import_pgmpy().models.DiscreteMarkovNetwork()
        model.add_nodes_from(network.variables)
        model.add_edges_from(network.to_networkx().edges)
    else:
        model = import_pgmpy().models.FactorGraph()
        model.add_nodes_from([*network.variables, *factors])
        model.add_edges_from((variable, factor) for factor in factors for variable in factor.variables)
    model.add_factors(*factors)
    return model


def _build_junction_tree(network: MarkovNetwork) -> Any:
    """Return a pgmpy junction tree. That must be connected, so the graph's components are first joined by edges."""
    states = network.states
    graph = network.to_networkx()
    nx.add_path(graph, [min(component, key=str) for component in nx.connected_components(graph)])
    tree = CliqueTree.from_graph(graph)
    cliques = [tuple(tree.variables[index] for index in scope) for scope in tree.scopes.to_lists()]
    cell_count = sum(np.prod([len(states[variable]) for variable in clique], dtype=float) for clique in cliques)
    require_memory(16 * cell_count, f"A junction tree of width {tree.width}")  # the tables, and pgmpy's copies

    # The clique that introduces the last of a factor's variables contains all of them.
    first_cliques = {variable: index for index, clique in reversed(list(enumerate(cliques))) for variable in clique}
    tables_by_clique: list[Tables] = [[] for _ in cliques]
    for scope, table in network.factors:
        tables_by_clique[max((first_cliques[variable] for variable in scope), default=0)].append((scope, table))
    pairs = zip(cliques, tables_by_clique, strict=True)
    potentials = [(clique, _multiply_tables(clique, tables, states)) for clique, tables in pairs]

    model = import_pgmpy().models.JunctionTree()
    model.add_nodes_from(cliques)
    model.add_edges_from((cliques[parent], cliques[child]) for child, parent in enumerate(tree.parents) if parent >= 0)
    model.add_factors(*_create_discrete_factors(potentials, states))
    return model


def _get_conditionals(network: MarkovNetwork) -> Tables:
    """Return a conditional table for each variable, with the child's axis last.

    Factors that already form a Bayesian network keep their arcs. A directed estimator and a UAI file list the child
    last, and pgmpy lists it first.
    """
    log_tables = network.to_factors().list_log_tables()
    variables = network.variables
    if len(log_tables) == len(variables) and all(scope for scope, _ in log_tables):
        rotated = [([*scope[1:], scope[0]], np.moveaxis(table, 0, -1)) for scope, table in log_tables]
        for families in (log_tables, rotated):
            if _is_bayesian_network(families):
                return [(tuple(variables[index] for index in family), np.exp(table)) for family, table in families]
    return network.to_conditionals().factors


def _is_bayesian_network(families: list[tuple[list[int], Floats]]) -> bool:
    """Return whether the log tables are conditionals of distinct last variables, with no directed cycle."""
    parents_by_child = {family[-1]: family[:-1] for family, _ in families}
    return (
        len(parents_by_child) == len(families)
        and all(np.abs(np.logaddexp.reduce(table, axis=-1)).max() <= CONDITIONAL_TOLERANCE for _, table in families)
        and nx.is_directed_acyclic_graph(nx.DiGraph(parents_by_child))
    )


def _build_bayesian_network(network: MarkovNetwork) -> Any:
    """Return a pgmpy Bayesian network of the same distribution. It does not preserve Z."""
    pgmpy = import_pgmpy()
    states = network.states
    model = pgmpy.models.DiscreteBayesianNetwork()
    model.add_nodes_from(states)
    for (*parents, child), table in _get_conditionals(network):
        model.add_edges_from((parent, child) for parent in parents)
        model.add_cpds(
            pgmpy.factors.discrete.TabularCPD(
                child,
                len(states[child]),
                table.reshape(-1, len(states[child])).T,
                evidence=parents or None,
                evidence_card=table.shape[:-1] or None,
                state_names={variable: list(states[variable]) for variable in (child, *parents)},
            )
        )
    return model
