"""The settings of the approximate inference methods. A query accepts an instance, or a name for the defaults."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

from cython_ext.vector.gibbs import SCAN_ORDERS
from graphmodels.structure.region_graph import RegionGraph
from graphmodels.utils.checks import check_choice, check_integer, check_labels, check_number, check_positive

MAX_SWEEPS = 2**31 - 1  # the kernel counts states in 32 bits
MAX_STEPS = 10**8  # the schedule holds several floats for each step
MIN_AIS_CHAINS = 64  # the kernel advances 64 chains at a time, so fewer are no faster


def _freeze_groups(name: str, groups: Iterable[Iterable[Hashable]]) -> tuple[tuple[Hashable, ...], ...]:
    """Convert groups of variables to tuples, so that a generator is consumed only once."""
    return tuple(check_labels(name, group) for group in groups)


@dataclass(frozen=True)
class Gibbs:
    """Settings of Gibbs sampling with many independent chains, as the `method` of `marginals` or `sample`.

    Parameters
    ----------
    sweeps : int or None, default=None
        The length of each chain. By default it doubles until the chains converge, for up to 2¹⁷ sweeps or some tens of
        seconds. Marginals use the second half of each chain.
    visit : {"permutation", "fixed", "random"}, default="permutation"
        The scan order of a sweep: each variable once in a new random order, each once in the same order, or as many
        draws with replacement as there are variables.
    init : {"ordered", "random"}, default="ordered"
        With "ordered", the chains of `sample` start from the estimator's ordered clique graph if `sweeps` is given and
        there is no evidence. All other chains start from random states of positive probability.
    blocks : int or list of lists, default=1
        The variables that are resampled jointly: lists of variables, or the size of the blocks to grow along the
        strongest factors.
    chains : int, default=256
        The number of chains for marginals, and for finding the length when `sweeps` is None.
    tol : float, default=0.002
        The target standard error of marginals when `sweeps` is None.
    max_r_hat : float or None, default=1.05
        The split R-hat above which `ConvergenceError` is raised. None accepts any.

    Examples
    --------
    >>> import graphmodels as gm
    >>> network = gm.MarkovNetwork([(("a", "b"), [[3, 1], [1, 3]])])
    >>> network.sample(100, method=gm.Gibbs(sweeps=50, blocks=[["a", "b"]]), random_state=0).shape
    (100, 2)
    """

    sweeps: int | None = None
    visit: str = "permutation"
    init: str = "ordered"
    blocks: int | Iterable[Iterable[Hashable]] = 1
    chains: int = 256
    tol: float = 0.002
    max_r_hat: float | None = 1.05

    def __post_init__(self) -> None:
        if self.sweeps is not None:
            check_integer("sweeps", self.sweeps, 0, MAX_SWEEPS)
        check_choice("visit", self.visit, SCAN_ORDERS)
        check_choice("init", self.init, ("ordered", "random"))
        if isinstance(self.blocks, Iterable):
            object.__setattr__(self, "blocks", _freeze_groups("a block", self.blocks))
        else:
            check_integer("blocks", self.blocks, 1)
        check_integer("chains", self.chains, 2)
        check_positive("tol", self.tol)
        if self.max_r_hat is not None:
            check_number("max_r_hat", self.max_r_hat, 1)


@dataclass(frozen=True)
class Kikuchi:
    """Settings of generalised belief propagation, as the `method` of `marginals` or `log_partition`.

    The result is a minimum of the Kikuchi free energy of a region graph.

    Parameters
    ----------
    regions : str, list of lists or RegionGraph, default="auto"
        The outer regions. "bethe" joins the factors through single variables, which is loopy belief propagation.
        "cliques" takes the maximal cliques, and "loops" also every chordless four-cycle. "auto" takes the cliques and
        the four-cycles that tile a surface, such as a grid's plaquettes, or smaller regions on a dense graph. Lists
        of variables are completed with the factors that they omit, and closed under intersection. A `RegionGraph` is
        used as it is.
    splits : int or None, default=None
        The maximum number of times that the state space is split in two at a variable, with each part solved
        separately. By default, up to 8 for "auto" while that changes log Z, and 0 for other regions.
    tol : float, default=1e-6
        The run has converged when a sweep changes no probability by more than this.
    max_iter : int, default=100000
        The number of sweeps after which `ConvergenceError` is raised.

    Examples
    --------
    >>> import graphmodels as gm
    >>> network = gm.MarkovNetwork([(("a", "b"), [[3, 1], [1, 3]])])
    >>> network.marginals({"a": 1}, gm.Kikuchi("bethe"))["b"].round(3).tolist()
    [0.25, 0.75]
    """

    regions: str | RegionGraph | Iterable[Iterable[Hashable]] = "auto"
    splits: int | None = None
    tol: float = 1e-6
    max_iter: int = 100_000

    def __post_init__(self) -> None:
        if isinstance(self.regions, str) or not isinstance(self.regions, RegionGraph | Iterable):
            check_choice("regions", self.regions, ("auto", "bethe", "cliques", "loops"))
        elif not isinstance(self.regions, RegionGraph):
            object.__setattr__(self, "regions", _freeze_groups("a region", self.regions))
        if self.splits is not None:
            check_integer("splits", self.splits, 0)
        check_positive("tol", self.tol)
        check_integer("max_iter", self.max_iter, 1)


@dataclass(frozen=True)
class AIS:
    """Settings of annealed importance sampling (Neal 2001), as the `method` of `log_partition`.

    Parameters
    ----------
    steps : int or None, default=None
        The number of temperatures. By default it grows until the standard error is below `tol`, for up to 2¹⁷ steps
        or some tens of seconds, so check the `stderr` of the result.
    chains : int, default=512
        The number of independent chains, at least 64. `ConvergenceError` is raised if their effective sample size is
        below 32.
    tol : float, default=0.02
        The target standard error of log Z when `steps` is None.

    Examples
    --------
    >>> import graphmodels as gm
    >>> network = gm.MarkovNetwork([(("a", "b"), [[3, 1], [1, 3]])])
    >>> network.log_partition(method=gm.AIS(tol=0.01), random_state=0).stderr < 0.01
    True
    """

    steps: int | None = None
    chains: int = 512
    tol: float = 0.02

    def __post_init__(self) -> None:
        if self.steps is not None:
            check_integer("steps", self.steps, 1, MAX_STEPS)
        check_integer("chains", self.chains, MIN_AIS_CHAINS)
        check_positive("tol", self.tol)


# "auto" is exact if the junction tree fits in memory, and otherwise samples until convergence.
type Method = Literal["auto", "exact"] | Gibbs | Kikuchi | AIS
