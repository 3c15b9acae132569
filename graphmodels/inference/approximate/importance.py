"""Estimates of log Z by plain or annealed importance sampling (Neal 2001), from a product of conditionals."""

from typing import NamedTuple

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.vector.gibbs import GibbsSampler
from graphmodels.inference.approximate.blocks import build_gibbs_blocks
from graphmodels.inference.approximate.gibbs import CHAINS_PER_BLOCK, MAX_AUTO_SWEEPS, MAX_RUN_NANOSECONDS
from graphmodels.inference.approximate.initial_states import (
    build_uniform_conditionals,
    find_possible_states,
    sample_ancestrally,
)
from graphmodels.inference.factors import Factors
from graphmodels.inference.methods import AIS
from graphmodels.inference.results import ConvergenceError, Estimate
from graphmodels.utils.checks import draw_seed

# With a smaller effective sample size, the variance of the weights, and so the standard error, is unreliable.
MIN_EFFECTIVE_SAMPLE_SIZE = 32
# A short pilot run chooses the zero penalty and the first schedule. Its β are cubic: dense where the path changes fast.
PILOT_BETAS = np.linspace(0, 1, 65) ** 3
FIRST_STEP_COUNT = 128
# During annealing, a zero is replaced by its table's smallest positive entry minus a penalty, in nats. Chains can then
# cross zeros at high temperature, and the last step corrects the weights. The first penalty is used with which the
# given fraction of the pilot's chains ends in a possible state.
ZERO_PENALTIES = (20.0, 80.0, 320.0, 1280.0)
MIN_POSSIBLE_FRACTION = 0.5
# A schedule is partly kept from the previous run, because the standard deviations that adapt it are noisy.
ADAPTED_SCHEDULE_WEIGHT = 0.9
PREVIOUS_SCHEDULE_WEIGHT = 0.1
MIN_DEVIATION = 1e-9  # keeps the schedule increasing where the proposal equals the target
# The variance falls as 1 / steps. The next run has the steps that this predicts, times a margin, within bounds.
STEP_MARGIN = 1.2
STEP_GROWTH_BOUNDS = (2, 8)
CONFIDENCE_DEVIATIONS = 3  # runs from different proposals are compared by their lower confidence bounds


class _WeightedEstimate(NamedTuple):
    log_partition: Estimate
    effective_sample_size: float


def compute_effective_sample_size(weights: Floats) -> float:
    """Return (Σw)² / Σw² (Kish 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _estimate_log_mean(log_weights: Floats) -> _WeightedEstimate:
    max_log_weight = log_weights.max()
    if max_log_weight == -np.inf:
        return _WeightedEstimate(Estimate(-np.inf, np.inf), 0.0)
    weights = np.exp(log_weights - max_log_weight)
    mean = weights.mean()
    stderr = weights.std(ddof=1) / mean / np.sqrt(len(weights))
    return _WeightedEstimate(Estimate(max_log_weight + np.log(mean), stderr), compute_effective_sample_size(weights))


def run_importance_sampling(factors: Factors, proposal: Factors, row_count: int, rng: np.random.Generator) -> Estimate:
    """Estimate log Z without annealing. That is cheap, but too low where `proposal` is far from the model."""
    rows = sample_ancestrally(proposal, row_count, rng)
    return _estimate_log_mean(factors.compute_log_product(rows) - proposal.compute_log_product(rows)).log_partition


def _soften_zeros(factors: Factors, penalty: float) -> Factors:
    if not factors.has_zeros:
        return factors
    is_zero = np.isneginf(factors.log_cells)
    offsets = factors.layout.offsets
    table_minima = np.minimum.reduceat(np.where(is_zero, np.inf, factors.log_cells), offsets[:-1])
    replacements = np.repeat(table_minima, np.diff(offsets)) - penalty
    return Factors(factors.layout, np.where(is_zero, replacements, factors.log_cells))


class _AnnealingPath:
    """The distributions q^(1 - β) p^β between a proposal q and a target p, with one Gibbs sweep at each β."""

    def __init__(self, target: Factors, proposal: Factors, zero_penalty: float, rng: np.random.Generator) -> None:
        self._target = target
        self._proposal = proposal
        self._rng = rng
        self._softened = _soften_zeros(target, zero_penalty)
        product = Factors.concatenate([self._softened, proposal])
        self._is_target_factor = np.arange(len(product.layout)) < len(target.layout)
        self._ratio = Factors(product.layout, np.concatenate([self._softened.log_cells, -proposal.log_cells]))
        self.sampler = GibbsSampler(product.layout, product.log_cells, build_gibbs_blocks(product, 1))

    def run_chains(self, betas: Floats, chain_count: int) -> tuple[Floats, Floats]:
        """Return the log weight of each chain, and the standard deviation of log p / q before each step."""
        rows = sample_ancestrally(self._proposal, chain_count, self._rng)
        log_weights = np.zeros(chain_count)
        deviations = np.empty(len(betas) - 1)
        for step, beta in enumerate(betas[1:]):
            log_ratios = self._ratio.compute_log_product(rows)
            log_weights += (beta - betas[step]) * log_ratios
            deviations[step] = log_ratios.std()
            exponents = np.where(self._is_target_factor, beta, 1 - beta)
            self.sampler.run_sweeps(rows, 1, "permutation", draw_seed(self._rng), exponents)
        log_weights += self._target.compute_log_product(rows)
        log_weights -= self._softened.compute_log_product(rows)
        return log_weights, deviations


def _adapt_schedule(betas: Floats, deviations: Floats, step_count: int) -> Floats:
    """Return inverse temperatures at which each step adds about the same variance to the log weights."""
    path_lengths = np.concatenate([[0], np.cumsum(np.diff(betas) * (deviations + MIN_DEVIATION))])
    path_lengths = ADAPTED_SCHEDULE_WEIGHT * path_lengths / path_lengths[-1] + PREVIOUS_SCHEDULE_WEIGHT * betas
    return np.interp(np.linspace(0, 1, step_count + 1), path_lengths / path_lengths[-1], betas)


def _run_pilots(target: Factors, proposal: Factors, rng: np.random.Generator) -> tuple[_AnnealingPath, Floats]:
    """Choose the zero penalty. Return its path, and the deviations of its pilot run."""
    pilots = []
    for penalty in ZERO_PENALTIES:
        path = _AnnealingPath(target, proposal, penalty, rng)
        log_weights, deviations = path.run_chains(PILOT_BETAS, CHAINS_PER_BLOCK)
        possible_fraction = np.isfinite(log_weights).mean()
        pilots.append((possible_fraction, path, deviations))
        if possible_fraction >= MIN_POSSIBLE_FRACTION:
            break
    _, path, deviations = max(pilots, key=lambda pilot: pilot[0])
    return path, deviations


def _anneal_from_proposal(
    target: Factors, proposal: Factors, method: AIS, rng: np.random.Generator
) -> _WeightedEstimate:
    """Make increasingly long runs. Each takes its schedule from the previous run, so its own weights are unbiased."""
    path, deviations = _run_pilots(target, proposal, rng)
    step_nanoseconds = 2 * path.sampler.sweep_nanoseconds * method.chains / CHAINS_PER_BLOCK  # a sweep and a scoring
    max_step_count = min(MAX_AUTO_SWEEPS, MAX_RUN_NANOSECONDS / step_nanoseconds)
    step_count = method.steps or FIRST_STEP_COUNT
    betas = PILOT_BETAS
    while True:
        betas = _adapt_schedule(betas, deviations, step_count)
        log_weights, deviations = path.run_chains(betas, method.chains)
        result = _estimate_log_mean(log_weights)
        stderr = result.log_partition.stderr
        is_precise = stderr <= method.tol and result.effective_sample_size >= MIN_EFFECTIVE_SAMPLE_SIZE
        if method.steps or is_precise or 2 * step_count > max_step_count:
            return result
        growth = np.clip(STEP_MARGIN * (stderr / method.tol) ** 2, *STEP_GROWTH_BOUNDS)
        step_count = int(min(max_step_count, step_count * growth))


def run_annealed_importance_sampling(
    factors: Factors, proposal: Factors | None, method: AIS, rng: np.random.Generator
) -> Estimate:
    """Estimate log Z by annealing from the uniform distribution, and also from `proposal` if it has no zeros.

    A close proposal gives a more precise estimate, but a Kikuchi approximation can have a heavy mode far from the data
    that those chains never reach. A missed mode can only lower an estimate, so the higher one is returned.
    """
    if factors.has_zeros:
        find_possible_states(factors, 1, rng)  # raises if there is none
    proposals = [build_uniform_conditionals(factors.cards)]
    if proposal is not None and not proposal.has_zeros:
        proposals.append(proposal)
    runs = [_anneal_from_proposal(factors, start, method, rng) for start in proposals]
    best = max(runs, key=lambda run: run.log_partition - CONFIDENCE_DEVIATIONS * run.log_partition.stderr)
    if best.effective_sample_size < MIN_EFFECTIVE_SAMPLE_SIZE:
        raise ConvergenceError(
            f"annealed importance sampling has {best.effective_sample_size:.1f} effective chains of {method.chains:,}, "
            "too few for an estimate of log Z. Try method=AIS(steps=...) with more steps, or another method"
        )
    return best.log_partition
