"""The interface through which estimators and networks query their distributions."""

from typing import Protocol

import numpy as np

from cython_ext.containers.arrays import Floats, Indices, Integers, Words
from cython_ext.containers.scopes import Scopes
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.inference.factors import Factors
from graphmodels.inference.methods import Method
from graphmodels.inference.results import Estimate, StateProbabilities


class Distribution(Protocol):
    """A distribution over state codes.

    `evidence` has the code of each observed variable and -1 for each free one, or is None. A completion is a row with a
    state assigned to each missing value, and is returned as bit-packed words.
    """

    @property
    def scopes(self) -> Scopes:
        """The sets of variables that the model's graph joins."""

    @property
    def normaliser(self) -> Estimate:
        """Log Z, whose standard error applies to every score."""

    @property
    def tractable_model(self) -> Distribution:
        """The distribution itself, or an approximation under which missing values are cheap to marginalise."""

    def compute_log_prob(self, rows: PackedRows, stderr: Floats | None = None) -> Floats:
        """Score rows, marginalising their missing values. If that takes sampling, raise `stderr` to the error."""

    def find_best_completions(self, rows: PackedRows) -> Words:
        """Return the most probable completion of each row, or a local maximum where that is intractable."""

    def draw_completions(self, rows: PackedRows, row_indices: Integers, seeds: Words) -> Words:
        """Draw a completion of row `row_indices[i]` from its posterior with `seeds[i]`, for each i."""

    def compute_marginals(
        self, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> StateProbabilities:
        """Return the marginal of every variable."""

    def compute_joint_marginal(self, variables: list[int], evidence: Indices | None) -> StateProbabilities:
        """Return the flattened table over `variables`."""

    def compute_log_support_size(self, evidence: Indices | None) -> float:
        """Return an upper bound on the log of the number of rows that have positive probability given the evidence."""

    def find_most_probable(self, k: int, evidence: Indices | None) -> Integers:
        """Return the codes of up to `k` rows, best first."""

    def sample_rows(
        self, row_count: int, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> PackedRows:
        """Draw independent rows over all variables."""

    def to_factors(self) -> Factors:
        """Return the distribution as a product of tables, normalised if that is tractable."""
