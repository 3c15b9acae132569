"""Markov networks: products of non-negative tables over labelled variables."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from cython_ext.runtime.resources import require_memory
from cython_ext.vector.packed_rows import MAX_STATES
from graphmodels.data.domain import Domain, Evidence, States, check_states, to_python_scalar
from graphmodels.data.schema import TABLE_PARAMETERS, Schema
from graphmodels.data.tables import TableLike
from graphmodels.distributions.field import Field
from graphmodels.inference.factors import Factors, compute_log, exponentiate_table
from graphmodels.inference.methods import AIS, Kikuchi
from graphmodels.inference.results import Estimate
from graphmodels.models.queries import QUERY_PARAMETERS, Queries
from graphmodels.utils.checks import Seed, create_generator
from graphmodels.utils.docstrings import inherit_docstring

type FactorLike = tuple[Iterable[Hashable], ArrayLike]
type LabeledTable = tuple[tuple[Hashable, ...], Floats]

BYTES_PER_INPUT_CELL = 24  # a float copy of the table, its place in the concatenation, and its logarithm


class MarkovNetwork(Queries):
    """A distribution that is proportional to a product of tables: p(x) = Π table[x on its scope] / Z.

    The variables are in order of first mention, those in `states` first, unless they are the integers ``0..n-1``. In
    that case rows are arrays, and otherwise DataFrames.

    Parameters
    ----------
    factors : iterable of (scope, table) pairs
        A scope is a tuple of variables, which may be any hashable values. Its table is a non-negative array with one
        axis for each of them.
    states : dict or None, default=None
        The labels of some variables' states, in the order of the axis. Other variables have the states 0, 1, ... A
        variable that is in no factor is uniform.
    log : bool, default=False
        Whether the tables hold natural logarithms, with -inf for a zero.

    Raises
    ------
    ValueError
        If a table has a negative or non-finite entry, or two factors disagree on a variable's number of states.

    Examples
    --------
    >>> import graphmodels as gm
    >>> network = gm.MarkovNetwork([(("rain", "wet"), [[8, 2], [1, 9]])], states={"rain": ["no", "yes"]})
    >>> network.marginals({"wet": 1})["rain"].round(3).to_dict()
    {'no': 0.182, 'yes': 0.818}
    """

    _default_sampling_method = "exact"

    def __init__(
        self, factors: Iterable[FactorLike], states: Mapping[Any, Iterable[Any]] | None = None, *, log: bool = False
    ) -> None:
        if not isinstance(factors, Iterable) or not isinstance(states, Mapping | None):
            raise TypeError("factors must be a list of (scope, table) pairs, and states must be a dict or None")
        declared_states = {variable: check_states(variable, labels) for variable, labels in (states or {}).items()}
        tables = [_check_factor(index, factor) for index, factor in enumerate(factors)]
        domain = _infer_domain(tables, declared_states)
        layout = Layout.from_lists(domain.cards, [list(map(domain.get_variable_index, scope)) for scope, _ in tables])
        cells = _concatenate_entries(tables, layout, log)
        self._schema = Schema.from_domain(domain)
        self._field = Field(Factors(layout, cells if log else compute_log(cells)))

    @classmethod
    def _from_encoded(cls, schema: Schema, factors: Factors) -> Self:
        """Create a network from tables that are already validated and encoded."""
        network = cls.__new__(cls)
        network._schema = schema
        network._field = Field(factors)
        return network

    def _get_model(self) -> tuple[Schema, Field]:
        return self._schema, self._field

    @classmethod
    def from_pgmpy(cls, model: Any) -> Self:
        """Convert a pgmpy model, keeping the names of its variables and states.

        Parameters
        ----------
        model : pgmpy model or list of DiscreteFactor
            A ``DiscreteMarkovNetwork``, ``FactorGraph``, ``JunctionTree`` or ``DiscreteBayesianNetwork``, or factors.
            States are matched by name if two factors order them differently.

        Returns
        -------
        MarkovNetwork
            The product of the model's factors.
        """
        from graphmodels.models.pgmpy_conversion import extract_tables_and_states

        return cls(*extract_tables_and_states(model))

    def to_markov_network(self) -> MarkovNetwork:
        """Return the network itself, as a fitted estimator returns its own.

        Returns
        -------
        MarkovNetwork
            This network.
        """
        return self

    @inherit_docstring(QUERY_PARAMETERS)
    def to_factors(self, evidence: Evidence = None) -> Factors:
        """Return the tables in flat arrays, over variable indices and state codes.

        Returns
        -------
        Factors
            The network's tables, followed by an indicator table for each observed variable.
        """
        factors = self._field.factors
        evidence_codes = self._schema.domain.encode_evidence(evidence)
        if evidence_codes is None:
            return factors
        observed_variables = np.flatnonzero(evidence_codes >= 0)
        layout = Layout.from_rows(factors.cards, observed_variables[:, None])
        log_cells = np.full(layout.cell_count, -np.inf)
        log_cells[layout.offsets[:-1] + evidence_codes[observed_variables]] = 0
        return Factors.concatenate([factors, Factors(layout, log_cells)])

    def to_conditionals(self) -> MarkovNetwork:
        """Convert the network to a product of conditional distributions, by variable elimination.

        Returns
        -------
        MarkovNetwork
            The same distribution with Z = 1. Each factor is the distribution of its last variable given the others.

        Raises
        ------
        MemoryError
            If the junction tree exceeds the memory limit.
        """
        conditionals = self._field.compute_conditionals(self._field.factors.condition_on(None))
        return self._from_encoded(self._schema, conditionals)

    @property
    def variables(self) -> list[Hashable]:
        """The labels of the variables, in column order."""
        return list(self._schema.domain.variables)

    @property
    def states(self) -> dict[Hashable, list[Any]]:
        """The labels of each variable's states."""
        return self._schema.domain.get_states_by_variable()

    @property
    def factors(self) -> list[LabeledTable]:
        """The (scope, table) pairs. The tables are not logarithms."""
        variables = self._schema.domain.variables
        tables = []
        for indices, log_table in self._field.factors.list_log_tables():
            scope = tuple(variables[index] for index in indices)
            tables.append((scope, exponentiate_table(scope, log_table)))
        return tables

    @inherit_docstring(TABLE_PARAMETERS)
    def log_product(self, X: TableLike) -> Floats:
        """Compute the unnormalised log probability of each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log of the factors' product, summed over the row's missing values. Subtract `log_partition` to
            normalise it.
        """
        return self._field.compute_log_mass(self._schema.encode(X))

    @inherit_docstring(QUERY_PARAMETERS)
    def log_partition(
        self, evidence: Evidence = None, method: str | Kikuchi | AIS = "exact", *, random_state: Seed = None
    ) -> Estimate:
        """Compute log Z: the log of the factors' product, summed over the states that agree with the evidence.

        Parameters
        ----------
        method : {"exact", "kikuchi", "bethe", "ais"}, Kikuchi or AIS
            The inference method, by name or with settings.

        Returns
        -------
        Estimate
            A float with the attribute `stderr`.

        Raises
        ------
        MemoryError
            If exact inference exceeds the memory limit.
        ConvergenceError
            If an approximate method does not converge.
        ZeroProbabilityError
            If the evidence has probability zero.
        """
        resolved_method = self._resolve_method(method, ("exact", "kikuchi", "bethe", "ais"))
        evidence_codes = self._schema.domain.encode_evidence(evidence)
        rng = create_generator("random_state", random_state)
        return self._field.compute_log_partition(evidence_codes, resolved_method, rng)

    def __repr__(self) -> str:
        return f"<MarkovNetwork of {len(self._field.scopes):,} factors over {len(self.variables):,} variables>"


def _check_factor(index: int, factor: Any) -> LabeledTable:
    """Validate the scope and the shape of `factors[index]`, and convert its table to floats."""
    try:
        scope, table = factor
    except TypeError, ValueError:
        raise TypeError(
            f"factor {index} must be a (scope, table) pair; for pgmpy's objects use MarkovNetwork.from_pgmpy"
        ) from None
    if isinstance(scope, str | bytes | set | frozenset) or not isinstance(scope, Iterable):
        raise TypeError(f"the scope of factor {index} must be a tuple of variables, not {scope!r}")
    scope = tuple(scope)
    if len(set(scope)) < len(scope):
        raise ValueError(f"the scope of factor {index} repeats a variable: {scope}")
    try:
        table = np.asarray(table)
        require_memory(BYTES_PER_INPUT_CELL * table.size, "A factor's table")
        table = table.astype(float, casting="same_kind", copy=False)
    except TypeError, ValueError:
        raise ValueError(f"the table of factor {index}, over {scope}, is not an array of real numbers") from None
    if table.ndim != len(scope) or not table.size or max(table.shape, default=1) > MAX_STATES:
        raise ValueError(
            f"the table of factor {index} must have an axis of 1 to {MAX_STATES:,} states for each of {scope}, "
            f"but its shape is {table.shape}"
        )
    return scope, table


def _infer_domain(tables: list[LabeledTable], declared_states: dict[Hashable, States]) -> Domain:
    """Collect the variables, and check that all tables agree on their numbers of states."""
    cards = {variable: len(states) for variable, states in declared_states.items()}
    for index, (scope, table) in enumerate(tables):
        for variable, card in zip(scope, table.shape, strict=True):
            if cards.setdefault(variable, card) != card:
                raise ValueError(f"variable {variable!r} has {cards[variable]} states, but {card} in factor {index}")
    if not cards:
        raise ValueError("a network needs at least one variable")
    are_integers = all(isinstance(variable, int | np.integer) for variable in cards)
    are_indices = are_integers and set(cards) == set(range(len(cards)))
    variables = range(len(cards)) if are_indices else list(map(to_python_scalar, cards))
    return Domain(variables, [declared_states.get(variable) or range(cards[variable]) for variable in variables])


def _concatenate_entries(tables: list[LabeledTable], layout: Layout, are_logarithms: bool) -> Floats:
    """Return the entries of all tables, which must be finite and non-negative, or the logarithms of such."""
    cells = np.concatenate([[], *(table.ravel() for _, table in tables)])
    is_valid = cells < np.inf if are_logarithms else (cells >= 0) & (cells < np.inf)
    if is_valid.all():
        return cells
    value = cells[is_valid.argmin()]
    if np.isnan(value):
        cause = "NaN"
    elif value > 0:
        cause = "an infinite entry"
    else:
        cause = f"a negative entry, {value}"
    index = int(np.searchsorted(layout.offsets, is_valid.argmin(), "right")) - 1
    raise ValueError(f"the table of factor {index}, over {tables[index][0]}, has {cause}")
