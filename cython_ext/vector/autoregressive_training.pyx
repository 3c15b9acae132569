"""Proximal AdaGrad (Duchi, Hazan and Singer 2011) for an `AutoregressiveKernel`, with minibatches of 64 rows.

The forward and backward passes are fused, one tile of units at a time (see autoregressive.pxd). A tile's bias, direct
and outward weights affect only its own logits, so they are updated at once, while they are in the cache.

A unit's inward weights affect the logits of all later units. Their gradient is therefore the row's total gradient with
respect to the preactivations, less the running total at that unit. They are updated at the end of the minibatch.
"""

cimport cython
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from cython_ext.containers.splitmix cimport derive_rng_state, draw_word
from cython_ext.runtime.interrupts cimport check_interrupt
from cython_ext.vector.autoregressive cimport (
    AutoregressiveKernel, RowState, Weights, compute_tile_logits, enter_tile, get_unit_offset, mask_lanes_after,
)
from cython_ext.vector.elementary cimport exp_f32
from cython_ext.vector.simd cimport (
    LANES32, add_where_f32, bitcast_f32_to_u32, bitcast_u32_to_f32, f32v, load_f32, max_f32, min_f32,
    select_positive_f32, splat_f32, splat_u32, store_f32,
)

from cython_ext.containers.arrays import allocate_aligned_floats

# Smaller weights are flushed to 0, and logits are clipped, because arithmetic on subnormal numbers is slow.
cdef const float MIN_MAGNITUDE = 1e-12
cdef const float MAX_LOGIT = 25
cdef const float DROPOUT_OFFSET = 1e30  # subtracted from a dropped unit's preactivation, so that its ReLU stays 0


cdef struct UpdateRule:
    float learning_rate
    float lasso, ridge  # the L1 and L2 penalties of one step
    float epsilon  # added to the sum of squared gradients
    float decay  # multiplies that sum at each step


cdef inline void add_in_place(float* target, f32v change) noexcept nogil:
    store_f32(target, load_f32(target) + change)


cdef inline f32v approximate_rsqrt(f32v x) noexcept nogil:
    """Return 1 / √x to within 4%, which is enough for a step size, by halving the exponent in the bit pattern."""
    return bitcast_u32_to_f32(splat_u32(0x5F3759DF) - (bitcast_f32_to_u32(x) >> 1))


cdef inline void update_weights(
    UpdateRule rule, float* weights, float* square_sums, float* gradients, Py_ssize_t size
) noexcept nogil:
    """Take a gradient step on `size` weights, apply the penalties by soft thresholding, and clear the gradients."""
    cdef Py_ssize_t vector, offset
    cdef f32v gradient, square_sum, step_size, weight, penalty, shrinkage
    for vector in range(size // LANES32):
        offset = vector * LANES32
        gradient = load_f32(gradients + offset)
        square_sum = (
            load_f32(square_sums + offset) * splat_f32(rule.decay) + (gradient * gradient + splat_f32(MIN_MAGNITUDE))
        )
        step_size = splat_f32(rule.learning_rate) * approximate_rsqrt(square_sum + splat_f32(rule.epsilon))
        weight = load_f32(weights + offset) - step_size * gradient
        penalty = splat_f32(rule.lasso) + splat_f32(rule.ridge) * max_f32(weight, -weight)
        shrinkage = step_size * penalty + splat_f32(MIN_MAGNITUDE)
        store_f32(weights + offset, weight - max_f32(min_f32(weight, shrinkage), -shrinkage))
        store_f32(square_sums + offset, square_sum)
        store_f32(gradients + offset, splat_f32(0))


cdef inline UpdateRule remove_penalties(UpdateRule rule) noexcept nogil:
    """Return the rule for a bias."""
    rule.lasso = 0
    rule.ridge = 0
    return rule


cdef void update_moving_average(
    float* averages, const float* weights, Py_ssize_t size, float decay, float scale, float min_magnitude
) noexcept nogil:
    """Set averages to decay × averages + (1 - decay) × scale × weights, or to 0 if that is at most `min_magnitude`."""
    cdef Py_ssize_t vector
    cdef f32v average, magnitude
    for vector in range(size // LANES32):
        average = load_f32(averages + vector * LANES32) * splat_f32(decay)
        average += load_f32(weights + vector * LANES32) * splat_f32((1 - decay) * scale)
        magnitude = max_f32(average, -average)
        store_f32(averages + vector * LANES32, select_positive_f32(magnitude - splat_f32(min_magnitude), average))


@cython.final
cdef class ProximalAdaGrad:
    """Minimises the penalised negative log-likelihood, changing the weights of `network` in place."""

    cdef AutoregressiveKernel network
    cdef float[::1] square_sum_array
    cdef Weights square_sums  # of each weight's gradients
    cdef int32_t[::1] active_units
    cdef float[::1] preactivations
    cdef float[::1] hidden_gradients  # [row, hidden unit]: the running total, with respect to the preactivations
    # These are laid out like the weights, and are all 0 between minibatches.
    cdef float[::1] inward_gradients  # of all tiles, followed by those of `start`
    cdef float[::1] outward_gradients  # of the current tile
    cdef float[::1] direct_gradients  # of the current tile, followed by those of its biases

    def __init__(self, AutoregressiveKernel network not None):
        self.network = network
        self.square_sum_array = allocate_aligned_floats(len(network.values))
        self.square_sums = network.split_weights(self.square_sum_array)
        self.active_units, self.preactivations = network.allocate_row_buffers()
        # One spare element keeps an array addressable when there are no hidden units.
        self.hidden_gradients = allocate_aligned_floats(64 * network.hidden_count + 1)
        self.inward_gradients = allocate_aligned_floats((network.tile_count * LANES32 + 1) * network.hidden_count + 1)
        self.outward_gradients = allocate_aligned_floats(LANES32 * network.hidden_count + 1)
        self.direct_gradients = allocate_aligned_floats(LANES32 * (network.source_count + 1))

    def run_epoch(self, rows, UpdateRule direct_rule, UpdateRule hidden_rule, double dropout, uint64_t seed):
        """Take a step for each complete block of the packed `rows`.

        The rules are dicts with the fields of `UpdateRule`: one for the direct weights and the biases, and one for the
        hidden layer. Each hidden unit is dropped from each row with probability `dropout`.
        """
        self.network.singletons.check_cards(rows.cards)
        cdef const uint64_t[:, ::1] blocks = rows.blocks[:rows.row_count // 64]
        cdef RowState row_states[64]
        cdef Py_ssize_t block
        cdef uint64_t dropout_threshold = <uint64_t>(256 * dropout)
        with nogil:
            for block in range(blocks.shape[0]):
                check_interrupt()
                self.network.initialize_rows(
                    &blocks[block, 0], row_states, &self.active_units[0], &self.preactivations[0]
                )
                if dropout_threshold:
                    self.apply_dropout(dropout_threshold, derive_rng_state(seed, block))
                self.train_minibatch(row_states, direct_rule, hidden_rule)

    def update_average(
        self, AutoregressiveKernel averaged not None, float decay, float outward_scale, float min_direct_weight
    ):
        """Update `averaged`, an exponential moving average of the weights.

        The outward weights are multiplied by `outward_scale`, which compensates for dropout. Averaged direct weights
        no larger in magnitude than `min_direct_weight` become 0.
        """
        if len(averaged.values) != len(self.network.values) or averaged.hidden_count != self.network.hidden_count:
            raise ValueError("averaged must have the same shape as the trained network")
        cdef Weights source = self.network.weights, target = averaged.weights
        cdef Py_ssize_t direct_count = self.network.tile_count * LANES32 * self.network.source_count
        with nogil:
            # `bias`, `start` and `inward` are contiguous.
            update_moving_average(target.bias, source.bias, source.outward - source.bias, decay, 1, MIN_MAGNITUDE)
            update_moving_average(
                target.outward, source.outward, source.direct - source.outward, decay, outward_scale, MIN_MAGNITUDE
            )
            update_moving_average(target.direct, source.direct, direct_count, decay, 1, min_direct_weight)

    cdef inline void apply_dropout(self, uint64_t threshold, uint64_t rng_state) noexcept nogil:
        """Drop each hidden unit of each row if its random byte is below `threshold`."""
        cdef Py_ssize_t word, byte
        cdef uint64_t random_bytes
        for word in range(64 * self.network.hidden_count // 8):
            random_bytes = draw_word(&rng_state)
            for byte in range(8):
                self.preactivations[8 * word + byte] -= DROPOUT_OFFSET * ((random_bytes >> 8 * byte & 255) < threshold)

    cdef void train_minibatch(self, RowState* rows, UpdateRule direct_rule, UpdateRule hidden_rule) noexcept nogil:
        cdef Py_ssize_t hidden_count = self.network.hidden_count, tile, row
        cdef float* hidden_gradients = &self.hidden_gradients[0]
        memset(hidden_gradients, 0, 64 * hidden_count * sizeof(float))
        for tile in range(self.network.tile_count):
            for row in range(64):
                self.accumulate_gradients(rows + row, tile * LANES32, hidden_gradients + row * hidden_count)
            self.update_tile_weights(tile * LANES32, direct_rule, hidden_rule)
        self.update_inward_weights(rows, hidden_rule)

    cdef inline void accumulate_gradients(
        self, RowState* row, Py_ssize_t first_unit, float* hidden_gradients
    ) noexcept nogil:
        """Add one row's gradients for one tile, and advance the row to the next tile."""
        cdef uint64_t undecided_lanes, active_lanes = enter_tile(self.network, row, first_unit, &undecided_lanes)
        cdef f32v negated_logits = -compute_tile_logits(self.network, row, first_unit, active_lanes)
        negated_logits = max_f32(min_f32(negated_logits, splat_f32(MAX_LOGIT)), splat_f32(-MAX_LOGIT))
        cdef f32v probabilities = splat_f32(1) / (splat_f32(1) + exp_f32(negated_logits))
        # The gradient with respect to a logit is its probability less its target.
        cdef f32v errors = add_where_f32(probabilities, active_lanes, splat_f32(-1))
        errors = add_where_f32(splat_f32(0), undecided_lanes, errors)
        self.add_direct_gradients(row, first_unit, errors)
        if active_lanes:
            self.backpropagate_active_tile(row, first_unit, errors, active_lanes, hidden_gradients)
        else:
            self.backpropagate_inactive_tile(row, first_unit, errors, hidden_gradients)

    cdef inline void add_direct_gradients(self, const RowState* row, Py_ssize_t first_unit, f32v errors) noexcept nogil:
        cdef float* gradients = &self.direct_gradients[0]
        cdef const int32_t* sources = row.active_units
        cdef Py_ssize_t i
        cdef uint64_t later_lanes
        add_in_place(gradients + self.network.source_count * LANES32, errors)  # the biases
        if self.network.source_count == 0:
            return
        for i in range(row.tile_start):
            add_in_place(gradients + sources[i] * LANES32, errors)
        for i in range(row.tile_start, row.tile_stop):
            later_lanes = mask_lanes_after(sources[i] - first_unit)
            add_in_place(gradients + sources[i] * LANES32, add_where_f32(splat_f32(0), later_lanes, errors))

    cdef inline void backpropagate_inactive_tile(
        self, const RowState* row, Py_ssize_t first_unit, f32v errors, float* hidden_gradients
    ) noexcept nogil:
        """Add the hidden layer's gradients for a tile with no active unit, in which that layer is constant."""
        cdef Py_ssize_t hidden_count = self.network.hidden_count, vector, lane, offset
        cdef const float* preactivations = row.preactivations
        cdef const float* outward = self.network.weights.outward + first_unit * hidden_count
        cdef float* outward_gradients = &self.outward_gradients[0]
        cdef float unit_errors[LANES32]
        cdef f32v activations, gradient
        store_f32(unit_errors, errors)
        for vector in range(hidden_count // LANES32):
            activations = max_f32(load_f32(preactivations + vector * LANES32), splat_f32(0))
            gradient = splat_f32(0)
            for lane in range(LANES32):
                offset = (vector * LANES32 + lane) * LANES32
                add_in_place(outward_gradients + offset, splat_f32(unit_errors[lane]) * activations)
                gradient += splat_f32(unit_errors[lane]) * load_f32(outward + offset)
            add_in_place(hidden_gradients + vector * LANES32, select_positive_f32(activations, gradient))

    cdef inline void backpropagate_active_tile(
        self, RowState* row, Py_ssize_t first_unit, f32v errors, uint64_t active_lanes, float* hidden_gradients
    ) noexcept nogil:
        """Add the hidden layer's gradients for a tile with active units. This includes the work of `leave_tile`."""
        cdef Py_ssize_t hidden_count = self.network.hidden_count, vector, lane, offset
        cdef float* preactivations = row.preactivations
        cdef const float* outward = self.network.weights.outward + first_unit * hidden_count
        cdef const float* inward = self.network.weights.inward + first_unit * hidden_count
        cdef float* outward_gradients = &self.outward_gradients[0]
        cdef float* inward_gradients = &self.inward_gradients[0] + first_unit * hidden_count
        cdef float unit_errors[LANES32]
        cdef float is_active[LANES32]
        cdef f32v hidden, gated_error, running_total
        store_f32(unit_errors, errors)
        store_f32(is_active, add_where_f32(splat_f32(0), active_lanes, splat_f32(1)))
        for vector in range(hidden_count // LANES32):
            hidden = load_f32(preactivations + vector * LANES32)
            running_total = load_f32(hidden_gradients + vector * LANES32)
            for lane in range(LANES32):
                offset = (vector * LANES32 + lane) * LANES32
                gated_error = select_positive_f32(hidden, splat_f32(unit_errors[lane]))
                add_in_place(outward_gradients + offset, gated_error * hidden)
                running_total += gated_error * load_f32(outward + offset)
                add_in_place(inward_gradients + offset, -running_total * splat_f32(is_active[lane]))
                hidden += load_f32(inward + offset) * splat_f32(is_active[lane])
            store_f32(hidden_gradients + vector * LANES32, running_total)
            store_f32(preactivations + vector * LANES32, hidden)
        row.decided_until = self.network.variable_ends[row.active_units[row.tile_stop - 1]]
        row.tile_start = row.tile_stop

    cdef inline void update_tile_weights(
        self, Py_ssize_t first_unit, UpdateRule direct_rule, UpdateRule hidden_rule
    ) noexcept nogil:
        """Update the outward weights, direct weights and biases of one tile."""
        cdef Weights weights = self.network.weights
        cdef Py_ssize_t source_count = self.network.source_count, offset = first_unit * self.network.hidden_count
        update_weights(
            hidden_rule, weights.outward + offset, self.square_sums.outward + offset, &self.outward_gradients[0],
            LANES32 * self.network.hidden_count,
        )
        offset = first_unit * source_count
        update_weights(
            direct_rule, weights.direct + offset, self.square_sums.direct + offset, &self.direct_gradients[0],
            LANES32 * min(source_count, first_unit + LANES32),
        )
        update_weights(
            remove_penalties(direct_rule), weights.bias + first_unit, self.square_sums.bias + first_unit,
            &self.direct_gradients[source_count * LANES32], LANES32,
        )

    cdef inline void update_inward_weights(self, const RowState* rows, UpdateRule rule) noexcept nogil:
        """Add each row's total hidden gradient to `start` and to its active units, and update those weights."""
        cdef Py_ssize_t hidden_count = self.network.hidden_count, row, vector, offset, i
        cdef Py_ssize_t inward_count = self.network.tile_count * LANES32 * hidden_count
        cdef const float* hidden_gradients = &self.hidden_gradients[0]
        cdef float* inward_gradients = &self.inward_gradients[0]
        cdef float* start_gradients = inward_gradients + inward_count
        cdef f32v total
        for row in range(64):
            for vector in range(hidden_count // LANES32):
                total = load_f32(hidden_gradients + row * hidden_count + vector * LANES32)
                add_in_place(start_gradients + vector * LANES32, total)
                for i in range(rows[row].tile_start):
                    offset = get_unit_offset(rows[row].active_units[i], hidden_count)
                    add_in_place(inward_gradients + offset + vector * LANES32 * LANES32, total)
        update_weights(rule, self.network.weights.inward, self.square_sums.inward, inward_gradients, inward_count)
        update_weights(
            remove_penalties(rule), self.network.weights.start, self.square_sums.start, start_gradients, hidden_count
        )
