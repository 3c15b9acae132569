"""An EDA on the user's model."""

from dataclasses import dataclass
from typing import Any

from graphmodels.utils.docstrings import inherit_docstring
from optimize.algorithms.generational.model_based import ModelBasedAlgorithm
from optimize.core.space import Space


@inherit_docstring()
@dataclass(frozen=True)
class EDA(ModelBasedAlgorithm):
    """An estimation of distribution algorithm on any model.

    Parameters
    ----------
    model : object
        Has the methods `fit(X)` and `sample(n, random_state=)`, on rows of integer codes. It is cloned for each run.
        It is seeded if it has the attribute `random_state`. It is given the codes of each variable if it has `states`,
        as an attribute or as a parameter of `fit`.

    Examples
    --------
    >>> import graphmodels as gm
    >>> import optimize
    >>> algorithm = optimize.EDA(gm.ChowLiuTree(), population_size=200)
    >>> optimize.maximize(sum, 20, algorithm=algorithm, target=20, seed=0).fun
    20.0
    """

    model: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.model, type) or not all(hasattr(self.model, name) for name in ("fit", "sample")):
            raise TypeError(f"model must be an instance with the methods fit and sample, not {self.model!r}")

    def _create_estimator(self, space: Space) -> Any:
        return self.model
