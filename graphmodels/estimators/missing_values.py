"""Maximum likelihood from rows with missing values, by EM over a fixed structure (Lauritzen 1995).

Structure learning counts each table over the rows in which all its variables are observed. That discards the other
rows, and is biased if missingness depends on observed values. EM has neither defect, so it gives the final tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.distributions.directed import Directed
from graphmodels.distributions.field import Field
from graphmodels.distributions.kikuchi import KikuchiField
from graphmodels.distributions.mixture import Mixture, compute_mean_score
from graphmodels.inference.factors import Factors
from graphmodels.utils.progress import track_progress

# EM converges linearly, and slowly where much is missing, so the tolerance on the relative gain is tight.
RELATIVE_TOLERANCE = 1e-7
MAX_ITERATIONS = 200
# With prior=0, the initial tables can give a training row probability 0, from which EM cannot recover. It is then
# restarted from slightly smoothed tables, with a prior that only keeps the probabilities positive.
RESTART_PRIOR = 1e-3
NEGLIGIBLE_PRIOR = 1e-300


@dataclass(frozen=True)
class ExpectedCounts:
    """Implements `Counts`, with each incomplete row divided among its completions by their posterior under `field`."""

    counter: TableCounter
    field: Field

    @property
    def total_weight(self) -> float:
        return self.counter.total_weight

    def count_tables(self, layout: Layout) -> Floats:
        field = self.field
        if layout is not field.factors.layout:  # the kernel counts only the field's tables, so add them as ones
            field = Field(Factors.concatenate([field.factors, Factors(layout, np.zeros(layout.cell_count))]))
        rows = self.counter.rows
        weights = np.ones(rows.row_count) if self.counter.weights is None else self.counter.weights
        incomplete_counts = field.create_eliminator().compute_expected_counts(rows, weights)
        return self.counter.count_tables(layout) + incomplete_counts[len(incomplete_counts) - layout.cell_count :]


def approximate_log_prob(component: Field, rows: PackedRows) -> Floats:
    """Score rows for an E step, in which an expensive normaliser is only estimated."""
    log_probs = component.compute_log_mass(rows)
    if log_normaliser := component.approximate_normaliser():
        log_probs -= log_normaliser
    return log_probs


def _refit_components(mixture: Mixture, counts: Sequence[TableCounter | ExpectedCounts], prior: float) -> list[Field]:
    components: list[Field] = []
    for component, component_counts in zip(mixture.components, counts, strict=True):
        assert isinstance(component, Directed | KikuchiField)
        components.append(component.refit_tables(component_counts, prior))
    return components


def _run_m_step(mixture: Mixture, rows: PackedRows, responsibilities: Floats, prior: float) -> Mixture:
    """Re-estimate the tables and mixing weights. `responsibilities` include the weights of the rows."""
    pairs = zip(responsibilities, mixture.components, strict=True)
    counts = [ExpectedCounts(TableCounter(rows, row_weights), component) for row_weights, component in pairs]
    return Mixture(responsibilities.sum(axis=1) / responsibilities.sum(), _refit_components(mixture, counts, prior))


def refit_with_missing_values(
    mixture: Mixture, rows: PackedRows, weights: Floats | None, prior: float, max_iter: int = MAX_ITERATIONS
) -> tuple[Mixture, float]:
    """Run EM on the tables and mixing weights, and return the iterate of highest likelihood.

    The second result is 0 if EM converged, and otherwise the last gain in mean log-likelihood.
    """
    best_mixture = mixture
    best_score = -np.inf
    for _ in track_progress(range(max_iter), "EM over missing values"):
        responsibilities, log_probs = mixture.run_e_step(rows, approximate_log_prob)
        score = compute_mean_score(log_probs, weights)
        if score == -np.inf and not prior:
            counts = [TableCounter(rows, weights)] * len(mixture.components)
            smoothed = Mixture(mixture.weights, _refit_components(mixture, counts, RESTART_PRIOR))
            return refit_with_missing_values(smoothed, rows, weights, NEGLIGIBLE_PRIOR)
        gain = score - best_score
        if gain > 0:
            best_mixture = mixture
            best_score = score
        if not gain > RELATIVE_TOLERANCE * (1 - score):
            return best_mixture, 0.0
        if weights is not None:
            responsibilities *= weights
        mixture = _run_m_step(mixture, rows, responsibilities, prior)
    return best_mixture, gain
