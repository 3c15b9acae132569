"""Training of one autoregressive network by stochastic gradient descent, with weight averaging and early stopping.

Times are estimated from operation counts and not measured, so that a seed gives the same model on any machine.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from cython_ext.containers.arrays import Floats, Indices, Integers, Words
from cython_ext.containers.scopes import Layout
from cython_ext.vector.autoregressive_training import ProximalAdaGrad
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.distributions.autoregressive import AutoregressiveNetwork
from graphmodels.distributions.mixture import Mixture, normalize_log_columns
from graphmodels.estimators.holdout import WeightedRows
from graphmodels.inference.missing.segments import draw_from_segments
from graphmodels.utils.checks import draw_seed, draw_seeds
from graphmodels.utils.resampling import draw_weighted_indices

BATCH_SIZE = 64  # the kernel's: one block of packed rows
# AdaGrad normalises the steps, so fixed learning rates serve all tables. The non-convex hidden layer gets the lower.
DIRECT_LEARNING_RATE = 0.3
HIDDEN_LEARNING_RATE = 0.1
# The decay of the sums of squares keeps the steps of a long run from vanishing, and epsilon damps the first ones.
ADAGRAD_SETTINGS = {"epsilon": 1.0, "decay": 0.999}
# Hidden units start active, with small random input weights that break their symmetry.
INITIAL_HIDDEN_BIAS = 0.5
INITIAL_WEIGHT_DEVIATION = 0.15
# The result is a moving average of the weights, which removes gradient noise. It forgets the first epochs faster.
AVERAGING_DECAY = 0.75
AVERAGING_WARMUP_EPOCHS = 3
# An epoch is one pass over the data, within bounds that keep validation both cheap and frequent.
MIN_EPOCH_ROWS = 2048
MAX_EPOCH_ROWS = 32_768
MAX_EPOCHS_PER_RESAMPLE = 64  # bounds the memory of the drawn row indices
# Training stops after this many epochs without a relative gain, plus a fraction of the earlier epochs.
STALL_LIMIT = 6
STALL_LIMIT_DIVISOR = 8
MIN_RELATIVE_GAIN = 2e-5
MAX_DIRECT_UNITS = 4096  # the direct weights are quadratic in the units, so a larger network has none
MIN_DIRECT_WEIGHT = 1e-3  # a smaller one is dropped, which keeps model files small
# Monte Carlo EM for missing values. Selecting among the completions scores them all, so it is not done in every epoch.
COMPLETION_COUNT = 8
EPOCHS_PER_COMPLETION = 4
STATE_PSEUDOCOUNT = 0.5  # keeps the initial bias of an unseen state finite


@dataclass(frozen=True)
class Hyperparameters:
    """`lasso` and `ridge` penalise the direct weights, and `hidden_ridge` those of the hidden layer.

    The penalties are added to the sum of all rows' losses, so their effect decreases as the data grow.
    """

    lasso: float
    ridge: float
    hidden_ridge: float
    dropout: float
    hidden_count: int


@dataclass(frozen=True, eq=False)
class CompletedRows:
    """`data`, with several `completions` of each row if values are missing, and otherwise the row itself.

    `log_proposals` has the probability with which each was drawn, by [row, draw]. Reweighting the draws for the current
    network makes training a Monte Carlo EM.
    """

    data: WeightedRows
    completions: PackedRows
    log_proposals: Floats

    @classmethod
    def from_proposal(cls, data: WeightedRows, proposal: Mixture, rng: np.random.Generator) -> CompletedRows:
        rows = data.rows
        if rows.observed_mask is None:
            return cls(data, rows, np.zeros((rows.row_count, 1)))
        row_indices = np.repeat(np.arange(rows.row_count), COMPLETION_COUNT)
        words = proposal.draw_completions(rows, row_indices, draw_seeds(rng, len(row_indices)))
        completions = PackedRows.from_words(words, rows.cards)
        log_proposals = proposal.compute_log_prob(completions) - proposal.compute_log_prob(rows)[row_indices]
        return cls(data, completions, log_proposals.reshape(-1, COMPLETION_COUNT))

    def _compute_log_weights(self, network: AutoregressiveNetwork) -> Floats:
        return network.compute_log_prob(self.completions).reshape(self.log_proposals.shape) - self.log_proposals

    def estimate_log_prob(self, network: AutoregressiveNetwork) -> Floats:
        """Score each row. With missing values, this is an importance sampling estimate, which is biased downwards."""
        log_sums = normalize_log_columns(self._compute_log_weights(network).T)
        return log_sums - np.log(self.log_proposals.shape[1])  # type: ignore[no-any-return]

    def select_completions(self, network: AutoregressiveNetwork | None, rng: np.random.Generator) -> Words:
        """Resample one completion of each row by its importance weight. Without a network, take the first."""
        row_count, draw_count = self.log_proposals.shape
        if network is None or draw_count == 1:
            return self.completions.words[::draw_count]
        log_weights = self._compute_log_weights(network).ravel()
        indices = draw_from_segments(log_weights, np.full(row_count, draw_count), draw_seeds(rng, row_count))
        return self.completions.words[indices]


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """The network of the best epoch, its scores of the validation rows if there are any, and the cost of the run."""

    hyperparameters: Hyperparameters
    network: AutoregressiveNetwork
    validation_scores: Floats | None
    best_epoch: int
    nanoseconds: float


@dataclass(frozen=True, eq=False)
class _Units:
    """The binary units of all variables: one for each state but the most frequent, from the rarest state up.

    `counts` is the frequency of a unit's state. `log_odds` is that of the state against the variable's later states.
    """

    variables: Indices
    states: Indices
    counts: Floats
    log_odds: Floats

    @classmethod
    def from_data(cls, data: WeightedRows) -> _Units:
        cards = data.rows.cards
        counts = TableCounter(data.rows, data.weights).count_tables(Layout.from_singletons(cards)) + STATE_PSEUDOCOUNT
        variables = np.repeat(np.arange(len(cards)), cards)
        stops = np.cumsum(cards)[variables]
        order = np.lexsort((counts, variables))
        counts = counts[order]
        states = order - (stops - cards[variables])
        later_counts = np.cumsum(counts[::-1])[::-1] - counts
        later_counts -= later_counts[stops - 1]
        is_unit = np.arange(len(states)) < stops - 1
        log_odds = np.log(counts[is_unit] / np.maximum(later_counts[is_unit], counts[is_unit]))
        return cls(variables[is_unit].astype(np.int32), states[is_unit].astype(np.int32), counts[is_unit], log_odds)


class NetworkTrainer:
    """Trains networks on `training`, with early stopping if there are `validation` rows. It is thread-safe."""

    def __init__(self, training: CompletedRows, validation: CompletedRows | None) -> None:
        self._training = training
        self.validation = validation
        self._cards = training.completions.cards
        self._units = _Units.from_data(training.data)
        self.unit_count = len(self._units.states)
        self._has_direct = self.unit_count <= MAX_DIRECT_UNITS
        self._epoch_rows = int(np.clip(training.data.total_weight, MIN_EPOCH_ROWS, MAX_EPOCH_ROWS))

    def estimate_epoch_nanoseconds(self, hyperparameters: Hyperparameters) -> float:
        """Return the cost of one epoch, including validation. The coefficients are nanoseconds of the kernel."""
        # A hidden weight costs less if the units are sparse, because the kernel skips those that are off.
        density = min(1.0, 5 * self._units.counts.mean() / self._training.data.total_weight)
        hidden_nanoseconds = (0.3 + 0.5 * density) * hyperparameters.hidden_count
        padded_unit_count = self.unit_count + 4
        direct_nanoseconds = 0.015 * padded_unit_count if self._has_direct else 0
        row_nanoseconds = 100 + padded_unit_count * (10 + hidden_nanoseconds + direct_nanoseconds)
        scored_row_count = self.validation.completions.row_count if self.validation else 0
        if self._training.data.rows.observed_mask is not None:
            scored_row_count += self._training.completions.row_count // EPOCHS_PER_COMPLETION
        return 3e5 + row_nanoseconds * (self._epoch_rows + scored_row_count / 3)  # scoring has no backward pass

    def _generate_epochs(self, rng: np.random.Generator) -> Iterator[Integers]:
        """Yield the row indices of each epoch, drawn in proportion to the row weights."""
        data = self._training.data
        epoch_count = int(np.clip(data.total_weight // self._epoch_rows, 1, MAX_EPOCHS_PER_RESAMPLE))
        while True:
            yield from draw_weighted_indices(data.weights, epoch_count * self._epoch_rows, rng).reshape(epoch_count, -1)

    def _initialize_network(self, hidden_count: int, rng: np.random.Generator) -> AutoregressiveNetwork:
        """Return a network that equals the product of the marginals, over a random order of the variables."""
        units = self._units
        order = np.argsort(rng.permutation(len(self._cards))[units.variables], kind="stable")
        network = AutoregressiveNetwork(
            self._cards, units.variables[order], units.states[order], hidden_count, self._has_direct
        )
        network.kernel.set_weights("bias", units.log_odds[order])
        network.kernel.set_weights("start", INITIAL_HIDDEN_BIAS)
        network.kernel.set_weights("inward", rng.normal(0, INITIAL_WEIGHT_DEVIATION, (len(order), hidden_count)))
        return network

    def _run_epochs(
        self, hyperparameters: Hyperparameters, network: AutoregressiveNetwork, rng: np.random.Generator
    ) -> Iterator[AutoregressiveNetwork]:
        """Train `network` indefinitely, and yield its moving average, updated in place, after each epoch."""
        batch_fraction = BATCH_SIZE / max(1.0, self._training.data.total_weight)
        direct_settings = ADAGRAD_SETTINGS | {
            "learning_rate": DIRECT_LEARNING_RATE,
            "lasso": hyperparameters.lasso * batch_fraction,
            "ridge": hyperparameters.ridge * batch_fraction,
        }
        hidden_settings = ADAGRAD_SETTINGS | {
            "learning_rate": HIDDEN_LEARNING_RATE,
            "lasso": 0.0,
            "ridge": hyperparameters.hidden_ridge * batch_fraction,
        }
        optimizer = ProximalAdaGrad(network.kernel)
        average = network.create_zeroed_copy()
        for epoch, row_indices in enumerate(self._generate_epochs(rng)):
            if epoch % EPOCHS_PER_COMPLETION == 0:
                words = self._training.select_completions(average if epoch else None, rng)
            rows = PackedRows.from_words(words[row_indices], self._cards)
            optimizer.run_epoch(rows, direct_settings, hidden_settings, hyperparameters.dropout, draw_seed(rng))
            decay = min(AVERAGING_DECAY, epoch / (epoch + AVERAGING_WARMUP_EPOCHS))
            optimizer.update_average(average.kernel, decay, 1 - hyperparameters.dropout, MIN_DIRECT_WEIGHT)
            yield average

    def train_network(self, hyperparameters: Hyperparameters, max_epochs: int, seed: int) -> TrainingResult:
        """Train for `max_epochs`, or until the validation score stalls."""
        rng = np.random.default_rng(seed)
        network = self._initialize_network(hyperparameters.hidden_count, rng)
        best_network = network.create_zeroed_copy()
        best_scores = None
        best_mean = -np.inf
        best_epoch = 0
        last_gain_epoch = 0
        for epoch, average in enumerate(islice(self._run_epochs(hyperparameters, network, rng), max_epochs)):
            scores = None
            mean = float(epoch)  # without validation, each epoch counts as a gain
            if self.validation:
                scores = self.validation.estimate_log_prob(average)
                mean = self.validation.data.average_scores(scores)
            if mean - best_mean > MIN_RELATIVE_GAIN * abs(mean):
                last_gain_epoch = epoch
            if mean > best_mean:
                best_network.kernel.values[:] = average.kernel.values
                best_scores = scores
                best_mean = mean
                best_epoch = epoch
            if epoch - last_gain_epoch >= STALL_LIMIT + last_gain_epoch // STALL_LIMIT_DIVISOR:
                break
        nanoseconds = (epoch + 1) * self.estimate_epoch_nanoseconds(hyperparameters)
        return TrainingResult(hyperparameters, best_network, best_scores, best_epoch, nanoseconds)
