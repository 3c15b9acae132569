"""The product of marginals."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.domain import Domain
from graphmodels.data.schema import DeclaredStates, Schema
from graphmodels.distributions.directed import Directed
from graphmodels.estimators.base import ESTIMATOR_PARAMETERS, DensityEstimator
from graphmodels.inference.factors import Factors, compute_log
from graphmodels.utils.checks import Seed
from graphmodels.utils.docstrings import inherit_docstring


@inherit_docstring(ESTIMATOR_PARAMETERS)
class Independent(DensityEstimator):
    """Independent variables: p(x) = Π p(xᵢ). This is the model of UMDA, and a baseline for the others.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]] * 25
    >>> model = gm.Independent().fit(rows)
    >>> round(model.score(rows), 3)
    -2.079
    """

    def __init__(self, *, states: DeclaredStates = None, prior: float = 1.0, random_state: Seed = None) -> None:
        self.states = states
        self.prior = prior
        self.random_state = random_state

    @classmethod
    def from_marginals(cls, marginals: Sequence[ArrayLike] | Floats) -> Self:
        """Create a fitted model over the variables ``0..n-1`` from their marginal distributions.

        Parameters
        ----------
        marginals : sequence of array-like
            For each variable, non-negative weights of its states 0, 1, ..., which are normalised.

        Returns
        -------
        Independent
            The fitted model.
        """
        cells = np.concatenate(marginals, dtype=float)
        model = cls(states=[range(len(np.asarray(marginal))) for marginal in marginals])
        domain = Domain(range(len(marginals)), model.states)  # type: ignore[arg-type]
        layout = Layout.from_singletons(domain.cards)
        totals = np.add.reduceat(cells, layout.offsets[:-1])
        if not (cells.min() >= 0 and 0 < totals.min() <= totals.max() < np.inf):
            raise ValueError("each marginal must be finite and non-negative, with a positive sum")
        model.distribution_ = Directed(Factors(layout, compute_log(cells / np.repeat(totals, domain.cards))))
        model.schema_ = Schema(domain, [np.dtype(np.int64)] * len(marginals), None)
        return model

    def _fit(self, domain: Domain, rows: PackedRows, weights: Floats | None) -> Directed:
        return Directed.from_families(TableCounter(rows, weights), Layout.from_singletons(rows.cards), self.prior)
