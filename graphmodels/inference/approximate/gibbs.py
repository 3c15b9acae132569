"""Gibbs sampling with many independent chains: their initialisation, length and convergence diagnostics."""

import numpy as np

from cython_ext.containers.arrays import Integers
from cython_ext.runtime.resources import require_memory
from cython_ext.vector.gibbs import GibbsSampler
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.inference.approximate.blocks import build_gibbs_blocks
from graphmodels.inference.approximate.initial_states import find_possible_states, sample_ancestrally
from graphmodels.inference.factors import Factors
from graphmodels.inference.methods import Gibbs
from graphmodels.inference.results import ConvergenceError, StateProbabilities
from graphmodels.utils.checks import draw_seed

CHAINS_PER_BLOCK = 64  # the kernel advances one machine word of chains at a time
# A run without `sweeps` doubles its length from the minimum, which gives R-hat two windows of 32 sweeps. It stops at
# either maximum, so that a model that does not mix fails within a minute. The time is estimated, not measured.
MIN_AUTO_SWEEPS = 128
MAX_AUTO_SWEEPS = 2**17
MAX_RUN_NANOSECONDS = 2e10
MIN_MARGINAL_SWEEPS = 8  # each of R-hat's two windows is a quarter of a chain, and a variance needs two values
BYTES_PER_CHAIN_STATE = 40  # the counts of two windows, and the float arrays derived from them


class GibbsChains:
    """Answers queries on `factors` with the settings of `method`."""

    def __init__(self, factors: Factors, method: Gibbs, rng: np.random.Generator) -> None:
        self._factors = factors
        self._method = method
        self._rng = rng
        self._sampler = GibbsSampler(factors.layout, factors.log_cells, build_gibbs_blocks(factors, method.blocks))

    def sample_rows(self, row_count: int, proposal: Factors | None) -> PackedRows:
        """Return the final states of independent chains. Those of a given length can start from `proposal`."""
        sweeps = self._method.sweeps
        if sweeps is not None and proposal is not None and self._method.init == "ordered":
            rows = self._replace_impossible_rows(sample_ancestrally(proposal, row_count, self._rng))
        else:
            if sweeps is None:
                _, sweeps = self._run_until_converged(np.inf)
            rows = find_possible_states(self._factors, row_count, self._rng)
        self._advance_chains(rows, sweeps)
        return rows

    def estimate_marginals(self) -> StateProbabilities:
        """Average over the second half of each chain."""
        sweeps = self._method.sweeps
        if sweeps is None:
            return self._run_until_converged(self._method.tol)[0]
        if sweeps < MIN_MARGINAL_SWEEPS:
            raise ValueError(f"marginals need at least {MIN_MARGINAL_SWEEPS} sweeps, not {sweeps}")
        rows = find_possible_states(self._factors, self._method.chains, self._rng)
        window_length = sweeps // 4
        self._advance_chains(rows, sweeps - 2 * window_length)
        estimates = self._measure_two_windows(rows, window_length)
        self._check_convergence(estimates, sweeps)
        return estimates

    def _replace_impossible_rows(self, rows: PackedRows) -> PackedRows:
        if not self._factors.has_zeros:
            return rows
        is_impossible = np.isneginf(self._factors.compute_log_product(rows))
        if not is_impossible.any():
            return rows
        words = rows.to_words()
        words[is_impossible] = find_possible_states(self._factors, int(is_impossible.sum()), self._rng).to_words()
        return PackedRows.from_words(words, rows.cards)

    def _advance_chains(self, rows: PackedRows, sweeps: int, state_counts: Integers | None = None) -> None:
        self._sampler.run_sweeps(rows, sweeps, self._method.visit, draw_seed(self._rng), state_counts=state_counts)

    def _run_until_converged(self, max_stderr: float) -> tuple[StateProbabilities, int]:
        """Double the chains, with all earlier sweeps as burn-in. Return the estimates and the final length."""
        rows = find_possible_states(self._factors, self._method.chains, self._rng)
        max_sweeps = min(MAX_AUTO_SWEEPS, MAX_RUN_NANOSECONDS / (len(rows.blocks) * self._sampler.sweep_nanoseconds))
        sweeps = MIN_AUTO_SWEEPS // 2
        self._advance_chains(rows, sweeps)
        while True:
            estimates = self._measure_two_windows(rows, sweeps // 2)
            sweeps *= 2
            assert estimates.stderr is not None
            if 2 * sweeps > max_sweeps or (self._has_converged(estimates) and estimates.stderr.max() <= max_stderr):
                self._check_convergence(estimates, sweeps)
                return estimates, sweeps

    def _measure_two_windows(self, rows: PackedRows, length: int) -> StateProbabilities:
        """Run two windows of `length` sweeps, and return each state's frequency, standard error and split R-hat.

        R-hat is that of the state's indicator (Gelman et al. 2013). The chains are independent, so the variance of
        their means gives the standard error without an estimate of autocorrelation.
        """
        state_count = int(rows.cards.sum())
        size = BYTES_PER_CHAIN_STATE * CHAINS_PER_BLOCK * len(rows.blocks) * state_count
        require_memory(size, f"Monitoring {rows.row_count:,} chains")
        counts = np.zeros((2, len(rows.blocks), state_count, CHAINS_PER_BLOCK), np.uint32)
        for window_counts in counts:
            self._advance_chains(rows, length, window_counts)
        # Indexed by [state, window, chain].
        means = counts.transpose(2, 0, 1, 3).reshape(state_count, 2, -1)[:, :, : rows.row_count] / length
        within_variance = (means * (1 - means)).mean(axis=(1, 2)) * length / (length - 1)
        between_variance = means.var(axis=(1, 2), ddof=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            r_hat = np.where(
                between_variance > 0, np.sqrt((length - 1) / length + between_variance / within_variance), 1
            )
        stderr = means.mean(axis=1).std(axis=1, ddof=1) / np.sqrt(rows.row_count)
        return StateProbabilities(means.mean(axis=(1, 2)), stderr, r_hat)

    def _has_converged(self, estimates: StateProbabilities) -> bool:
        assert estimates.r_hat is not None
        return bool(estimates.r_hat.max() <= (self._method.max_r_hat or np.inf))

    def _check_convergence(self, estimates: StateProbabilities, sweeps: int) -> None:
        assert estimates.r_hat is not None
        if not self._has_converged(estimates):
            raise ConvergenceError(
                f"the Gibbs chains have not converged after {sweeps:,} sweeps: R-hat is {estimates.r_hat.max():.3g}, "
                f"above max_r_hat={self._method.max_r_hat}. Try method=Gibbs(blocks=4), more sweeps, or another method"
            )
