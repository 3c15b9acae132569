"""Scoring and sampling of an autoregressive network: NADE (Larochelle and Murray 2011) with direct connections.

A variable has a binary unit for each of its states but one, the default state. Its units are decided in order until
one is active, and it is in the default state if none is. The logit of unit i is

    bias[i] + Σ direct[j, i] + outward[i] · max(0, start + Σ inward[j]),

where j runs over the earlier active units. Only active units need work, so the default should be the most frequent
state. autoregressive.pxd has the memory layout and the forward pass.

A unit mask has a row of unit_count // 64 + 1 words for each row of data, with a bit for each unit.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy

from cython_ext.containers.bits cimport count_trailing_zeros, match_code
from cython_ext.containers.scopes cimport get_plane_count
from cython_ext.containers.splitmix cimport GOLDEN_GAMMA, mix_bits
from cython_ext.vector.elementary cimport exp_f32, exp_f64, log_f64
from cython_ext.vector.simd cimport (
    LANES64, add_where_f64, compare_less_f32, f64v, load_f64, max_f64, splat_f64, sum_f64,
)

import numpy as np

from cython_ext.containers.arrays import allocate_aligned_floats
from cython_ext.runtime.resources import require_memory
from cython_ext.runtime.threads import parallel_for
from cython_ext.vector.packed_rows import PackedRows

HIDDEN_UNIT_MULTIPLE = 16  # the lanes of the widest vector

cdef enum:
    TILES_PER_LOGARITHM = 256  # a lane's product gains two factors of at most 2 per tile, so it stays below 2^512

cdef const double MIN_EXPONENT = -100  # 1 + exp(x) is 1 well before this, and clipping avoids slow subnormal numbers
cdef const float VARIATE_RANGE = 2147483648.0  # the sampler's uniform variates have 31 bits

# Estimated times for one unit and one block, which decide how many threads are used.
cdef const double NANOSECONDS_PER_UNIT = 500
cdef const double NANOSECONDS_PER_HIDDEN_WEIGHT = 10
cdef const double NANOSECONDS_PER_DIRECT_WEIGHT = 0.1
cdef const double SAMPLING_TIME_FACTOR = 3  # a tile is recomputed after each active unit


@cython.final
cdef class AutoregressiveKernel:
    """Unit u stands for state unit_states[u] of variable unit_variables[u]. A variable's units are adjacent.

    All weights are initially 0. Without `has_direct` there are no direct connections.
    """

    def __init__(self, cards, unit_variables, unit_states, Py_ssize_t hidden_count, bint has_direct):
        self.singletons = Layout.from_singletons(cards)
        if not are_units_valid(cards, unit_variables, unit_states):
            raise ValueError("each variable needs adjacent units for all of its states but one")
        if hidden_count < 0 or hidden_count % HIDDEN_UNIT_MULTIPLE:
            raise ValueError(f"hidden_count must be a multiple of {HIDDEN_UNIT_MULTIPLE}, not {hidden_count}")
        self.unit_variables = np.array(unit_variables, np.int32)
        self.unit_states = np.array(unit_states, np.int32)
        self.unit_count = len(unit_variables)
        self.hidden_count = hidden_count
        self.tile_count = max(1, (self.unit_count + LANES32 - 1) // LANES32)
        padded_count = self.tile_count * LANES32
        self.source_count = padded_count if has_direct else 0
        ends = np.append(np.flatnonzero(np.diff(unit_variables)) + 1, self.unit_count)
        self.variable_ends = np.repeat(ends, np.diff(ends, prepend=0)).astype(np.int32)
        # The default state is the sum of all states less the sum of those that have a unit.
        state_sums = cards.astype(np.int64) * (cards - 1) // 2
        self.default_states = (state_sums - np.bincount(unit_variables, unit_states, len(cards))).astype(np.int32)
        weight_count = hidden_count + padded_count * (1 + 2 * hidden_count + self.source_count)
        require_memory(sizeof(float) * weight_count, f"An autoregressive network of {self.unit_count:,} units")
        self.values = allocate_aligned_floats(weight_count)
        self.weights = self.split_weights(self.values)

    cdef Weights split_weights(self, float[::1] values) noexcept:
        """Return pointers to the parts of an array that is laid out like `self.values`."""
        cdef Weights weights
        cdef Py_ssize_t padded_count = self.tile_count * LANES32
        weights.bias = &values[0]
        weights.start = weights.bias + padded_count
        weights.inward = weights.start + self.hidden_count
        weights.outward = weights.inward + padded_count * self.hidden_count
        weights.direct = weights.outward + padded_count * self.hidden_count
        return weights

    def _get_weight_view(self, name):
        """Return a view of one part of `values`, its shape with the tiles merged, and the index that drops padding."""
        padded_count = self.tile_count * LANES32
        matrix_shape = (padded_count, self.hidden_count)
        sizes = [padded_count, self.hidden_count, padded_count * self.hidden_count, padded_count * self.hidden_count]
        bias, start, inward, outward, direct = np.split(self.values, np.cumsum(sizes))
        tiled_shape = (self.tile_count, self.hidden_count // LANES32, LANES32, LANES32)
        direct = direct.reshape(self.tile_count, self.source_count, LANES32).swapaxes(0, 1)
        units = slice(self.unit_count)
        return {
            "bias": (bias, (padded_count,), units),
            "start": (start, (self.hidden_count,), slice(None)),
            "inward": (inward.reshape(tiled_shape).swapaxes(1, 2), matrix_shape, units),
            "outward": (outward.reshape(tiled_shape).swapaxes(1, 2), matrix_shape, units),
            "direct": (direct, (self.source_count, padded_count), (units, units)),
        }[name]

    def get_weights(self, name):
        """Return a copy of "bias", "start", "inward" or "outward" ([unit, hidden]), or "direct" ([source, target])."""
        view, padded_shape, unpadded_index = self._get_weight_view(name)
        return view.reshape(padded_shape)[unpadded_index].copy()

    def set_weights(self, name, weights):
        """Set the weights that `get_weights(name)` returns."""
        view, padded_shape, unpadded_index = self._get_weight_view(name)
        padded_weights = np.zeros(padded_shape, np.float32)
        padded_weights[unpadded_index] = weights
        view[:] = padded_weights.reshape(view.shape)

    cdef tuple allocate_row_buffers(self):
        """Return the arrays `active_units` and `preactivations` for `initialize_rows`."""
        active_units = np.empty(64 * (self.singletons.variable_count + 1), np.int32)
        return active_units, allocate_aligned_floats(64 * self.hidden_count + 1)

    cdef void initialize_rows(
        self, const uint64_t* block, RowState* rows, int32_t* active_units, float* preactivations
    ) noexcept nogil:
        """Prepare the 64 `rows` for the first tile, with the active units of `block`, or with none if it is NULL."""
        cdef Py_ssize_t row, unit, variable, capacity = self.singletons.variable_count + 1
        cdef int32_t active_counts[64]
        cdef uint64_t row_mask
        for row in range(64):
            rows[row] = RowState(active_units + row * capacity, preactivations + row * self.hidden_count, 0, 0, 0)
            memcpy(rows[row].preactivations, self.weights.start, self.hidden_count * sizeof(float))
            active_counts[row] = 0
        if block:
            for unit in range(self.unit_count):
                variable = self.unit_variables[unit]
                row_mask = match_code(
                    block + self.singletons.first_plane[variable], get_plane_count(self.singletons, variable),
                    self.unit_states[unit],
                )
                while row_mask:
                    row = count_trailing_zeros(row_mask)
                    rows[row].active_units[active_counts[row]] = unit
                    active_counts[row] += 1
                    row_mask &= row_mask - 1
        for row in range(64):
            rows[row].active_units[active_counts[row]] = self.tile_count * LANES32

    def estimate_nanoseconds(self, block_count):
        """Return the estimated time to score `block_count` blocks of 64 rows."""
        hidden_nanoseconds = NANOSECONDS_PER_HIDDEN_WEIGHT * self.hidden_count
        direct_nanoseconds = NANOSECONDS_PER_DIRECT_WEIGHT * self.source_count
        return block_count * self.unit_count * (NANOSECONDS_PER_UNIT + hidden_nanoseconds + direct_nanoseconds)

    def compute_log_prob(self, rows, const uint64_t[:, ::1] free=None):
        """Return a matrix whose first row is log p of each of the packed `rows`.

        With the unit mask `free`, a second row has the sum of the log probabilities of those units alone.
        """
        self.singletons.check_cards(rows.cards)
        check_unit_mask(self, free, rows.row_count)
        cdef const uint64_t[:, ::1] blocks = rows.blocks
        cdef double[:, ::1] log_probabilities = np.empty((1 if free is None else 2, 64 * len(blocks)))

        def score_blocks(Py_ssize_t start, Py_ssize_t stop):
            cdef int32_t[::1] active_units
            cdef float[::1] preactivations
            cdef RowState row_states[64]
            cdef Py_ssize_t block
            active_units, preactivations = self.allocate_row_buffers()
            with nogil:
                for block in range(start, stop):
                    self.initialize_rows(&blocks[block, 0], row_states, &active_units[0], &preactivations[0])
                    score_block(self, row_states, free, 64 * block, log_probabilities)

        parallel_for(score_blocks, len(blocks), self.estimate_nanoseconds(len(blocks)))
        return log_probabilities.base[:, :rows.row_count]

    def sample_rows(
        self, const uint64_t[::1] seeds, const uint64_t[:, ::1] free=None, const uint64_t[:, ::1] fixed=None
    ):
        """Return a packed row for each seed. With unit masks, only `free` units are drawn; `fixed` ones are active."""
        check_unit_mask(self, free, len(seeds))
        check_unit_mask(self, fixed, len(seeds))
        rows = PackedRows.zeros(self.singletons.cards, len(seeds))
        cdef uint64_t[:, ::1] blocks = rows.blocks

        def sample_blocks(Py_ssize_t start, Py_ssize_t stop):
            cdef int32_t[::1] active_units
            cdef float[::1] preactivations
            cdef RowState row_states[64]
            cdef Py_ssize_t block
            active_units, preactivations = self.allocate_row_buffers()
            with nogil:
                for block in range(start, stop):
                    self.initialize_rows(NULL, row_states, &active_units[0], &preactivations[0])
                    sample_block(self, row_states, seeds, free, fixed, 64 * block)
                    write_block(self, row_states, &blocks[block, 0])

        parallel_for(sample_blocks, len(blocks), SAMPLING_TIME_FACTOR * self.estimate_nanoseconds(len(blocks)))
        return rows


cdef bint are_units_valid(cards, variables, states) except -1:
    if len(variables) != len(states) or (variables < 0).any() or (variables >= len(cards)).any():
        return False
    if (np.bincount(variables, minlength=len(cards)) != cards - 1).any():
        return False
    if (states < 0).any() or (states >= cards[variables]).any():
        return False
    if len(np.unique(variables.astype(np.int64) << 32 | states)) != len(states):
        return False
    run_count = np.count_nonzero(np.diff(variables, prepend=-1))
    return run_count == np.count_nonzero(cards > 1)


cdef check_unit_mask(AutoregressiveKernel network, const uint64_t[:, ::1] unit_mask, Py_ssize_t row_count):
    cdef Py_ssize_t word_count = network.unit_count // 64 + 1
    if unit_mask is not None and (unit_mask.shape[0] != row_count or unit_mask.shape[1] != word_count):
        raise ValueError(f"a unit mask must have shape ({row_count}, {word_count})")


cdef inline uint64_t get_tile_mask(
    const uint64_t[:, ::1] unit_mask, Py_ssize_t row, Py_ssize_t first_unit, uint64_t default
) noexcept nogil:
    """Return one tile of a unit mask as a lane mask, or `default` if there is no mask or `row` is padding."""
    if unit_mask is None or row >= unit_mask.shape[0]:
        return default
    return unit_mask[row, first_unit >> 6] >> (first_unit & 63)


cdef void score_block(
    AutoregressiveKernel network, RowState* rows, const uint64_t[:, ::1] free, Py_ssize_t first_row,
    double[:, ::1] log_probabilities,
) noexcept nogil:
    """Compute -log p = Σ softplus(z), where z is a unit's logit, negated if the unit is active.

    softplus(z) = max(z, 0) + log(1 + exp(-|z|)). The second terms are accumulated as a product, to save logarithms.
    This is in double precision, so that the probabilities sum to 1 whatever the rounding of the logits.
    """
    cdef f64v sums[2][64]  # [output, row]
    cdef f64v products[2][64]
    cdef float single_z[LANES32]
    cdef double double_z[LANES32]
    cdef f32v logits
    cdef f64v z, positive_part, exponential
    cdef Py_ssize_t tile, row, lane, half, output, output_count = log_probabilities.shape[0]
    cdef uint64_t active_lanes, undecided_lanes, free_lanes
    for output in range(output_count):
        for row in range(64):
            sums[output][row] = splat_f64(0)
            products[output][row] = splat_f64(1)
    for tile in range(network.tile_count):
        for row in range(64):
            active_lanes = enter_tile(network, rows + row, tile * LANES32, &undecided_lanes)
            logits = compute_tile_logits(network, rows + row, tile * LANES32, active_lanes)
            leave_tile(network, rows + row)
            logits = add_where_f32(logits, active_lanes, splat_f32(-2) * logits)
            store_f32(single_z, add_where_f32(logits, ~undecided_lanes, splat_f32(-INFINITY)))
            for lane in range(LANES32):
                double_z[lane] = single_z[lane]
            for half in range(2):
                z = load_f64(double_z + half * LANES64)
                positive_part = max_f64(z, splat_f64(0))
                exponential = exp_f64(max_f64(-max_f64(z, -z), splat_f64(MIN_EXPONENT)))
                sums[0][row] += positive_part
                products[0][row] *= 1.0 + exponential
                if output_count == 2:
                    free_lanes = get_tile_mask(free, first_row + row, tile * LANES32, 0) >> (half * LANES64)
                    sums[1][row] = add_where_f64(sums[1][row], free_lanes, positive_part)
                    products[1][row] *= add_where_f64(splat_f64(1), free_lanes, exponential)
        if (tile + 1) % TILES_PER_LOGARITHM == 0 or tile + 1 == network.tile_count:
            for output in range(output_count):
                for row in range(64):
                    sums[output][row] += log_f64(products[output][row])
                    products[output][row] = splat_f64(1)
    for output in range(output_count):
        for row in range(64):
            log_probabilities[output, first_row + row] = -sum_f64(sums[output][row])


cdef inline void sample_tile(
    AutoregressiveKernel network, RowState* row, Py_ssize_t first_unit, uint64_t seed, uint64_t free_lanes,
    uint64_t fixed_lanes,
) noexcept nogil:
    """Draw all units of a tile at once, keep the first active one, and repeat for the units after it."""
    cdef float variates[LANES32]
    cdef uint64_t active_lanes, undecided_lanes, new_lanes, remaining_lanes = ~0ULL
    cdef uint64_t counter = seed + first_unit * GOLDEN_GAMMA  # a unit's variate is the same at any vector width
    cdef f32v inverse_probabilities
    cdef Py_ssize_t lane
    for lane in range(LANES32):
        variates[lane] = <float><int32_t>(mix_bits(counter + lane * GOLDEN_GAMMA) >> 33) + <float>0.5
    while True:
        active_lanes = enter_tile(network, row, first_unit, &undecided_lanes)
        undecided_lanes &= remaining_lanes
        new_lanes = fixed_lanes & undecided_lanes
        # The logits are needed only if a free unit precedes the first fixed one.
        if free_lanes & undecided_lanes & ((new_lanes & -new_lanes) - 1):
            inverse_probabilities = splat_f32(1) + exp_f32(-compute_tile_logits(network, row, first_unit, active_lanes))
            new_lanes |= free_lanes & undecided_lanes & compare_less_f32(
                load_f32(variates) * inverse_probabilities, splat_f32(VARIATE_RANGE)
            )
        if not new_lanes:
            break
        lane = count_trailing_zeros(new_lanes)
        remaining_lanes = mask_lanes_after(lane)
        row.active_units[row.tile_stop + 1] = row.active_units[row.tile_stop]  # the sentinel
        row.active_units[row.tile_stop] = first_unit + lane
    leave_tile(network, row)


cdef void sample_block(
    AutoregressiveKernel network, RowState* rows, const uint64_t[::1] seeds, const uint64_t[:, ::1] free,
    const uint64_t[:, ::1] fixed, Py_ssize_t first_row,
) noexcept nogil:
    cdef Py_ssize_t tile, first_unit, row
    for tile in range(network.tile_count):
        first_unit = tile * LANES32
        for row in range(first_row, min(first_row + 64, seeds.shape[0])):
            sample_tile(
                network, rows + (row - first_row), first_unit, seeds[row], get_tile_mask(free, row, first_unit, ~0ULL),
                get_tile_mask(fixed, row, first_unit, 0),
            )


cdef void write_block(AutoregressiveKernel network, const RowState* rows, uint64_t* block) noexcept nogil:
    """Convert completed rows to bit planes: fill in the default states, then flip the bits of each active unit."""
    cdef Py_ssize_t variable, row, unit, plane, first_plane, i
    cdef uint64_t changed_bits
    for variable in range(network.singletons.variable_count):
        first_plane = network.singletons.first_plane[variable]
        for plane in range(first_plane, network.singletons.first_plane[variable + 1]):
            block[plane] = -(<uint64_t>network.default_states[variable] >> (plane - first_plane) & 1)
    for row in range(64):
        for i in range(rows[row].tile_start):
            unit = rows[row].active_units[i]
            variable = network.unit_variables[unit]
            first_plane = network.singletons.first_plane[variable]
            changed_bits = network.unit_states[unit] ^ network.default_states[variable]
            for plane in range(first_plane, network.singletons.first_plane[variable + 1]):
                block[plane] ^= (changed_bits >> (plane - first_plane) & 1) << row
