"""The estimator that selects and combines the others."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Scopes
from cython_ext.runtime.resources import LIMITS
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.domain import Domain
from graphmodels.data.schema import DeclaredStates
from graphmodels.data.tables import TableLike
from graphmodels.distributions.ensemble import Ensemble
from graphmodels.distributions.mixture import Mixture
from graphmodels.estimators.auto.network_training import CompletedRows, NetworkTrainer, TrainingResult
from graphmodels.estimators.auto.tractable import SummaryRow, TractableModelSelector
from graphmodels.estimators.auto.tuning import train_ensemble, tune_hyperparameters
from graphmodels.estimators.base import ESTIMATOR_PARAMETERS, DensityEstimator
from graphmodels.estimators.holdout import WeightedRows
from graphmodels.structure.graph import GraphLike
from graphmodels.structure.independence import GraphLearner
from graphmodels.utils.checks import Seed, check_positive, create_generator, draw_seed
from graphmodels.utils.docstrings import inherit_docstring

# The budgets of the three stages at effort=1, which add up to about four minutes of one core. Times are estimated from
# operation counts, so that a seed gives the same model on any machine.
TRACTABLE_NANOSECONDS = 1.5e10
TUNING_NANOSECONDS = 1e11
ENSEMBLE_NANOSECONDS = 1.2e11
MAX_EFFORT = 1e6  # years of computation
MAX_TRAINING_CELLS = 2**29  # of distinct rows; the budgets do not allow passes over more
MAX_VALIDATION_RATIO = 1 / 8  # of that limit
NETWORK_STANDARD_ERRORS = 2  # networks make queries approximate, so they must be better by a clear margin
NETWORKS_NAME = "ordered networks"  # their row of `summary_`, which model files store

# The independence graph is only displayed, so it is sparse and is learnt from a subsample.
GRAPH_CONFIDENCE = 0.999
GRAPH_MAX_DEGREE = 8
MAX_GRAPH_ROWS = 5000
MAX_GRAPH_CELLS = 2**24
MAX_SECOND_ORDER_VARIABLES = 40  # with more, tests given two variables can take far longer than the rest of the fit
BYTES_PER_PAIR = 10  # of the matrix of test statistics and its masks


@inherit_docstring(ESTIMATOR_PARAMETERS)
class AutoDensity(DensityEstimator):
    """A density estimator that selects and combines models by their validation score, with nothing to tune.

    It mixes tractable models (independent columns, a forest, a junction tree and a mixture of trees) with up to 16
    autoregressive networks over random orders of the variables. The networks are used only if they improve the score by
    two standard errors, and never with ``prior=0`` or with edge constraints. Without them, every query is exact.

    Parameters
    ----------
    effort : float
        Scales the limit on the work of a fit, which at 1 is about four minutes of one core. A small table takes
        seconds.

    Attributes
    ----------
    summary_ : pandas.DataFrame
        For each candidate model, its mean log-likelihood on the validation rows, "held_out", and its "weight". The
        row "ordered networks" is the ensemble of autoregressive networks.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [["yes", "often"], ["no", "never"]] * 50
    >>> model = gm.AutoDensity(effort=0.001, random_state=0).fit(rows)
    >>> model.impute([["yes", None]]).tolist()
    [['yes', 'often']]
    """

    _marginal_methods = ("auto", *DensityEstimator._marginal_methods)

    def __init__(
        self,
        *,
        effort: float = 1.0,
        required_edges: GraphLike | None = None,
        forbidden_edges: GraphLike | None = None,
        states: DeclaredStates = None,
        prior: float = 1.0,
        random_state: Seed = None,
    ) -> None:
        self.effort = effort
        self.required_edges = required_edges
        self.forbidden_edges = forbidden_edges
        self.states = states
        self.prior = prior
        self.random_state = random_state

    @inherit_docstring(DensityEstimator.fit)
    def fit(
        self, X: TableLike, y: None = None, sample_weight: ArrayLike | None = None, validation: TableLike | None = None
    ) -> Self:
        """Select and fit the models.

        Parameters
        ----------
        validation : array-like, data frame, sparse matrix or None
            Rows that are used only to select hyperparameters, stopping points and model weights. By default a fifth
            of `X` is held out for that, and the selected models are then fitted to all of `X`.
        """
        schema, rows, weights = self._encode_training_data(X, sample_weight)
        try:
            validation_rows = None if validation is None else schema.encode(validation)
        except ValueError as error:
            raise ValueError(f"in validation: {error}") from None
        if validation_rows is not None and not validation_rows.row_count:
            raise ValueError("validation has no rows")
        self.distribution_ = self._fit(schema.domain, rows, weights, validation_rows)
        self.schema_ = schema
        return self

    def _fit(
        self, domain: Domain, rows: PackedRows, weights: Floats | None, validation_rows: PackedRows | None = None
    ) -> Mixture | Ensemble:
        effort = check_positive("effort", self.effort, MAX_EFFORT)
        rng = create_generator("random_state", self.random_state)
        max_row_count = MAX_TRAINING_CELLS * max(1, effort) / len(domain.cards)
        data = WeightedRows.from_rows(rows, weights).draw_subsample(max_row_count, rng)
        if validation_rows is None:
            split = data.split_off_validation(rng)
        else:
            split = data, WeightedRows.from_rows(validation_rows, None)
        selector_rng = np.random.default_rng(draw_seed(rng))
        selector = TractableModelSelector(self, domain, effort * TRACTABLE_NANOSECONDS, selector_rng)
        self._summary: list[SummaryRow] = []
        if split is None:
            return selector.fit_simplest_model(data)

        training = split[0]
        validation = split[1].draw_subsample(max_row_count * MAX_VALIDATION_RATIO, rng)
        selected_model, self._summary = selector.select_models(training, validation)
        tractable_model = selected_model if training is data else selector.refit_selected_models(data)
        # A network joins every pair of variables, and gives every row a positive probability.
        if self._encode_constraints(domain) or not self.prior or np.count_nonzero(domain.cards > 1) < 2:
            return tractable_model

        trainer = NetworkTrainer(
            CompletedRows.from_proposal(training, selected_model, rng),
            CompletedRows.from_proposal(validation, selected_model, rng),
        )
        best_trials = tune_hyperparameters(trainer, effort * TUNING_NANOSECONDS, draw_seed(rng))
        tractable_scores = selected_model.compute_log_prob(validation.rows)
        network_scores = _mix_validation_scores(best_trials)
        model_weights, stacked_scores = validation.stack_models(np.array([network_scores, tractable_scores]))
        if not validation.is_significantly_better(stacked_scores, tractable_scores, NETWORK_STANDARD_ERRORS):
            self._summary.append((NETWORKS_NAME, validation.average_scores(network_scores), 0.0))
            return tractable_model

        if training is not data:
            trainer = NetworkTrainer(CompletedRows.from_proposal(data, tractable_model, rng), None)
        members = train_ensemble(trainer, best_trials[0], effort * ENSEMBLE_NANOSECONDS, rng)
        if trainer.validation is not None:  # the final networks have not been trained on those rows either
            network_scores = _mix_validation_scores(members)
            model_weights, _ = validation.stack_models(np.array([network_scores, tractable_scores]))
        network_weight, tractable_weight = model_weights
        self._summary = [(name, score, weight * tractable_weight) for name, score, weight in self._summary]
        self._summary.append((NETWORKS_NAME, validation.average_scores(network_scores), network_weight))
        return Ensemble(
            np.append(np.full(len(members), network_weight / len(members)), tractable_weight),
            [member.network for member in members],
            tractable_model,
            _learn_display_graph(data, tractable_model, rng),
        )

    @property
    def summary_(self) -> pd.DataFrame:
        """The validation score and the weight of each candidate model."""
        self._check_fitted()
        return pd.DataFrame(self._summary, columns=["model", "held_out", "weight"]).set_index("model")


def _mix_validation_scores(results: list[TrainingResult]) -> Floats:
    """Return the validation scores of the uniform mixture of the networks."""
    log_sums: Floats = np.logaddexp.reduce(np.array([result.validation_scores for result in results]))
    return log_sums - float(np.log(len(results)))


def _learn_display_graph(data: WeightedRows, tractable_model: Mixture, rng: np.random.Generator) -> Scopes:
    """Return the data's independence graph, or that of the tractable model if the pairs do not fit in memory."""
    variable_count = len(tractable_model.cards)
    if BYTES_PER_PAIR * variable_count**2 > LIMITS.memory_bytes:
        return tractable_model.scopes
    subsample = data.draw_subsample(min(MAX_GRAPH_ROWS, MAX_GRAPH_CELLS / variable_count), rng)
    order = 2 if variable_count <= MAX_SECOND_ORDER_VARIABLES else 1
    learner = GraphLearner(GRAPH_CONFIDENCE, GRAPH_MAX_DEGREE, "g2", order)
    return learner.learn_graph(TableCounter(subsample.rows, subsample.weights)).scopes
