"""The public query methods that `MarkovNetwork` and all fitted estimators share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from cython_ext.runtime.resources import LIMITS, require_memory
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.domain import Evidence
from graphmodels.data.schema import Schema
from graphmodels.data.tables import Rows
from graphmodels.distributions.base import Distribution
from graphmodels.distributions.dependence import estimate_dependence_graph
from graphmodels.inference.exact import estimate_listed_state_bytes
from graphmodels.inference.methods import AIS, Gibbs, Kikuchi, Method
from graphmodels.inference.results import Marginals
from graphmodels.structure.graph import Graph, NxGraph
from graphmodels.structure.region_graph import RegionGraph
from graphmodels.utils.checks import Seed, check_choice, check_integer, check_labels, create_generator
from graphmodels.utils.docstrings import inherit_docstring

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from graphmodels.models.markov_network import MarkovNetwork


METHODS_BY_NAME: dict[str, Method] = {
    "auto": "auto",
    "exact": "exact",
    "gibbs": Gibbs(),
    "ais": AIS(),
    "kikuchi": Kikuchi(),
    "bethe": Kikuchi("bethe"),
}
MAX_K = 2**62  # leaves room for arithmetic in int64
BYTES_PER_JOINT_STATE = 16  # two floats; the index adds a byte for each variable

QUERY_PARAMETERS = """
Parameters
----------
evidence : dict or None
    The observed state of some variables, as ``{variable: state}``.
sweeps : int or None
    The length of each Gibbs chain, as in `Gibbs`. It requires ``method="gibbs"``.
random_state : int, numpy.random.Generator, numpy.random.RandomState or None
    Seeds the random draws. With None, each call gives different draws.
"""


class Queries(ABC):
    """A mixin that encodes the labels in a query, passes it to a `Distribution`, and decodes the result."""

    _default_sampling_method: ClassVar[str]
    _marginal_methods: ClassVar[tuple[str, ...]] = ("exact", "kikuchi", "bethe", "gibbs")  # the first is the default

    @abstractmethod
    def _get_model(self) -> tuple[Schema, Distribution]: ...

    @abstractmethod
    def to_markov_network(self) -> MarkovNetwork: ...

    def _get_arcs(self) -> list[tuple[int, int]] | None:
        """Return the (parent, child) variable indices of a directed model, and None for any other."""
        return None

    def _encode_variables(self, name: str, variables: Iterable[Hashable]) -> list[int]:
        """Return the indices of the variables in the parameter `name`."""
        return list(map(self._get_model()[0].domain.get_variable_index, check_labels(name, variables)))

    def _resolve_method(self, method: Any, allowed_names: tuple[str, ...], sweeps: int | None = None) -> Method:
        """Validate the parameter `method`, and return its settings with variable indices in place of labels."""
        allowed_types = {type(METHODS_BY_NAME[name]) for name in allowed_names} - {str}
        if type(method) not in allowed_types:
            method = METHODS_BY_NAME[check_choice("method", method, allowed_names)]
        if sweeps is not None:
            if not isinstance(method, Gibbs):
                raise ValueError('sweeps is the length of a Gibbs chain, so it needs method="gibbs"')
            method = replace(method, sweeps=sweeps)
        if isinstance(method, Gibbs) and isinstance(method.blocks, Iterable):
            return replace(method, blocks=[self._encode_variables("a block", block) for block in method.blocks])
        if isinstance(method, Kikuchi) and isinstance(method.regions, RegionGraph):
            indices = self._encode_variables("the regions", method.regions.variables)
            return replace(method, regions=replace(method.regions, variables=indices))
        if isinstance(method, Kikuchi) and not isinstance(method.regions, str | RegionGraph):
            return replace(method, regions=[self._encode_variables("a region", region) for region in method.regions])
        return method  # type: ignore[no-any-return]

    @inherit_docstring(QUERY_PARAMETERS)
    def marginals(
        self,
        evidence: Evidence = None,
        method: str | Kikuchi | Gibbs | None = None,
        *,
        sweeps: int | None = None,
        random_state: Seed = None,
    ) -> Marginals:
        """Compute the marginal distribution of every variable, given the evidence.

        Parameters
        ----------
        method : {"exact", "kikuchi", "bethe", "gibbs"}, Kikuchi, Gibbs or None
            The inference method, by name or with settings. None is "exact", except in `AutoDensity`, where it is
            "auto": exact if that is tractable, and otherwise importance sampling.

        Returns
        -------
        Marginals
            A dict from each variable to a Series of its probabilities, indexed by state.

        Raises
        ------
        MemoryError
            If exact inference exceeds the memory limit.
        ConvergenceError
            If an approximate method does not converge.
        ZeroProbabilityError
            If the evidence has probability zero.
        """
        schema, distribution = self._get_model()
        if method is None:
            method = self._marginal_methods[0]
        resolved_method = self._resolve_method(method, self._marginal_methods, sweeps)
        evidence_codes = schema.domain.encode_evidence(evidence)
        rng = create_generator("random_state", random_state)
        result = distribution.compute_marginals(evidence_codes, resolved_method, rng)
        return Marginals(schema.domain, evidence_codes, result)

    @inherit_docstring(QUERY_PARAMETERS)
    def joint_marginal(self, variables: Iterable[Hashable], evidence: Evidence = None) -> pd.Series:
        """Compute the joint distribution of a few variables, given the evidence.

        Parameters
        ----------
        variables : list
            Distinct variables.

        Returns
        -------
        pandas.Series
            The probabilities, indexed by the joint states with the last variable running fastest. They are exact,
            unless ``attrs["stderr"]`` gives their largest standard error.

        Raises
        ------
        MemoryError
            If the table or the junction tree exceeds the memory limit.
        ZeroProbabilityError
            If the evidence has probability zero.
        """
        schema, distribution = self._get_model()
        domain = schema.domain
        indices = self._encode_variables("variables", variables)
        if not indices or len(set(indices)) < len(indices):
            raise ValueError("variables must list one or more variables, each once")
        evidence_codes = domain.encode_evidence(evidence)
        shape = domain.cards[indices]
        size = (BYTES_PER_JOINT_STATE + len(shape)) * shape.prod(dtype=float)
        require_memory(size, f"The joint marginal of {len(shape)} variables")
        result = distribution.compute_joint_marginal(indices, evidence_codes)

        table = np.zeros(shape)
        codes = [-1] * len(indices) if evidence_codes is None else evidence_codes[indices]
        possible_cells = table[tuple(slice(None) if code < 0 else slice(code, code + 1) for code in codes)]
        possible_cells[:] = result.probabilities.reshape(possible_cells.shape)
        names = [domain.variables[index] for index in indices]
        joint_states = pd.MultiIndex.from_product(list(map(domain.create_state_index, indices)), names=names)
        series = pd.Series(table.ravel(), joint_states if len(indices) > 1 else joint_states.get_level_values(0))
        if result.stderr is not None:
            series.attrs["stderr"] = float(result.stderr.max())
        return series

    @inherit_docstring(QUERY_PARAMETERS)
    def most_probable(self, k: int = 1, evidence: Evidence = None) -> Rows:
        """Find the `k` most probable rows that agree with the evidence.

        The result is exact, except for an `AutoDensity` whose free variables are too many to enumerate.

        Parameters
        ----------
        k : int
            The number of rows. Fewer are returned if fewer have positive probability.

        Returns
        -------
        ndarray or pandas.DataFrame
            Distinct rows over all variables, best first.

        Raises
        ------
        MemoryError
            If the junction tree or the rows exceed the memory limit.
        ConvergenceError
            If branch and bound on a mixture reaches its time limit.
        ZeroProbabilityError
            If the evidence has probability zero.
        """
        schema, distribution = self._get_model()
        k = check_integer("k", k, 1, MAX_K)
        evidence_codes = schema.domain.encode_evidence(evidence)
        row_bytes = estimate_listed_state_bytes(schema.domain.cards)
        if k * row_bytes > LIMITS.memory_bytes:  # a large k is valid if few rows have positive probability
            log_support_size = distribution.compute_log_support_size(evidence_codes)
            if log_support_size < math.log(k):
                k = max(1, round(math.exp(log_support_size)))
            require_memory(k * row_bytes, f"Listing {k:,} most probable rows", "Pass a smaller k.")
        codes = distribution.find_most_probable(k, evidence_codes)
        return schema.decode(PackedRows.from_codes(codes, schema.domain.cards))

    @inherit_docstring(QUERY_PARAMETERS)
    def sample(
        self,
        n_samples: int = 1,
        evidence: Evidence = None,
        method: str | Gibbs | None = None,
        *,
        sweeps: int | None = None,
        random_state: Seed = None,
    ) -> Rows:
        """Draw independent rows, given the evidence.

        Parameters
        ----------
        n_samples : int
            The number of rows.
        method : {"auto", "exact", "gibbs"}, Gibbs or None
            The sampling method. "auto" is exact if the junction tree fits in memory, and otherwise runs Gibbs chains
            until they converge. None is "auto" for an estimator and "exact" for a network. With `sweeps`, the rows are
            the final states of chains of that length, and convergence is not tested.

        Returns
        -------
        ndarray or pandas.DataFrame
            Rows over all variables, including the observed ones.

        Raises
        ------
        MemoryError
            If the rows, or the junction tree for "exact", exceed the memory limit.
        ConvergenceError
            If the chains do not converge.
        ZeroProbabilityError
            If the evidence has probability zero.
        """
        schema, distribution = self._get_model()
        if method is None:
            method = self._default_sampling_method
        resolved_method = self._resolve_method(method, ("auto", "exact", "gibbs"), sweeps)
        row_count = check_integer("n_samples", n_samples, 0)
        require_memory(row_count * schema.decoded_row_bytes, f"A sample of {row_count:,} rows")
        rng = create_generator("random_state", random_state)
        evidence_codes = schema.domain.encode_evidence(evidence)
        return schema.decode(distribution.sample_rows(row_count, evidence_codes, resolved_method, rng))

    def to_networkx(self) -> NxGraph:
        """Return the model's undirected graph, which joins the variables that share a factor.

        Returns
        -------
        networkx.Graph
            For a directed model it is the moral graph, and for a mixture the union of its components' graphs.
        """
        schema, distribution = self._get_model()
        return Graph.from_scopes(distribution.scopes).to_networkx(schema.domain.variables)

    def dependencies(self) -> pd.DataFrame:
        """List the edges of `to_networkx` by their mutual information.

        Returns
        -------
        pandas.DataFrame
            The columns "first", "second" and "mutual_information", strongest edge first. The information is in nats,
            and is measured on a seeded sample of the model to within about 0.005.
        """
        schema, distribution = self._get_model()
        graph = estimate_dependence_graph(distribution)
        first, second = ([schema.domain.variables[index] for index in column] for column in graph.edges.T.tolist())
        return pd.DataFrame({"first": first, "second": second, "mutual_information": graph.strengths})

    def plot(self, kind: str = "graph", *, ax: Axes | None = None, max_edges: int | None = None) -> Axes:
        """Draw the model's structure with matplotlib.

        Parameters
        ----------
        kind : {"graph", "cliques", "regions"}, default="graph"
            The graph over the variables, with arrows for a directed model; its clique graph; or its region graph.
        ax : matplotlib.axes.Axes or None, default=None
            The axes to draw on. By default a new figure is created.
        max_edges : int or None, default=None
            Only this many of the strongest edges are used. By default, as many as stay legible.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from graphmodels.visualization import model_plots

        schema, distribution = self._get_model()
        check_choice("kind", kind, model_plots.PLOT_KINDS)
        if max_edges is not None:
            max_edges = check_integer("max_edges", max_edges, 1)
        arcs = self._get_arcs() if kind == "graph" else None
        return model_plots.plot_structure(
            estimate_dependence_graph(distribution, arcs),
            schema.domain.variables,
            kind,
            ax=ax,
            structure=getattr(self, "structure_", None),
            max_edges=max_edges,
            is_directed=arcs is not None,
        )

    def to_pgmpy(self, kind: str = "markov") -> Any:
        """Convert the model to pgmpy, keeping the names of its variables and states.

        Parameters
        ----------
        kind : {"markov", "factor_graph", "junction_tree", "bayesian", "factors"}, default="markov"
            The type of the result. For a directed model, "bayesian" has the same arcs and tables.

        Returns
        -------
        pgmpy model or list of DiscreteFactor
            The distribution of `to_markov_network`.
        """
        from graphmodels.models.pgmpy_conversion import convert_to_pgmpy

        return convert_to_pgmpy(self.to_markov_network(), kind)
