"""The maximum-likelihood tree (Chow and Liu 1968)."""

from cython_ext.containers.arrays import Floats
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.domain import Domain
from graphmodels.data.schema import DeclaredStates
from graphmodels.distributions.directed import Directed
from graphmodels.estimators.base import ESTIMATOR_PARAMETERS, DensityEstimator
from graphmodels.structure.graph import GraphLike
from graphmodels.structure.pair_tests import TEST_NAMES
from graphmodels.structure.tree import learn_chow_liu_tree
from graphmodels.utils.checks import Seed, check_choice, check_number
from graphmodels.utils.docstrings import inherit_docstring


@inherit_docstring(ESTIMATOR_PARAMETERS)
class ChowLiuTree(DensityEstimator):
    """A tree-structured distribution, p(x) = Π p(xᵢ | its parent), on the spanning tree of maximum mutual information.

    Parameters
    ----------
    confidence : float
        If positive, a pair is joined only if an independence test rejects at this level, which gives a forest.
    test : {"g2", "chi2"}
        The statistic that ranks and tests the pairs: G², which is proportional to mutual information, or Pearson's χ²,
        as in BMDA.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]] * 25
    >>> model = gm.ChowLiuTree(confidence=0.95).fit(rows)
    >>> list(model.to_networkx().edges)
    [(0, 1)]
    """

    def __init__(
        self,
        *,
        confidence: float = 0.0,
        test: str = "g2",
        required_edges: GraphLike | None = None,
        forbidden_edges: GraphLike | None = None,
        states: DeclaredStates = None,
        prior: float = 1.0,
        regularize: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.confidence = confidence
        self.test = test
        self.required_edges = required_edges
        self.forbidden_edges = forbidden_edges
        self.states = states
        self.prior = prior
        self.regularize = regularize
        self.random_state = random_state

    def _fit(self, domain: Domain, rows: PackedRows, weights: Floats | None) -> Directed:
        counter = TableCounter(rows, weights)
        confidence = check_number("confidence", self.confidence, 0, 1)
        pearson = check_choice("test", self.test, TEST_NAMES) == "chi2"
        families = learn_chow_liu_tree(
            counter, confidence, self._encode_constraints(domain), pearson=pearson, regularize=self._is_regularized
        )
        return Directed.from_families(counter, families, self.prior, self._backoff)
