"""Estimation of distribution algorithms: they breed by fitting a model to the selected rows and sampling it."""

import copy
import inspect
from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

import graphmodels as gm
from graphmodels.utils.checks import check_choice, check_integer
from graphmodels.utils.docstrings import inherit_docstring
from optimize.algorithms.generational.base import GenerationalAlgorithm
from optimize.core.arrays import Codes, Indices
from optimize.core.space import Space
from optimize.operators.replacement import Population
from optimize.operators.selection import compute_selection_intensity

# The values of `prior` that are computed in each generation.
ADAPTIVE_PRIORS = ("slides", "thesis")
# A model from another library gets an integer seed, in the range that scikit-learn accepts.
SEED_COUNT = 2**32


@dataclass(frozen=True, kw_only=True)
class ModelBasedAlgorithm(GenerationalAlgorithm):
    """An EDA on the model that a subclass returns from `_create_estimator`.

    Parameters
    ----------
    probabilistic_elitism : int
        The number of solutions in each generation that are the model's most probable ones. A generation gets none if
        the treewidth of its model is too high to find them.
    """

    probabilistic_elitism: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("probabilistic_elitism", self.probabilistic_elitism, 0)

    @abstractmethod
    def _create_estimator(self, space: Space) -> Any:
        """Return an unfitted model. It is cloned before use."""

    def _prepare_fit(self, model: Any, population: Population, selected_indices: Indices) -> None:
        """Set the parameters of the model that depend on the generation."""

    def _sample_model(self, model: Any, row_count: int, rng: np.random.Generator) -> Any:
        random_state = rng if isinstance(model, gm.DensityEstimator) else int(rng.integers(SEED_COUNT))
        return model.sample(row_count, random_state=random_state)

    def _create_breeder(self, space: Space, population_size: int) -> ModelBreeder:
        return ModelBreeder(self, space)


@dataclass(frozen=True, kw_only=True)
class NamedEDA(ModelBasedAlgorithm):
    """A published EDA. A subclass sets `_estimator_class`, which gets each field that has a parameter's name.

    Parameters
    ----------
    prior : float or {"slides", "thesis"}
        The smoothing strength r, which acts as mutation. For M selected solutions of n variables, "slides" is
        r = M / n, which is about one change in each solution (Ochoa's lecture slides). "thesis" is that times the
        selection intensity (thesis, equation 2.16).
    """

    _estimator_class: ClassVar[type[gm.DensityEstimator]]
    prior: float | str = 1.0

    def _get_estimator_parameters(self, space: Space) -> dict[str, Any]:
        """Return the estimator's parameters that are not simply the field of the same name."""
        return {}

    def _create_estimator(self, space: Space) -> gm.DensityEstimator:
        estimator = self._estimator_class()
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        settings["regularize"] = False  # the published algorithms use unregularised estimates
        parameter_names = estimator.get_params().keys()
        parameters = {name: value for name, value in settings.items() if name in parameter_names}
        estimator.set_params(**parameters | self._get_estimator_parameters(space))
        return estimator

    def _prepare_fit(self, model: Any, population: Population, selected_indices: Indices) -> None:
        if not isinstance(self.prior, str):
            return
        intensity = 1.0
        if check_choice("prior", self.prior, ADAPTIVE_PRIORS) == "thesis":
            intensity = compute_selection_intensity(population.fitness, selected_indices)
        model.prior = intensity * len(selected_indices) / population.rows.shape[1]


def inherit_eda_docstring[Cls: type[NamedEDA]](cls: Cls) -> Cls:
    """Describe each parameter of a named EDA as its base classes do, or else as its estimator does."""
    base_classes = [base for base in cls.__mro__[1:] if issubclass(base, GenerationalAlgorithm)]
    return inherit_docstring(*base_classes, cls._estimator_class)(cls)


class ModelBreeder:
    """Fits and samples a clone of the algorithm's model. It implements the `Breeder` protocol."""

    def __init__(self, algorithm: ModelBasedAlgorithm, space: Space) -> None:
        self.model = clone(algorithm._create_estimator(space), safe=False)
        self._algorithm = algorithm
        self._space = space
        self._is_builtin_model = isinstance(self.model, gm.DensityEstimator)
        # The model is given every state, because a converged column shows only one.
        states = [range(cardinality) for cardinality in space.cards.tolist()]
        self._fit_arguments = {"states": states} if "states" in inspect.signature(self.model.fit).parameters else {}
        if hasattr(self.model, "states"):
            self.model.states = states
        if algorithm.probabilistic_elitism and not hasattr(self.model, "most_probable"):
            raise TypeError("probabilistic_elitism needs a model with the method most_probable")
        if self._is_builtin_model:
            self._check_parameters()

    def _check_parameters(self) -> None:
        """Breed from one row on a copy, so that an invalid parameter raises before any evaluation."""
        population = Population(np.zeros((1, len(self._space.cards)), self._space.dtype), np.zeros(1))
        copy.copy(self).breed_offspring(population, np.zeros(1, np.intp), 1, np.random.default_rng(0))

    def breed_offspring(
        self, population: Population, selected_indices: Indices, row_count: int, rng: np.random.Generator
    ) -> Codes:
        self._fit_model(population, selected_indices, rng)
        sample = self._algorithm._sample_model(self.model, row_count, rng)
        rows = self._space.check_codes(sample, "the model's sample")
        if len(rows) != row_count:
            raise ValueError(f"the model's sample has {len(rows)} rows, expected {row_count}")
        return self._insert_most_probable_rows(rows) if self._algorithm.probabilistic_elitism else rows

    def _fit_model(self, population: Population, selected_indices: Indices, rng: np.random.Generator) -> None:
        # A copy is fitted, so that a warm start is kept and the models of earlier results do not change.
        self.model = copy.copy(self.model) if self._is_builtin_model else copy.deepcopy(self.model)
        if hasattr(self.model, "random_state"):
            self.model.random_state = int(rng.integers(SEED_COUNT))
        self._algorithm._prepare_fit(self.model, population, selected_indices)
        selected_rows = population.rows[selected_indices]
        if not self._is_builtin_model:  # its arithmetic on 8-bit codes could overflow
            selected_rows = selected_rows.astype(np.int64)
        self.model.fit(selected_rows, **self._fit_arguments)

    def _insert_most_probable_rows(self, rows: Codes) -> Codes:
        try:
            output = self.model.most_probable(min(len(rows), self._algorithm.probabilistic_elitism))
        except MemoryError, gm.ConvergenceError:
            return rows
        most_probable_rows = self._space.check_codes(output, "the model's most probable rows")
        return np.concatenate([most_probable_rows, rows[len(most_probable_rows) :]])
