"""Selection of the number of components by the score on validation rows."""

from collections.abc import Callable

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from cython_ext.runtime.resources import require_memory
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.distributions.directed import Directed
from graphmodels.distributions.field import Field
from graphmodels.distributions.mixture import Mixture
from graphmodels.estimators.holdout import WeightedRows
from graphmodels.estimators.mixture.em import ExpectationMaximization, estimate_iteration_nanoseconds
from graphmodels.utils.checks import draw_seed

COMPONENT_COUNTS = (1, 2, 3, 4, 5, 6, 8, 11, 16, 22, 32, 45, 64)  # growing by about √2, as gains diminish
STALL_LIMIT = 2  # consecutive counts without a gain; a single one can be a local maximum of EM
MAX_RESTART_NANOSECONDS = 2e7  # a mixture with a more expensive iteration gets one start instead of three
COMPONENT_OVERHEAD_NANOSECONDS = 2e5  # of Python, in each iteration
MIN_REMAINING_ITERATIONS = 20  # a larger mixture is not started with less time than this
# Any larger mixture gains a little by averaging its components' errors. To count as a new cluster, a component must
# gain this many nats in total for each parameter of the marginals.
MIN_GAIN_PER_PARAMETER = 2
# The latent class model is only a start, so it gets few iterations. Its first responsibilities are nearly hard.
LATENT_CLASS_ITERATIONS = 15
LATENT_CLASS_CONCENTRATION = 0.3


def _score_observed_values(component: Field, rows: PackedRows) -> Floats:
    """Score a product of marginals, under which skipping a missing value is the same as marginalising it."""
    return component.factors.compute_log_product(rows)


def _fit_latent_classes(component_count: int, training: WeightedRows, rng: np.random.Generator) -> Mixture:
    """Fit a mixture of independent variables. It must separate the clusters, which one tree could partly absorb."""
    rows = training.rows
    singletons = Layout.from_singletons(rows.cards)
    require_memory(16 * component_count * rows.row_count, f"A mixture of {component_count:,} components")
    responsibilities = rng.dirichlet(np.full(component_count, LATENT_CLASS_CONCENTRATION), rows.row_count).T
    for _ in range(LATENT_CLASS_ITERATIONS if component_count > 1 else 1):
        responsibilities *= training.weights
        components = [
            Directed.from_families(TableCounter(rows, weights), singletons, 1) for weights in responsibilities
        ]
        mixture = Mixture(responsibilities.sum(axis=1) / responsibilities.sum(), components)
        responsibilities, _ = mixture.run_e_step(rows, _score_observed_values)
    return mixture


def select_component_count(
    em: ExpectationMaximization,
    initialize_mixture: Callable[[int], Mixture],
    training: WeightedRows,
    validation: WeightedRows,
    rng: np.random.Generator,
    max_nanoseconds: float,
) -> Mixture:
    """Fit increasingly large mixtures with `em`, which runs on `training`, and return the last with a clear gain.

    `initialize_mixture` returns the estimator's usual start for a number of components.
    """
    margin = MIN_GAIN_PER_PARAMETER * (training.rows.cards - 1).sum() / training.total_weight
    best_mixture = None
    best_scores = None
    stall_count = 0
    remaining_nanoseconds = max_nanoseconds
    for count in COMPONENT_COUNTS:
        iteration_nanoseconds = estimate_iteration_nanoseconds(count, training.rows)
        iteration_nanoseconds += COMPONENT_OVERHEAD_NANOSECONDS * count
        starts = [_fit_latent_classes(count, training, rng)]
        if count > 1 and iteration_nanoseconds < MAX_RESTART_NANOSECONDS:
            starts += [_fit_latent_classes(count, training, rng), initialize_mixture(count)]
        results = [em.fit_mixture(start, draw_seed(rng), validation) for start in starts]
        candidates = [(result.mixture, result.mixture.compute_log_prob(validation.rows)) for result in results]
        mixture, scores = max(candidates, key=lambda candidate: validation.average_scores(candidate[1]))
        if best_scores is None or validation.is_significantly_better(scores - margin, best_scores, standard_errors=1):
            best_mixture = mixture
            best_scores = scores
            stall_count = 0
        else:
            stall_count += 1
        remaining_nanoseconds -= iteration_nanoseconds * sum(len(result.log_likelihoods) for result in results)
        if stall_count == STALL_LIMIT or remaining_nanoseconds < MIN_REMAINING_ITERATIONS * iteration_nanoseconds:
            break
    assert best_mixture is not None
    return best_mixture
