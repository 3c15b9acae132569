"""Estimators that learn a directed graph: Bayesian networks, polytrees, chains and products of marginals."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import Any

import numpy as np

from cython_ext.containers.arrays import Floats, Indices
from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.family_scores import FamilyScores
from cython_ext.vector.packed_rows import PackedRows
from cython_ext.vector.structure_search import StructureSearch
from graphmodels.data.domain import Domain
from graphmodels.data.schema import DeclaredStates
from graphmodels.distributions.directed import Backoff, Directed, estimate_conditionals
from graphmodels.distributions.maximum_entropy import MaximumEntropyCounts
from graphmodels.estimators.base import ESTIMATOR_PARAMETERS, DensityEstimator
from graphmodels.estimators.graph_based import NARROW_CELLS, NARROW_GROWTH
from graphmodels.inference.missing.segments import spawn_seeds
from graphmodels.structure.clique_graph import CliqueTree
from graphmodels.structure.constraints import EdgeConstraints
from graphmodels.structure.directed_graph import Leaf, assign_tied_parameters, build_families, list_arcs
from graphmodels.structure.elimination import find_elimination
from graphmodels.structure.graph import GraphLike
from graphmodels.structure.independence import UNLIMITED_MOVES
from graphmodels.structure.partition import learn_partition
from graphmodels.structure.polytree import learn_polytree
from graphmodels.structure.tree import learn_chow_liu_tree, learn_greedy_chain
from graphmodels.utils.checks import Seed, check_choice, check_flag, check_integer, check_number
from graphmodels.utils.docstrings import inherit_docstring

STRUCTURAL_EM_ITERATIONS = 2  # each costs a full search; the second corrects the bias of imputing from a tree
MIN_ROWS_TO_MERGE = 4096  # the search's cost is linear in the rows, so duplicates are merged in a longer table
NO_PARENT_LIMIT = 2**30
# search="exchange" starts from a Chow-Liu forest of significant edges, unless a pair's table could exceed the search's
# limit of 128² cells.
INITIAL_FOREST_CONFIDENCE = 0.99
MAX_INITIAL_FOREST_CARD = 128
# With narrow=True the treewidth is checked between stages of the search, each of which is long enough to amortise the
# check: a fraction of the number of variables, or of the moves so far.
VARIABLES_PER_STAGE_MOVE = 4
PAST_MOVES_PER_STAGE_MOVE = 10

DIRECTED_PARAMETERS = """
Parameters
----------
required_edges : list of pairs, networkx.DiGraph, networkx.Graph or None
    The (parent, child) arcs that the model must have. An edge of an undirected networkx graph may get either direction.
    A directed cycle, or more required parents than `max_parents`, raises ValueError.
forbidden_edges : list of pairs, networkx.Graph or None
    Pairs of variables that have no arc in either direction, unless the reverse of the pair is required.
"""


class DirectedEstimator(DensityEstimator):
    """The base class of the estimators that learn a directed graph. A subclass implements `_fit_complete_rows`.

    Attributes
    ----------
    arcs_ : list of pairs
        The (parent, child) pairs of the graph.
    """

    @abstractmethod
    def _fit_complete_rows(self, domain: Domain, counter: TableCounter) -> Directed:
        """Learn the structure and the tables from rows without missing values."""

    def _fit(self, domain: Domain, rows: PackedRows, weights: Floats | None) -> Directed:
        counter = TableCounter(rows, weights)
        if rows.observed_mask is None:
            return self._fit_complete_rows(domain, counter)
        # Stochastic structural EM: missing values are drawn first from a tree, and then from the previous model.
        model = Directed.from_families(counter, learn_chow_liu_tree(counter, 0, regularize=True), 1, Backoff())
        for iteration in range(1, STRUCTURAL_EM_ITERATIONS + 1):
            seeds = spawn_seeds(np.array([iteration], np.uint64), rows.row_count)
            words = model.draw_completions(rows, np.arange(rows.row_count), seeds)
            model = self._fit_complete_rows(domain, TableCounter(PackedRows.from_words(words, rows.cards), weights))
        return model

    def _encode_constraints(self, domain: Domain) -> EdgeConstraints | None:
        return EdgeConstraints.from_parameters(domain, self.required_edges, self.forbidden_edges, is_directed=True)

    def _get_arcs(self) -> list[tuple[int, int]]:
        return list_arcs(self._get_model()[1].factors.layout)

    @property
    def arcs_(self) -> list[tuple[Hashable, Hashable]]:
        """The (parent, child) pairs of the graph."""
        variables = self._get_model()[0].domain.variables
        return [(variables[parent], variables[child]) for parent, child in self._get_arcs()]


@inherit_docstring(DIRECTED_PARAMETERS, ESTIMATOR_PARAMETERS)
class BayesianNetwork(DirectedEstimator):
    """A Bayesian network, p(x) = Π p(xᵢ | its parents), whose graph is found by greedy score-based search.

    Parameters
    ----------
    metric : {"bic", "k2"}
        The score before the penalty: the log-likelihood, or the marginal likelihood of Cooper and Herskovits (1992).
    penalty : float, "aic" or None
        Each free parameter costs `penalty` × log(rows), or 1 with "aic". None is 0.5 for "bic" and 0 for "k2".
    search : {"exchange", "local", "add"}
        "add" only adds arcs, as in algorithm B of Buntine (1991). "local" also removes and reverses them. "exchange"
        starts from a Chow-Liu forest, and also replaces one parent by another and reverses covered arcs.
    max_parents : int or None
        The maximum number of parents of a variable. In any case, the search builds no table of over 16,384 cells.
    local_structure : bool
        Whether each conditional table is a decision tree, grown one split at a time (Friedman and Goldszmidt 1996).
    warm_start : bool
        Whether the search starts from the graph of the previous fit.
    narrow : bool
        Whether the search stops while the treewidth is low enough for cheap exact inference.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]] * 25
    >>> model = gm.BayesianNetwork(required_edges=[(1, 0)]).fit(rows)
    >>> model.arcs_
    [(1, 0)]
    """

    def __init__(
        self,
        *,
        metric: str = "bic",
        penalty: float | str | None = None,
        search: str = "exchange",
        max_parents: int | None = None,
        local_structure: bool = False,
        warm_start: bool = False,
        narrow: bool = True,
        required_edges: GraphLike | None = None,
        forbidden_edges: GraphLike | None = None,
        states: DeclaredStates = None,
        prior: float = 1.0,
        random_state: Seed = None,
    ) -> None:
        self.metric = metric
        self.penalty = penalty
        self.search = search
        self.max_parents = max_parents
        self.local_structure = local_structure
        self.warm_start = warm_start
        self.narrow = narrow
        self.required_edges = required_edges
        self.forbidden_edges = forbidden_edges
        self.states = states
        self.prior = prior
        self.random_state = random_state

    def _compute_parameter_cost(self, sample_size: float) -> float:
        """Return the penalty for one free parameter, in nats."""
        if isinstance(self.penalty, str):
            check_choice("penalty", self.penalty, ["aic"])
            return 1.0
        default_penalty = 0.5 if self.metric == "bic" else 0.0
        penalty = default_penalty if self.penalty is None else check_number("penalty", self.penalty, 0)
        return penalty * float(np.log(max(sample_size, 2)))

    def _list_previous_arcs(self, domain: Domain) -> list[tuple[int, int]]:
        """Return the arcs of the previous fit that `warm_start` carries over."""
        previous = getattr(self, "distribution_", None) if check_flag("warm_start", self.warm_start) else None
        if previous is None or self.local_structure or not np.array_equal(previous.factors.cards, domain.cards):
            return []
        families = previous.factors.layout.to_lists()
        return [(parent, child) for *parents, child in families for parent in parents[: self.max_parents]]

    def _list_initial_arcs(
        self, domain: Domain, counter: TableCounter, constraints: EdgeConstraints | None
    ) -> list[Any]:
        arcs = self._list_previous_arcs(domain)
        if constraints:
            is_constrained = constraints.to_matrix() != 0
            required_arcs = list(constraints.required_arcs) or constraints.required.edges.tolist()
            return required_arcs + [arc for arc in arcs if not is_constrained[arc]]
        allows_forest = self.max_parents != 0 and domain.cards.max() <= MAX_INITIAL_FOREST_CARD
        if not arcs and self.search == "exchange" and not self.local_structure and allows_forest:
            # Unlike greedily added arcs, these all point away from the roots, so they form no spurious v-structures.
            return list_arcs(learn_chow_liu_tree(counter, INITIAL_FOREST_CONFIDENCE))
        return arcs

    def _create_search(self, domain: Domain, counter: TableCounter) -> StructureSearch:
        """Validate the parameters, and return the search at its initial graph."""
        scores = FamilyScores(counter, check_choice("metric", self.metric, ("bic", "k2")) == "k2")
        removes_arcs = check_choice("search", self.search, ("add", "local", "exchange")) != "add"
        uses_trees = check_flag("local_structure", self.local_structure)
        max_parents = NO_PARENT_LIMIT
        if self.max_parents is not None:
            max_parents = check_integer("max_parents", self.max_parents, 0, NO_PARENT_LIMIT)
        parameter_cost = self._compute_parameter_cost(counter.total_weight)
        constraints = self._encode_constraints(domain)
        if constraints:
            if uses_trees and len(constraints.required.edges):
                raise ValueError("required_edges need local_structure=False")
            constraints.check_max_parents(max_parents)
        constraint_matrix = constraints.to_matrix() if constraints else None
        is_acyclic = True
        search = StructureSearch(
            scores, parameter_cost, max_parents, uses_trees, is_acyclic, removes_arcs, constraint_matrix
        )
        search.set_arcs(self._list_initial_arcs(domain, counter, constraints))
        if constraints:
            for parent, child in constraints.required_arcs:
                if parent not in search.parents[child]:
                    raise ValueError(f"required_edges gives {domain.variables[child]!r} a table of over 2**30 cells")
        return search

    def _fit_complete_rows(self, domain: Domain, counter: TableCounter) -> Directed:
        if counter.rows.row_count > MIN_ROWS_TO_MERGE:
            counter = TableCounter(*counter.rows.merge_duplicates(counter.weights))
        search = self._create_search(domain, counter)
        if check_flag("narrow", self.narrow):
            families, leaves = self._search_while_narrow(search, domain.cards)
        else:
            search.apply_moves(UNLIMITED_MOVES, self.search == "exchange")
            families = build_families(domain.cards, search.parents)
            leaves = search.leaves
        ties = assign_tied_parameters(families, leaves) if self.local_structure else None
        return Directed(estimate_conditionals(counter, families, self.prior, ties), ties=ties)

    def _search_while_narrow(self, search: StructureSearch, cards: Indices) -> tuple[Layout, list[list[Leaf]]]:
        """Search in stages. Return the families and decision-tree leaves of the last stage of low treewidth."""
        max_cells = max(NARROW_CELLS, NARROW_GROWTH * float(cards.max() * cards.sum(dtype=float)))
        families = build_families(cards, search.parents)
        leaves = list(map(list, search.leaves))
        max_moves = 0
        while len(search.moves) == max_moves:  # otherwise the search has reached a local maximum
            max_moves += max(1 + len(cards) // VARIABLES_PER_STAGE_MOVE, max_moves // PAST_MOVES_PER_STAGE_MOVE)
            search.apply_moves(max_moves, self.search == "exchange")
            new_families = build_families(cards, search.parents)
            if find_elimination(new_families, max_cells).cliques is None:
                break
            families = new_families
            leaves = list(map(list, search.leaves))
        return families, leaves


@inherit_docstring(DIRECTED_PARAMETERS, ESTIMATOR_PARAMETERS)
class Polytree(DirectedEstimator):
    """A Bayesian network whose graph has no cycles, even if the directions of its arcs are ignored.

    Parameters
    ----------
    method : {"lpa", "bivariate"}
        "lpa" (Soto and others 1999) ranks a pair by its minimum dependence given a third variable, and orients
        a -> c <- b where conditioning on c makes a and b more dependent. "bivariate" counts only pairs: it orients
        a -> c <- b where a and b test as independent, and estimates the tables by maximum entropy from the pairs.
    confidence : float
        The level of the G² independence tests.
    max_parents : int
        The maximum number of parents of a variable.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 1]] * 25
    >>> model = gm.Polytree().fit(rows)
    >>> sorted(model.arcs_)
    [(0, 2), (1, 2)]
    """

    def __init__(
        self,
        *,
        method: str = "lpa",
        confidence: float = 0.95,
        max_parents: int = 4,
        required_edges: GraphLike | None = None,
        forbidden_edges: GraphLike | None = None,
        states: DeclaredStates = None,
        prior: float = 1.0,
        regularize: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.method = method
        self.confidence = confidence
        self.max_parents = max_parents
        self.required_edges = required_edges
        self.forbidden_edges = forbidden_edges
        self.states = states
        self.prior = prior
        self.regularize = regularize
        self.random_state = random_state

    def _fit_complete_rows(self, domain: Domain, counter: TableCounter) -> Directed:
        bivariate = check_choice("method", self.method, ("lpa", "bivariate")) == "bivariate"
        parents = learn_polytree(
            counter,
            check_number("confidence", self.confidence, 0, 1),
            check_integer("max_parents", self.max_parents, 1),
            self._encode_constraints(domain),
            bivariate=bivariate,
            regularize=self._is_regularized,
        )
        counts = MaximumEntropyCounts(counter) if bivariate else counter
        return Directed.from_families(counts, build_families(domain.cards, parents), self.prior, self._backoff)


@inherit_docstring(ESTIMATOR_PARAMETERS)
class Chain(DirectedEstimator):
    """A Markov chain over a greedily chosen order of the variables, as in MIMIC (De Bonet, Isbell and Viola 1997).

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]] * 25
    >>> model = gm.Chain().fit(rows)
    >>> model.arcs_
    [(0, 1), (1, 2)]
    """

    def __init__(
        self, *, states: DeclaredStates = None, prior: float = 1.0, regularize: bool = True, random_state: Seed = None
    ) -> None:
        self.states = states
        self.prior = prior
        self.regularize = regularize
        self.random_state = random_state

    def _fit_complete_rows(self, domain: Domain, counter: TableCounter) -> Directed:
        return Directed.from_families(
            counter, learn_greedy_chain(counter, self._is_regularized), self.prior, self._backoff
        )


@inherit_docstring(ESTIMATOR_PARAMETERS)
class MarginalProduct(DirectedEstimator):
    """A product of independent groups of variables, chosen by minimum description length, as in ECGA (Harik 1999).

    Parameters
    ----------
    penalty : float
        Each free parameter costs `penalty` × log(rows + 1).

    Attributes
    ----------
    structure_ : CliqueTree
        Its `cliques` are the groups.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]] * 25
    >>> model = gm.MarginalProduct().fit(rows)
    >>> [sorted(group) for group in model.structure_.cliques]
    [[0, 1], [2]]
    """

    def __init__(
        self, *, penalty: float = 1.0, states: DeclaredStates = None, prior: float = 1.0, random_state: Seed = None
    ) -> None:
        self.penalty = penalty
        self.states = states
        self.prior = prior
        self.random_state = random_state

    def _fit_complete_rows(self, domain: Domain, counter: TableCounter) -> Directed:
        groups = learn_partition(counter, check_number("penalty", self.penalty, 0) * np.log1p(counter.total_weight))
        structure = CliqueTree(
            domain.variables,
            Scopes.from_lists(domain.cards, groups),
            separator_sizes=np.zeros(len(groups), np.int32),
            parents=[-1] * len(groups),
        )
        return Directed.from_cliques(counter, structure, self.prior)

    @property
    def structure_(self) -> CliqueTree:
        """The groups, as the cliques of a junction tree without edges."""
        return self._get_model()[1].structure  # type: ignore[no-any-return]
