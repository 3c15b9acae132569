"""Autoregressive networks: each variable is logistic in the preceding ones, directly and through a shared hidden layer.

Without the hidden layer this is a fully visible sigmoid belief network (Neal 1992), and without the direct weights
NADE (Larochelle and Murray 2011). `cython_ext.vector.autoregressive` has the formula.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Indices, Words
from cython_ext.vector.autoregressive import AutoregressiveKernel
from cython_ext.vector.packed_rows import PackedRows, compute_plane_offsets, count_code_bits

type NetworkArrays = dict[str, NDArray[Any]]  # the keys are part of the model file format

DENSE_WEIGHT_NAMES = ("bias", "start", "inward", "outward")


def _transpose_to_rows(unit_planes: Words, row_count: int) -> Words:
    """Convert one bit plane for each unit to the bits of each row, with a spare bit that the kernel may read."""
    padded = np.pad(unit_planes, ((0, 0), (0, 1)))
    return PackedRows(np.full(padded.shape[1], 2, np.int32), row_count, padded).to_words()


class AutoregressiveNetwork:
    """A network of binary units. Unit u is on if variable `unit_variables[u]` is in state `unit_states[u]`.

    A variable has a unit for each state but its most frequent one. `kernel` holds the weights, which start at 0.
    """

    def __init__(
        self, cards: Indices, unit_variables: Indices, unit_states: Indices, hidden_count: int, has_direct: bool
    ) -> None:
        self.cards = cards
        self.unit_variables = unit_variables
        self.unit_states = unit_states
        self.kernel = AutoregressiveKernel(cards, unit_variables, unit_states, hidden_count, has_direct)

    def create_zeroed_copy(self) -> AutoregressiveNetwork:
        has_direct = self.kernel.source_count > 0
        return AutoregressiveNetwork(
            self.cards, self.unit_variables, self.unit_states, self.kernel.hidden_count, has_direct
        )

    def to_arrays(self) -> NetworkArrays:
        """Return the network in a form that does not depend on the SIMD level. The direct weights are sparse."""
        direct = self.kernel.get_weights("direct")
        links = np.array(np.nonzero(direct), np.int32)
        return {
            "cards": self.cards,
            "variable": self.unit_variables,
            "state": self.unit_states,
            "links": links,
            **{name: self.kernel.get_weights(name) for name in DENSE_WEIGHT_NAMES},
            "direct": direct[tuple(links)],
        }

    @classmethod
    def from_arrays(cls, arrays: NetworkArrays) -> AutoregressiveNetwork:
        """Validate the result of `to_arrays`, and rebuild the network."""
        sources, targets = arrays["links"]
        unit_count = len(arrays["variable"])
        if not ((sources >= 0) & (sources < targets) & (targets < unit_count)).all():
            raise ValueError("a direct weight must lead to a later unit")
        network = cls(arrays["cards"], arrays["variable"], arrays["state"], len(arrays["start"]), len(sources) > 0)
        for name in DENSE_WEIGHT_NAMES:
            network.kernel.set_weights(name, arrays[name])
        if len(sources):
            direct = np.zeros((unit_count, unit_count), np.float32)
            direct[sources, targets] = arrays["direct"]
            network.kernel.set_weights("direct", direct)
        if not np.isfinite(network.kernel.values).all():
            raise ValueError("a weight is not finite")
        return network

    def __reduce__(self) -> tuple[Any, tuple[NetworkArrays]]:
        return self.from_arrays, (self.to_arrays(),)

    def compute_log_prob(self, rows: PackedRows) -> Floats:
        """Score complete rows."""
        return self.kernel.compute_log_prob(rows)[0]  # type: ignore[no-any-return]

    def compute_log_prob_and_proposal(self, completions: PackedRows, observed_mask: PackedRows) -> Floats:
        """Return two rows: log p of the completions, and the log probability that `propose_completions` draws them."""
        is_missing = _transpose_to_rows(~observed_mask.blocks[:, self.unit_variables], completions.row_count)
        return self.kernel.compute_log_prob(completions, is_missing)

    def sample_rows(self, seeds: Words) -> PackedRows:
        """Draw one row for each seed."""
        return self.kernel.sample_rows(seeds)

    def propose_completions(self, rows: PackedRows, seeds: Words) -> PackedRows:
        """Draw each missing value given only the preceding variables, as in likelihood weighting."""
        assert rows.observed_mask is not None
        is_observed = rows.observed_mask.blocks[:, self.unit_variables]
        # A unit is on in the rows where every bit of its variable's code equals that of its state.
        is_on = is_observed.copy()
        bit_counts = count_code_bits(self.cards)
        plane_offsets = compute_plane_offsets(self.cards)
        for bit in range(bit_counts.max()):
            has_bit = bit_counts[self.unit_variables] > bit
            planes = rows.blocks[:, plane_offsets[self.unit_variables[has_bit]] + bit]
            is_on[:, has_bit] &= np.where(self.unit_states[has_bit] >> bit & 1, planes, ~planes)
        return self.kernel.sample_rows(
            seeds, _transpose_to_rows(~is_observed, rows.row_count), _transpose_to_rows(is_on, rows.row_count)
        )
