"""EDAs from the literature, on chains, trees, marginal products and Bayesian networks.

As in section 4.9.2 of the thesis, they use truncation selection and keep the best solution, unless the publication
defines the algorithm by another operator.
"""

from dataclasses import dataclass
from typing import Any

import graphmodels as gm
from graphmodels.utils.checks import check_choice, check_number
from optimize.algorithms.generational.base import LocalSearchOperator
from optimize.algorithms.generational.model_based import NamedEDA, inherit_eda_docstring
from optimize.core.space import Space
from optimize.operators.hill_climbing import HillClimbing
from optimize.operators.replacement import KeepBest, Replacement, ReplaceWorst, RestrictedTournament
from optimize.operators.selection import Selection, Tournament

# The parameters of `BayesianNetwork` for each variant of EBNA.
EBNA_VARIANTS: dict[str, dict[str, Any]] = {
    "b": {"search": "add"},
    "local": {"search": "local", "warm_start": True},
    "k2": {"search": "add", "metric": "k2", "penalty": "aic"},
}


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class MIMIC(NamedEDA):
    """An EDA on a chain of variables (De Bonet, Isbell and Viola 1997)."""

    _estimator_class = gm.Chain


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class COMIT(NamedEDA):
    """An EDA on a tree of the best solutions so far, with hill climbing (Baluja and Davies 1997)."""

    _estimator_class = gm.ChowLiuTree
    replacement: Replacement | None = KeepBest()
    local_search: LocalSearchOperator | None = HillClimbing()


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class BMDA(NamedEDA):
    """An EDA on a forest of the pairs that Pearson's test finds dependent (Pelikan and Mühlenbein 1999)."""

    _estimator_class = gm.ChowLiuTree
    replacement: Replacement | None = ReplaceWorst(0.5)
    confidence: float = 0.95
    test: str = "chi2"


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class ECGA(NamedEDA):
    """The extended compact GA: an EDA on a product of the marginals of groups of variables (Harik 1999)."""

    _estimator_class = gm.MarginalProduct
    selection: Selection = Tournament(16)
    penalty: float = 1.0


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class PADA(NamedEDA):
    """An EDA on a polytree that is learnt by LPA (Soto and others 1999)."""

    _estimator_class = gm.Polytree
    method: str = "lpa"
    confidence: float = 0.75
    max_parents: int = 4


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class PADA2(PADA):
    """PADA from pairwise marginals alone, with maximum-entropy tables (Ochoa, Höns, Soto and Mühlenbein 2003)."""

    method: str = "bivariate"


@dataclass(frozen=True, kw_only=True)
class _BayesianNetworkEDA(NamedEDA):
    """An EDA on a Bayesian network. Its treewidth is not limited, because ancestral sampling does not need that."""

    _estimator_class = gm.BayesianNetwork
    max_parents: int | None = None
    narrow: bool = False


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class EBNA(_BayesianNetworkEDA):
    """An EDA on a Bayesian network (Etxeberria and Larrañaga 1999; Larrañaga and others 2000).

    Parameters
    ----------
    variant : {"local", "b", "k2"}
        How the structure is learnt. "local" is BIC with local search from the previous generation's network. "b" is
        BIC with algorithm B, which only adds edges. "k2" is algorithm B on the K2 metric, less 1 for each parameter.
    """

    variant: str = "local"

    def _get_estimator_parameters(self, space: Space) -> dict[str, Any]:
        return EBNA_VARIANTS[check_choice("variant", self.variant, EBNA_VARIANTS)]


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class LFDA(_BayesianNetworkEDA):
    """An EDA on a Bayesian network that is learnt under a weighted BIC (Mühlenbein and Mahnig 1999).

    Parameters
    ----------
    alpha : float
        Each parameter of the network costs `alpha` times the log of the number of selected solutions.
    """

    alpha: float = 0.5
    max_parents: int | None = 8
    search: str = "add"

    def _get_estimator_parameters(self, space: Space) -> dict[str, Any]:
        return {"penalty": check_number("alpha", self.alpha, 0)}


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class BOA(_BayesianNetworkEDA):
    """The Bayesian optimisation algorithm: a network under the K2 metric (Pelikan, Goldberg and Cantú-Paz 1999)."""

    metric: str = "k2"
    penalty: float | str | None = None
    search: str = "add"
    max_parents: int | None = 4


@inherit_eda_docstring
@dataclass(frozen=True, kw_only=True)
class HBOA(BOA):
    """Hierarchical BOA, with decision trees and restricted tournaments (Pelikan and Goldberg 2001; Pelikan 2005)."""

    penalty: float | str | None = 0.5
    max_parents: int | None = None
    local_structure: bool = True
    selection: Selection = Tournament(2)
    replacement: Replacement | None = RestrictedTournament()
