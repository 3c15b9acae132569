"""The base class of all density estimators."""

from abc import abstractmethod
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError

from cython_ext.containers.arrays import Floats
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.domain import Domain
from graphmodels.data.frames import collect_frame, convert_to_pandas, copy_imputed_columns
from graphmodels.data.schema import TABLE_PARAMETERS, DeclaredStates, Schema
from graphmodels.data.tables import TableLike
from graphmodels.data.weights import normalize_weights
from graphmodels.distributions.anomaly import compute_anomaly_scores
from graphmodels.distributions.base import Distribution
from graphmodels.distributions.directed import Backoff
from graphmodels.distributions.mixture import Mixture, compute_mean_score
from graphmodels.estimators.missing_values import refit_with_missing_values
from graphmodels.inference.results import require_possible_rows
from graphmodels.models.markov_network import MarkovNetwork
from graphmodels.models.queries import QUERY_PARAMETERS, Queries
from graphmodels.structure.constraints import EdgeConstraints
from graphmodels.structure.graph import GraphLike
from graphmodels.utils.checks import (
    Seed,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    create_generator,
    draw_seeds,
)
from graphmodels.utils.docstrings import inherit_docstring
from graphmodels.utils.paths import PathLike

MAX_PRIOR = 1e100  # keeps sums and products of pseudocounts finite

# The descriptions from which `inherit_docstring` completes the docstrings of estimators and of their methods.
ESTIMATOR_PARAMETERS = (
    TABLE_PARAMETERS
    + """\
y : None
    Ignored; present for scikit-learn's API.
required_edges : list of pairs, networkx.Graph or None
    Pairs of variables that the model must join; in a mixture, in every component. Constraints that the model cannot
    satisfy, such as a cycle in a tree, raise ValueError.
forbidden_edges : list of pairs, networkx.Graph or None
    Pairs of variables that the model must not join.
prior : float
    The smoothing strength r. Each table gets 2 r pseudo-observations, spread evenly over its cells, which for one
    binary variable is Laplace's rule. With 0, the estimates are maximum likelihood, and an unseen combination of
    states scores -inf.
regularize : bool
    Whether edges are penalised for the dependence that a table of their size shows by chance, and large tables are
    shrunk towards smaller ones. False gives the textbook estimates. It has no effect if `prior` is 0.
random_state : int, numpy.random.Generator, numpy.random.RandomState or None
    Seeds the random choices of `fit`, if it makes any. Queries such as `sample` take their own seed.
"""
)


class DensityEstimator(Queries, DensityMixin, BaseEstimator):  # type: ignore[misc]
    """The base class of the estimators of a joint distribution over categorical columns.

    A subclass implements `_fit`, from packed rows to a distribution, and inherits every query.

    Attributes
    ----------
    states_ : dict
        The list of states of each variable.
    n_features_in_ : int
        The number of variables.
    feature_names_in_ : ndarray of str
        The column names. Defined only if all are strings.
    log_partition_error_ : float
        The standard error that the normalising constant adds to a score; 0 if it is exact.
    missing_markers_ : list of str
        The texts that mark a missing value in a file. Defined only by ``graphmodels fit --missing``.
    schema_ : Schema
        The labels and dtypes of the training table, in internal form.
    distribution_ : Distribution
        The fitted distribution over state codes, in internal form.
    """

    states: DeclaredStates
    prior: float
    random_state: Seed
    # The values for an estimator that lacks the parameter.
    required_edges: GraphLike | None = None
    forbidden_edges: GraphLike | None = None
    regularize: bool = False
    _default_sampling_method = "auto"

    @abstractmethod
    def _fit(self, domain: Domain, rows: PackedRows, weights: Floats | None) -> Distribution:
        """Learn a distribution. If values are missing, `fit` then re-estimates its tables by EM."""

    @inherit_docstring(ESTIMATOR_PARAMETERS)
    def fit(self, X: TableLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to the rows of a table.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter is invalid, or a column looks like a measurement or an identifier.
        MemoryError
            If the model exceeds the memory limit.
        """
        schema, rows, weights = self._encode_training_data(X, sample_weight)
        distribution: Any = self._fit(schema.domain, rows, weights)
        if rows.observed_mask is not None:
            is_mixture = isinstance(distribution, Mixture)
            mixture = distribution if is_mixture else Mixture(np.ones(1), [distribution])
            mixture, _ = refit_with_missing_values(mixture, rows, weights, self.prior)
            distribution = mixture if is_mixture else mixture.components[0]
        self.distribution_ = distribution
        self.schema_ = schema
        return self

    def _encode_training_data(
        self, X: TableLike, sample_weight: ArrayLike | None
    ) -> tuple[Schema, PackedRows, Floats | None]:
        """Validate the parameters that all estimators have, and return the schema, the rows and their weights."""
        check_number("prior", self.prior, 0, MAX_PRIOR)
        if not isinstance(self.random_state, np.random.Generator | np.random.RandomState | None):
            check_integer("random_state", self.random_state, 0)
        return Schema.infer(X, self.states, sample_weight)

    @property
    def _is_regularized(self) -> bool:
        return check_flag("regularize", self.regularize) and self.prior > 0

    @property
    def _backoff(self) -> Backoff | None:
        return Backoff() if self._is_regularized else None

    def _encode_constraints(self, domain: Domain) -> EdgeConstraints | None:
        return EdgeConstraints.from_parameters(domain, self.required_edges, self.forbidden_edges)

    def _check_fitted(self) -> None:
        if not hasattr(self, "schema_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")

    def _get_model(self) -> tuple[Schema, Any]:
        self._check_fitted()
        return self.schema_, self.distribution_

    @overload
    def score_samples(self, X: TableLike, *, return_stderr: Literal[False] = False) -> Floats: ...

    @overload
    def score_samples(self, X: TableLike, *, return_stderr: Literal[True]) -> tuple[Floats, Floats]: ...

    @inherit_docstring(ESTIMATOR_PARAMETERS)
    def score_samples(self, X: TableLike, *, return_stderr: bool = False) -> Floats | tuple[Floats, Floats]:
        """Compute the log probability of each row, marginalising its missing values.

        Parameters
        ----------
        return_stderr : bool
            Whether to return standard errors too.

        Returns
        -------
        scores : ndarray of shape (n_rows,)
            Normalised natural logarithms.
        stderr : ndarray of shape (n_rows,)
            Only with `return_stderr`. It is 0 unless a sum over missing values, or Z, had to be sampled.

        Raises
        ------
        ValueError
            If the columns differ from the training table's, or a value is not a state of its variable.
        """
        schema, distribution = self._get_model()
        rows = schema.encode(X)
        if not check_flag("return_stderr", return_stderr):
            return distribution.compute_log_prob(rows)  # type: ignore[no-any-return]
        stderr = np.zeros(rows.row_count)
        scores = distribution.compute_log_prob(rows, stderr)
        return scores, np.hypot(stderr, distribution.normaliser.stderr)

    @inherit_docstring(ESTIMATOR_PARAMETERS)
    def score(self, X: TableLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Compute the mean log-likelihood of the rows.

        Returns
        -------
        float
            The weighted mean of `score_samples`. Higher is better.
        """
        scores = self.score_samples(X)
        if not len(scores):
            raise ValueError("X has no rows")
        return compute_mean_score(scores, normalize_weights(sample_weight, len(scores)))

    @inherit_docstring(QUERY_PARAMETERS, TABLE_PARAMETERS)
    def impute(self, X: TableLike, method: str = "mode", *, random_state: Seed = None) -> Any:
        """Fill in the missing values of each row jointly, given its observed values.

        Parameters
        ----------
        method : {"mode", "sample"}
            Whether to take their most probable joint state, or to draw one. In a mixture, the mode of many missing
            values is a local maximum.

        Returns
        -------
        array, data frame or sparse matrix
            A copy of `X`, of the same type. A lazy frame is collected.

        Raises
        ------
        ZeroProbabilityError
            If the observed values of a row are impossible, which requires ``prior=0``.
        """
        schema, distribution = self._get_model()
        check_choice("method", method, ("mode", "sample"))
        rng = create_generator("random_state", random_state)
        original = collect_frame(X)
        table = convert_to_pandas(original)
        rows = schema.encode(table)
        if rows.observed_mask is not None:
            words = rows.to_words()
            indices = np.flatnonzero(rows.missing_counts)
            incomplete_rows = rows.take_rows(indices)
            if method == "mode":
                words[indices] = distribution.find_best_completions(incomplete_rows)
            else:
                seeds = draw_seeds(rng, len(indices))
                words[indices] = distribution.draw_completions(incomplete_rows, np.arange(len(indices)), seeds)
            if not self.prior:
                completions = PackedRows.from_words(words[indices], rows.cards)
                require_possible_rows(distribution.compute_log_prob(completions), indices)
            rows = PackedRows.from_words(words, rows.cards)
        imputed = schema.fill_missing(table, rows)
        return imputed if table is original else copy_imputed_columns(imputed, original)

    @inherit_docstring(ESTIMATOR_PARAMETERS)
    def anomaly_score(self, X: TableLike) -> Floats:
        """Measure how improbable each row is, on a scale that does not depend on its missing values.

        Returns
        -------
        ndarray of shape (n_rows,)
            The row's -log p, in standard deviations above that of the model's own samples with the same values
            missing. Typical rows score about 0, and outliers above 3.
        """
        schema, distribution = self._get_model()
        return compute_anomaly_scores(distribution, schema.encode(X))

    def save(self, path: PathLike) -> None:
        """Write the fitted model atomically, for `graphmodels.load`.

        Parameters
        ----------
        path : str or path-like
            The file, which is compressed according to its extension.

        Raises
        ------
        TypeError
            If the estimator is a user's subclass, or a label has a type that the format cannot store.
        """
        from graphmodels.io.model_file import write_model

        self._check_fitted()
        cls = type(self)
        if not cls.__module__.startswith("graphmodels.estimators."):
            raise TypeError(f"only the library's own estimators can be saved, and {cls.__name__} is not one")
        write_model(self, path)

    def to_markov_network(self) -> MarkovNetwork:
        """Convert the fitted model to a Markov network.

        Returns
        -------
        MarkovNetwork
            It is normalised, unless it is a Kikuchi approximation whose treewidth is too high for exact inference. A
            mixture gets a last variable for the component: n if the variables are ``0..n-1``, and otherwise
            "component".

        Raises
        ------
        MemoryError
            For an `AutoDensity` with networks, if it has over 2²⁰ joint states.
        """
        schema, distribution = self._get_model()
        domain = schema.domain
        if isinstance(distribution, Mixture):
            variables = list(domain.variables)
            choice_variable: int | str = len(variables) if variables == list(range(len(variables))) else "component"
            while choice_variable in variables:
                choice_variable = f"{choice_variable}_"
            domain = Domain([*variables, choice_variable], [*domain.states, range(len(distribution.weights))])
        return MarkovNetwork._from_encoded(Schema.from_domain(domain), distribution.to_factors())

    @property
    def n_features_in_(self) -> int:
        """The number of variables."""
        return len(self._get_model()[0].domain.variables)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The column names, if all are strings."""
        variables = self._get_model()[0].domain.variables
        if not all(isinstance(variable, str) for variable in variables):
            raise AttributeError("feature_names_in_ needs columns named by strings")
        return np.array(variables, object)

    @property
    def states_(self) -> dict[Any, list[Any]]:
        """The list of states of each variable."""
        return self._get_model()[0].domain.get_states_by_variable()

    @property
    def log_partition_error_(self) -> float:
        """The standard error that the normalising constant adds to a score."""
        return float(self._get_model()[1].normaliser.stderr)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags
