"""The results of queries, with their standard errors, and the exceptions that queries raise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cython_ext.containers.arrays import Floats, Indices, Integers
from graphmodels.data.domain import Domain
from graphmodels.utils.display import TableDisplay, format_label


class Estimate(float):
    """A float with a standard error.

    Parameters
    ----------
    value : float
        The estimate.
    stderr : float, default=0.0
        Its standard error: 0 if it is exact, and NaN if the error is unknown, as for belief propagation.

    Examples
    --------
    >>> import graphmodels as gm
    >>> estimate = gm.Estimate(1.5, 0.02)
    >>> 2 * estimate, estimate.stderr
    (3.0, 0.02)
    """

    stderr: float

    def __new__(cls, value: float, stderr: float = 0.0) -> Self:
        estimate = super().__new__(cls, value)
        estimate.stderr = float(stderr)
        return estimate

    def _repr_html_(self) -> str:
        """Show the standard error in a notebook. `repr` and `str` stay those of a float, which programs may parse."""
        return pd.DataFrame({"estimate": [float(self)], "stderr": [self.stderr]}).to_html(index=False, border=0)


class ConvergenceError(RuntimeError):
    """An iterative or sampling method reached its limit without a reliable result."""


class ZeroProbabilityError(ValueError):
    """The evidence, or a row that must be conditioned on, has probability zero.

    Parameters
    ----------
    message : str, default=""
        Replaces the default message.
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(message or "the evidence has probability zero, or the factors are zero in every state")


def require_possible_rows(log_probs: Floats, row_indices: Integers | None = None) -> None:
    """Raise ZeroProbabilityError if a score is -inf. `row_indices` are the rows' positions in the user's table."""
    impossible = np.flatnonzero(np.isneginf(log_probs))
    if len(impossible):
        row = impossible[0] if row_indices is None else row_indices[impossible[0]]
        raise ZeroProbabilityError(f"row {row} has probability zero; fit with a prior above 0 to allow every row")


@dataclass(frozen=True)
class StateProbabilities:
    """Concatenated marginal tables, in which an observed variable has a single state.

    A sampling method also gives `stderr` and `r_hat` for each entry.
    """

    probabilities: Floats
    stderr: Floats | None = None
    r_hat: Floats | None = None
    log_partition: float | None = None


def _expand_observed_states(values: Floats, cards: Indices, evidence: Indices | None) -> Floats:
    """Insert zeros for the states that the evidence excludes."""
    if evidence is None:
        return values
    is_possible = np.repeat(evidence < 0, cards)
    is_possible[(np.cumsum(cards) - cards + evidence)[evidence >= 0]] = True
    expanded = np.zeros(len(is_possible))
    expanded[is_possible] = values
    return expanded


class Marginals(TableDisplay, dict[Any, "pd.Series[float]"]):
    """The result of `marginals`: a dict from each variable to a Series of its probabilities, indexed by state.

    It prints as a table, also in a notebook.

    Parameters
    ----------
    domain : Domain
        The labels of the variables and their states.
    evidence : ndarray of int or None
        The code of each observed variable, and -1 for the others.
    result : StateProbabilities
        The output of the inference method.

    Attributes
    ----------
    log_partition : float or None
        Log Z given the evidence, if the method computes it. For "kikuchi" and "bethe" it is minus the free energy.

    Examples
    --------
    >>> import graphmodels as gm
    >>> network = gm.MarkovNetwork([(("rain",), [3, 1])], states={"rain": ["no", "yes"]})
    >>> network.marginals()
    Marginals of 1 variable
    variable state  probability
        rain    no         0.75
        rain   yes         0.25
    """

    def __init__(self, domain: Domain, evidence: Indices | None, result: StateProbabilities) -> None:
        self.log_partition = result.log_partition
        self._result = result
        self._cards = domain.cards if evidence is None else np.where(evidence < 0, domain.cards, 1)
        probabilities = _expand_observed_states(result.probabilities, domain.cards, evidence)
        # Creating an index is slow, so variables with the same states get views of one.
        index_cache: dict[Any, pd.Index] = {}
        start = 0
        for position, (variable, states) in enumerate(zip(domain.variables, domain.states, strict=True)):
            key = states if isinstance(states, range) else id(states)
            index = index_cache[key].view() if key in index_cache else domain.create_state_index(position)
            index_cache[key] = index
            self[variable] = pd.Series(probabilities[start : start + len(states)], index, name=variable, copy=False)
            start += len(states)

    @cached_property
    def diagnostics(self) -> pd.DataFrame | None:
        """The `r_hat`, `ess` and `stderr` of each variable's worst state, or None if the method does not sample."""
        result = self._result
        if result.stderr is None or result.r_hat is None:
            return None
        variances = result.probabilities * (1 - result.probabilities)
        sample_sizes = np.full(len(variances), np.inf)
        np.divide(variances, result.stderr**2, out=sample_sizes, where=result.stderr > 0)
        starts = np.cumsum(self._cards) - self._cards
        columns = {
            "r_hat": np.maximum.reduceat(result.r_hat, starts),
            "ess": np.minimum.reduceat(sample_sizes, starts),
            "stderr": np.maximum.reduceat(result.stderr, starts),
        }
        return pd.DataFrame(columns, pd.Index(list(self), tupleize_cols=False))

    def to_frame(self) -> pd.DataFrame:
        """Return the probabilities as one table.

        Returns
        -------
        pandas.DataFrame
            One row for each state, with the columns "variable", "state" and "probability".
        """
        rows = [(variable, *item) for variable, series in self.items() for item in series.items()]
        frame = pd.DataFrame(rows, columns=["variable", "state", "probability"], dtype=object)
        return frame.astype({"probability": float})

    def _build_display(self) -> tuple[str, pd.DataFrame]:
        caption = "Marginals of 1 variable" if len(self) == 1 else f"Marginals of {len(self):,} variables"
        if self._result.stderr is not None:
            caption += f", with standard errors up to {self._result.stderr.max():.2g}"
        frame = self.to_frame()
        frame[["variable", "state"]] = frame[["variable", "state"]].map(format_label)
        return caption, frame
