"""Comparison of this library's marginals with those of pgmpy."""

import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from graphmodels.data.domain import Evidence
from graphmodels.inference.methods import Gibbs, Kikuchi
from graphmodels.inference.results import Marginals
from graphmodels.models.markov_network import MarkovNetwork
from graphmodels.models.pgmpy_conversion import import_pgmpy
from graphmodels.models.queries import QUERY_PARAMETERS, Queries
from graphmodels.utils.checks import Seed
from graphmodels.utils.display import TableDisplay, format_label
from graphmodels.utils.docstrings import inherit_docstring


@dataclass(frozen=True, repr=False)
class Comparison(TableDisplay):
    """The result of `compare_with_pgmpy`. It prints as a table, also in a notebook.

    Parameters
    ----------
    max_difference : float
        The largest absolute difference between two marginal probabilities.
    variable : hashable
        The variable with that difference.
    state : object
        Its state with that difference.
    log_partition_difference : float
        The absolute difference in log Z, or NaN if either side does not give one.
    seconds : float
        The time of this library's query.
    pgmpy_seconds : float
        The time of pgmpy's queries.
    table : pandas.DataFrame
        One row for each state, with the columns "variable", "state", "ours", "pgmpy" and "difference".
    """

    max_difference: float
    variable: Hashable
    state: Any
    log_partition_difference: float
    seconds: float
    pgmpy_seconds: float
    table: pd.DataFrame

    def _build_display(self) -> tuple[str, pd.DataFrame]:
        caption = (
            f"Largest difference from pgmpy: {self.max_difference:.3g}, at "
            f"{format_label(self.variable)} = {format_label(self.state)} "
            f"({self.seconds:.3g} s; pgmpy {self.pgmpy_seconds:.3g} s)"
        )
        labels = {name: self.table[name].map(format_label) for name in ("variable", "state")}
        return caption, self.table.assign(**labels)


def _pair_probabilities(marginals: Marginals, pgmpy_factors: dict[Hashable, Any]) -> list[tuple[Any, ...]]:
    """Return (variable, state, probability, pgmpy's probability) for each state of pgmpy's unnormalised marginals."""
    rows = []
    for variable, factor in pgmpy_factors.items():
        probabilities = dict(marginals[variable].items())
        with np.errstate(invalid="ignore"):
            pgmpy_probabilities = factor.values / factor.values.sum()
        for state, pgmpy_probability in zip(factor.state_names[variable], pgmpy_probabilities, strict=True):
            rows.append((variable, state, probabilities[state], pgmpy_probability))
    return rows


@inherit_docstring(QUERY_PARAMETERS)
def compare_with_pgmpy(
    model: Any,
    evidence: Evidence = None,
    method: str | Kikuchi | Gibbs = "exact",
    *,
    variables: Iterable[Hashable] | None = None,
    random_state: Seed = None,
) -> Comparison:
    """Compute marginals with this library and with pgmpy's ``VariableElimination``, and compare them.

    Parameters
    ----------
    model : MarkovNetwork, fitted estimator or pgmpy model
        The distribution.
    method : str, Kikuchi or Gibbs
        This library's method, as in `MarkovNetwork.marginals`.
    variables : list or None
        The variables to compare, by default all that are not observed. pgmpy answers one query for each, with no
        limit on its time or memory.

    Returns
    -------
    Comparison
        Both sets of probabilities, and their largest difference.

    Raises
    ------
    ValueError
        If every variable is observed, or pgmpy's result overflows.

    Examples
    --------
    >>> import graphmodels as gm
    >>> network = gm.MarkovNetwork([(("a", "b"), [[3, 1], [1, 3]])])
    >>> gm.compare_with_pgmpy(network, {"a": 1}).max_difference < 1e-12
    True
    """
    pgmpy = import_pgmpy()
    queried_model = model if isinstance(model, Queries) else MarkovNetwork.from_pgmpy(model)
    start_time = time.perf_counter()
    marginals = queried_model.marginals(evidence, method, random_state=random_state)
    seconds = time.perf_counter() - start_time

    observed = {} if evidence is None else dict(evidence)
    labels = list(marginals)
    if variables is not None:
        labels = [labels[index] for index in queried_model._encode_variables("variables", variables)]
    free_variables = [variable for variable in labels if variable not in observed]
    if not free_variables:
        raise ValueError("every variable is observed, so there is nothing to compare")

    # A pgmpy Bayesian network is queried directly, so that the conversion from it is checked too.
    is_bayesian = isinstance(model, pgmpy.models.DiscreteBayesianNetwork)
    inference = pgmpy.inference.VariableElimination(model if is_bayesian else queried_model.to_pgmpy())
    start_time = time.perf_counter()
    factors = {variable: inference.query([variable], observed, show_progress=False) for variable in free_variables}
    pgmpy_seconds = time.perf_counter() - start_time

    rows = _pair_probabilities(marginals, factors)
    table = pd.DataFrame(rows, columns=["variable", "state", "ours", "pgmpy"])
    table["difference"] = (table["ours"] - table["pgmpy"]).abs()
    if table["difference"].isna().any():
        raise ValueError("pgmpy's products overflow or underflow on this model, so it has no result to compare")
    variable, state, *_ = rows[int(table["difference"].argmax())]
    log_difference = np.nan
    if isinstance(queried_model, MarkovNetwork) and not is_bayesian and marginals.log_partition is not None:
        log_difference = abs(marginals.log_partition - np.log(factors[free_variables[-1]].values.sum()))
    max_difference = float(table["difference"].max())
    return Comparison(max_difference, variable, state, float(log_difference), seconds, pgmpy_seconds, table)
