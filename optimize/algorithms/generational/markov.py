"""The EDAs of Santana's thesis, on trees, Markov networks and their mixtures, with its settings as defaults.

The private classes hold the groups of parameters that several algorithms share.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

import graphmodels as gm
from graphmodels.structure.graph import GraphLike, encode_edges
from graphmodels.utils.checks import check_flag, check_integer
from graphmodels.utils.docstrings import inherit_docstring
from optimize.algorithms.generational.model_based import NamedEDA, inherit_eda_docstring
from optimize.core.space import Space


@dataclass(frozen=True, kw_only=True)
class _IndependenceTestEDA(NamedEDA):
    """An EDA that learns a graph by the independence tests of section 3.5.

    `rows_per_context` is not in the thesis. A few hundred selected rows cannot support nine neighbours: at this
    confidence most would be spurious, and a Gibbs sweep would count each dependence several times.
    """

    confidence: float = 0.75
    max_degree: int | None = 9
    rows_per_context: float = 8.0
    test: str = "chi2"
    order: int = 1
    narrow: bool = False


@dataclass(frozen=True, kw_only=True)
class _GraphEDA(_IndependenceTestEDA):
    """An EDA on one undirected graph, which may be known.

    Parameters
    ----------
    graph : networkx.Graph, iterable of pairs or None
        The pairs of variables that interact, such as `problem.graph`. They are names in a dict space, and indices in
        any other. By default the graph is learnt in each generation.
    """

    graph: GraphLike | None = None

    def _get_estimator_parameters(self, space: Space) -> dict[str, Any]:
        return {} if self.graph is None else {"graph": encode_edges(self.graph, space.names)}


@inherit_docstring(gm.Gibbs)
@dataclass(frozen=True, kw_only=True)
class _GibbsEDA(_IndependenceTestEDA):
    """An EDA that samples by a short Gibbs run (section 4.5).

    Parameters
    ----------
    sweeps : int
        The number of Gibbs sweeps for each solution, which the thesis calls cycles.
    init : {"ordered", "random"}
        Whether each chain starts from a sample of the ordered clique graph, or from a random state.
    blocks : int or iterable of iterables of int
        The number of variables that are resampled together, or the indices of the variables in each block.
    """

    sweeps: int = 1
    visit: str = "random"
    init: str = "ordered"
    blocks: int | Iterable[Iterable[int]] = 1

    def _sample_model(self, model: Any, row_count: int, rng: np.random.Generator) -> Any:
        method = gm.Gibbs(check_integer("sweeps", self.sweeps, 0), self.visit, self.init, self.blocks)
        return model.sample(row_count, method=method, random_state=rng)


@dataclass(frozen=True, kw_only=True)
class _MixtureEDA(NamedEDA):
    """An EDA on a mixture, with the options of chapter 2.

    Parameters
    ----------
    max_iter : int
        The maximum number of EM iterations in each generation.
    rescale : bool or None
        Whether each component's counts are scaled up to the total of all selected solutions. By default only with a
        `choice_variable`, whose rarer state the prior would otherwise dominate.
    choice_variable : hashable or None
        A variable whose state selects the component: a name in a dict space, and an index in any other. By default the
        component is hidden.
    """

    n_components: int | str = 2
    tol: float = 1e-3
    start_from: str = "trees"
    max_overfit: float = 1.0
    shared_structure: bool = False
    smoothing: float = 0.0
    rescale: bool | None = None
    adaptive_prior: bool = False
    choice_variable: Hashable | None = None

    def _get_estimator_parameters(self, space: Space) -> dict[str, Any]:
        parameters: dict[str, Any] = {}
        if self.rescale is None:
            parameters["rescale"] = self.choice_variable is not None
        if self.choice_variable is not None:
            if self.choice_variable not in space.names:
                raise ValueError(f"choice_variable={self.choice_variable!r} is not a variable of the space")
            parameters["choice_variable"] = space.names.index(self.choice_variable)
        return parameters


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class UMDA(NamedEDA):
    """The univariate marginal distribution algorithm: an EDA on independent variables (thesis, algorithm 1.3).

    Examples
    --------
    >>> import optimize
    >>> algorithm = optimize.UMDA(population_size=200, selection=optimize.Truncation(0.3))
    >>> optimize.maximize(sum, 30, algorithm=algorithm, target=30, seed=0).fun
    30.0
    """

    _estimator_class = gm.Independent


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class TreeFDA(NamedEDA):
    """An EDA on a Chow-Liu tree (thesis, algorithm 1.4)."""

    _estimator_class = gm.ChowLiuTree
    confidence: float = 0.0


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class FDA(_GraphEDA):
    """The factorised distribution algorithm: an EDA on a junction tree (thesis, algorithm 1.5).

    Parameters
    ----------
    chordal : {"add", "drop"} or None
        Whether the graph is made chordal by adding edges or by dropping some. By default edges are added to a given
        `graph`, and dropped from a learnt one.
    """

    _estimator_class = gm.JunctionTree
    chordal: str | None = None

    def _get_estimator_parameters(self, space: Space) -> dict[str, Any]:
        parameters = super()._get_estimator_parameters(space)
        if self.chordal is None:
            parameters["chordal"] = "drop" if self.graph is None else "add"
        return parameters


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class MTFDA(_MixtureEDA):
    """An EDA on a mixture of trees (thesis, algorithm 2.2)."""

    _estimator_class = gm.MixtureOfTrees
    max_iter: int = 10
    confidence: float = 0.0


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class MNFDA(_GraphEDA):
    """An EDA on an ordered clique graph of a Markov network (thesis, algorithm 3.4)."""

    _estimator_class = gm.OrderedCliqueGraph


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class MNEDA(_GraphEDA, _GibbsEDA):
    """An EDA on a Kikuchi approximation, which it samples by a short Gibbs run (thesis, algorithm 4.3).

    Parameters
    ----------
    exact_if_chordal : bool
        Whether a generation whose graph is chordal is sampled exactly instead.

    Examples
    --------
    >>> import optimize
    >>> traps = optimize.problems.Deceptive(24, 4).shuffled(seed=0)
    >>> algorithm = optimize.MNEDA(population_size=300, graph=traps.graph)
    >>> optimize.maximize(traps, algorithm=algorithm, target=traps.optimum, seed=0).fun
    24.0
    """

    _estimator_class = gm.KikuchiApproximation
    exact_if_chordal: bool = False

    def _sample_model(self, model: Any, row_count: int, rng: np.random.Generator) -> Any:
        if check_flag("exact_if_chordal", self.exact_if_chordal) and model.is_chordal_:
            return model.sample(row_count, method="exact", random_state=rng)
        return super()._sample_model(model, row_count, rng)


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class MKEDA(_GibbsEDA, _MixtureEDA):
    """An EDA on a mixture of Kikuchi approximations (thesis, algorithm 4.5).

    The version in the thesis has `start_from="confidence"` and `normalize=False`.
    """

    _estimator_class = gm.MixtureOfKikuchi
    max_iter: int = 5
    normalize: bool = True
