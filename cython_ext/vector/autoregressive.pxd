# The forward pass of an autoregressive network, shared by scoring, sampling and training. autoregressive.pyx describes
# the model.
#
# A tile is LANES32 consecutive units, whose logits are computed together. Each row of a block goes through the tiles in
# order, by `enter_tile`, `compute_tile_logits` and `leave_tile`. The loop over tiles is the outer one, so that a tile's
# weights stay in the cache for all 64 rows.
from libc.stdint cimport int32_t, uint64_t

from cython_ext.containers.scopes cimport Layout
from cython_ext.vector.simd cimport (
    LANES32, add_pairs_f32, add_where_f32, f32v, load_f32, max_f32, splat_f32, store_f32,
)


cdef struct Weights:
    # Consecutive parts of one array, ordered so that the pass over a tile reads them sequentially.
    float* bias  # [unit]
    float* start  # [hidden unit]: the bias of the hidden layer
    float* inward  # [tile, vector of hidden units, unit in the tile, hidden unit in the vector]
    float* outward  # like `inward`
    float* direct  # [tile, source unit, unit in the tile]


cdef struct RowState:
    int32_t* active_units  # in increasing order, followed by a sentinel past the last tile
    float* preactivations  # of the hidden units, from the active units before the current tile
    int32_t tile_start, tile_stop  # active_units[tile_start:tile_stop] are in the current tile
    int32_t decided_until  # the end of the variable of the last active unit before the current tile


cdef class AutoregressiveKernel:
    cdef readonly object values  # the array that holds all weights
    cdef readonly Py_ssize_t unit_count, hidden_count
    cdef readonly Py_ssize_t source_count  # of direct weights: the padded number of units, or 0 if there are none
    cdef Py_ssize_t tile_count
    cdef Layout singletons
    cdef const int32_t[::1] unit_variables, unit_states
    cdef const int32_t[::1] variable_ends  # for each unit, the index after the last unit of its variable
    cdef const int32_t[::1] default_states  # for each variable, the state that has no unit
    cdef Weights weights

    cdef Weights split_weights(self, float[::1] values) noexcept
    cdef tuple allocate_row_buffers(self)
    cdef void initialize_rows(
        self, const uint64_t* block, RowState* rows, int32_t* active_units, float* preactivations
    ) noexcept nogil


cdef inline uint64_t mask_first_lanes(Py_ssize_t count) noexcept nogil:
    """Return the mask of the first `count` lanes, with `count` clipped to the vector's width."""
    return (1ULL << min(max(count, 0), <Py_ssize_t>LANES32)) - 1


cdef inline uint64_t mask_lanes_after(Py_ssize_t lane) noexcept nogil:
    return ~1ULL << lane


cdef inline Py_ssize_t get_unit_offset(Py_ssize_t unit, Py_ssize_t hidden_count) noexcept nogil:
    """Return the offset of a unit's first vector in `inward` or `outward`. The others follow at LANES32² floats."""
    return (unit & -LANES32) * hidden_count + (unit & (LANES32 - 1)) * LANES32


cdef inline uint64_t enter_tile(
    AutoregressiveKernel network, RowState* row, Py_ssize_t first_unit, uint64_t* undecided_lanes
) noexcept nogil:
    """Set `row.tile_stop`, and return the mask of the active units in the tile that starts at `first_unit`.

    `undecided_lanes` receives the units that contribute to the likelihood: those with no earlier active unit of the
    same variable.
    """
    cdef uint64_t active_lanes = 0, decided_lanes = mask_first_lanes(row.decided_until - first_unit)
    cdef int32_t unit
    row.tile_stop = row.tile_start
    while row.active_units[row.tile_stop] < first_unit + LANES32:
        unit = row.active_units[row.tile_stop]
        active_lanes |= 1ULL << (unit - first_unit)
        decided_lanes |= (
            mask_first_lanes(network.variable_ends[unit] - first_unit) & mask_lanes_after(unit - first_unit)
        )
        row.tile_stop += 1
    undecided_lanes[0] = mask_first_lanes(network.unit_count - first_unit) & ~decided_lanes
    return active_lanes


cdef inline void leave_tile(AutoregressiveKernel network, RowState* row) noexcept nogil:
    """Add the inward weights of the tile's active units to the preactivations, and advance to the next tile."""
    cdef Py_ssize_t hidden_count = network.hidden_count, vector, i
    cdef const float* inward
    cdef float* preactivations = row.preactivations
    for i in range(row.tile_start, row.tile_stop):
        inward = network.weights.inward + get_unit_offset(row.active_units[i], hidden_count)
        for vector in range(hidden_count // LANES32):
            store_f32(
                preactivations + vector * LANES32,
                load_f32(preactivations + vector * LANES32) + load_f32(inward + vector * LANES32 * LANES32),
            )
        row.decided_until = network.variable_ends[row.active_units[i]]
    row.tile_start = row.tile_stop


cdef inline f32v compute_tile_logits(
    AutoregressiveKernel network, const RowState* row, Py_ssize_t first_unit, uint64_t active_lanes
) noexcept nogil:
    """Return the logits of a tile's units. Each depends only on the earlier units, even in its rounding."""
    cdef f32v products[LANES32]  # for each unit, the partial sums of outward · hidden
    cdef float is_active[LANES32]
    cdef f32v hidden, logits = load_f32(network.weights.bias + first_unit)
    cdef f32v odd_sum = splat_f32(0)  # a second accumulator, which hides the latency of the addition
    cdef const float* direct = network.weights.direct + first_unit * network.source_count
    cdef const float* outward = network.weights.outward + first_unit * network.hidden_count
    cdef const float* inward = network.weights.inward + first_unit * network.hidden_count
    cdef Py_ssize_t hidden_count = network.hidden_count, vector, i
    cdef int lane, level
    if network.source_count:  # the weight from a unit to itself or to an earlier unit is 0
        for i in range(row.tile_stop >> 1):
            logits += load_f32(direct + row.active_units[2 * i] * LANES32)
            odd_sum += load_f32(direct + row.active_units[2 * i + 1] * LANES32)
        if row.tile_stop & 1:
            logits += load_f32(direct + row.active_units[row.tile_stop - 1] * LANES32)
        logits += odd_sum
    if hidden_count == 0:
        return logits
    for lane in range(LANES32):
        products[lane] = splat_f32(0)
    if active_lanes:
        store_f32(is_active, add_where_f32(splat_f32(0), active_lanes, splat_f32(1)))
        for vector in range(hidden_count // LANES32):
            hidden = load_f32(row.preactivations + vector * LANES32)
            for lane in range(LANES32):
                products[lane] += load_f32(outward + lane * LANES32) * max_f32(hidden, splat_f32(0))
                hidden += load_f32(inward + lane * LANES32) * splat_f32(is_active[lane])
            outward += LANES32 * LANES32
            inward += LANES32 * LANES32
    else:  # the hidden layer is the same for the whole tile
        for vector in range(hidden_count // LANES32):
            hidden = max_f32(load_f32(row.preactivations + vector * LANES32), splat_f32(0))
            for lane in range(LANES32):
                products[lane] += load_f32(outward + lane * LANES32) * hidden
            outward += LANES32 * LANES32
    # A tree of pairwise additions leaves the sum of products[i] in lane i. Four levels cover the widest vector.
    for level in range(1, 5):
        for lane in range(LANES32 >> level):
            products[lane] = add_pairs_f32(products[2 * lane], products[2 * lane + 1])
    return logits + products[0]
