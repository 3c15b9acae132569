"""A scikit-learn feature selector."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv, cross_val_score
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from graphmodels.utils.checks import Seed, check_integer, check_number
from graphmodels.utils.docstrings import inherit_docstring
from optimize.core.arrays import Codes
from optimize.core.candidate_source import BaseAlgorithm
from optimize.core.constraints import Ones, check_ones
from optimize.evaluation.pools import Workers
from optimize.run import maximize


@inherit_docstring(maximize)
class FeatureSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Select the features with which an estimator has the best cross-validated score.

    Among subsets with equal scores, the smallest is selected.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn estimator, which is cloned for each fit.
    n_features_to_select : int, (int, int) or None
        The number of features, or its minimum and maximum. By default at least one.
    penalty : float
        Subtracted from the score for each selected feature.
    scoring : str, callable or None
        As in `sklearn.model_selection.cross_val_score`.
    cv : int, cross-validation generator or iterable
        As in `sklearn.model_selection.cross_val_score`. Every subset is scored on the same splits.
    max_evaluations : int
        The number of subsets to score.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None
        Makes the search reproducible.

    Attributes
    ----------
    support_ : ndarray of bool of shape (n_features,)
        Which features are selected.
    best_score_ : float
        Their cross-validated score, without the penalty. The selection biases it upwards.
    result_ : Result
        The run, with every subset that was scored.

    Examples
    --------
    >>> import optimize
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = make_regression(50, 4, n_informative=2, shuffle=False, random_state=0)
    >>> selector = optimize.FeatureSelector(LinearRegression(), penalty=0.01, cv=2, random_state=0)
    >>> selector.fit(X, y).support_
    array([ True,  True, False, False])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_features_to_select: Ones | None = None,
        penalty: float = 0.0,
        scoring: Any = None,
        cv: Any = 5,
        max_evaluations: int = 200,
        algorithm: BaseAlgorithm | str = "auto",
        workers: Workers = None,
        batch_size: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.penalty = penalty
        self.scoring = scoring
        self.cv = cv
        self.max_evaluations = max_evaluations
        self.algorithm = algorithm
        self.workers = workers
        self.batch_size = batch_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Search for the best subset of features.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The training data. The estimator gets the columns of a DataFrame with their names.
        y : array-like of shape (n_samples,) or None, default=None
            The targets.
        groups : array-like of shape (n_samples,) or None, default=None
            Group labels for the splitter `cv`.

        Returns
        -------
        FeatureSelector
            This selector.
        """
        allows_nan = get_tags(self).input_tags.allow_nan
        array = validate_data(self, X, accept_sparse="csc", dtype=None, ensure_all_finite=not allows_nan)
        feature_count = array.shape[1]
        penalty = check_number("penalty", self.penalty, 0)
        min_count, max_count = self._check_count_bounds(feature_count)
        splits = list(check_cv(self.cv, y, classifier=is_classifier(self.estimator)).split(array, y, groups))
        self.result_ = maximize(
            self._create_objective(X.iloc if hasattr(X, "iloc") else array, y, splits, penalty),
            feature_count,
            ones=(min_count, max_count),
            x0=np.ones(feature_count, int) if max_count == feature_count else None,
            algorithm=self.algorithm,
            max_evaluations=self.max_evaluations,
            seed=self.random_state,
            workers=self.workers,
            batch_size=self.batch_size,
        )
        evaluations = self.result_.evaluations.to_numpy()
        best_masks = evaluations[evaluations[:, -1] == self.result_.fun, :-1] > 0
        self.support_ = min(best_masks, key=np.sum)
        self.best_score_ = self.result_.fun + penalty * int(self.support_.sum())
        return self

    def _check_count_bounds(self, feature_count: int) -> tuple[int, int]:
        """Return the minimum and maximum number of features to select, both at least 1."""
        min_count, max_count = check_ones(self.n_features_to_select, np.full(feature_count, 2), "n_features_to_select")
        return max(1, min_count), check_integer("n_features_to_select", max_count, 1)

    def _create_objective(self, table: Any, y: Any, splits: list[Any], penalty: float) -> Callable[[Codes], float]:
        # The closure is sent to workers, so it does not hold this selector and its earlier result.
        estimator = self.estimator
        scoring = self.scoring

        def score_subset(mask: Codes) -> float:
            columns = table[:, np.flatnonzero(mask)]
            scores = cross_val_score(estimator, columns, y, cv=splits, scoring=scoring, error_score="raise")
            return float(scores.mean() - penalty * mask.sum())

        return score_subset

    def _get_support_mask(self) -> Codes:
        check_is_fitted(self)
        return self.support_  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        estimator_tags = get_tags(self.estimator)
        tags.input_tags.allow_nan = estimator_tags.input_tags.allow_nan
        tags.input_tags.sparse = estimator_tags.input_tags.sparse
        return tags
