"""One step of variable elimination in the log domain, without storing the clique's table.

The clique's variables are split into [eliminated variable, outer variables..., inner variables...]. For one state of
the eliminated variable and one joint state of the outer ones, the operands are summed into a small buffer over the
inner ones, with vector instructions. The message is a table over the outer and inner variables.

Every table that is read must be followed by TABLE_PADDING cells.
"""

cimport cython
from libc.math cimport INFINITY, log
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from cython_ext.containers.strides cimport clear_strides, list_offsets, set_strides
from cython_ext.runtime.interrupts cimport check_interrupt
from cython_ext.vector.elementary cimport MIN_LOG_VALUE, exp_f64, log_f64
from cython_ext.vector.simd cimport (
    LANES64, TABLE_PADDING, f64v, load_f64, lookup_f64, max_f64, splat_f64, store_f64, sum_f64,
)

cdef enum:
    MAX_BUFFER_CELLS = 2048  # over the eliminated and inner variables: 16 KiB, which fits the L1 cache
    MIN_INNER_SIZE = 32  # takes precedence, because a shorter vector loop does not amortise its setup
    INTERRUPT_CHECK_INTERVAL = 64  # outer states

cdef const double NANOSECONDS_PER_CELL_PASS = 0.3  # an estimate, which decides how many threads are used


cdef inline void* allocate_words(Py_ssize_t word_count) except NULL nogil:
    """Return zeroed memory for `word_count` values of 8 bytes, which the caller frees."""
    cdef void* memory = calloc(word_count + 1, 8)
    if not memory:
        with gil:
            raise MemoryError
    return memory


cdef void compute_outer_offsets(Bucket bucket, Py_ssize_t outer_state, int64_t* outer_offsets) noexcept nogil:
    """Write each operand's cell offset for one joint state of the outer variables."""
    cdef Py_ssize_t axis, i
    cdef uint32_t state, card, remaining_digits = outer_state
    memset(outer_offsets, 0, bucket.operand_count * sizeof(int64_t))
    for axis in range(bucket.outer_length - 1, -1, -1):
        card = bucket.cards[bucket.clique[1 + axis]]
        state = remaining_digits % card
        remaining_digits //= card
        for i in range(bucket.operand_count):
            outer_offsets[i] += state * bucket.operands[i].outer_strides[axis]


cdef void sum_operands(Bucket bucket, const int64_t* outer_offsets, Py_ssize_t state, double* sums) noexcept nogil:
    """Write the sum of the operands over the inner variables, for one outer state and one eliminated state."""
    cdef Py_ssize_t vector_count = bucket.padded_size // LANES64, vector, i
    cdef Operand operand
    cdef const double* cells
    cdef double constant = 0
    cdef f64v values
    for i in range(bucket.operand_count):
        if bucket.operands[i].inner_extent == 1:
            constant += bucket.operands[i].cells[outer_offsets[i] + state * bucket.operands[i].state_stride]
    for vector in range(vector_count):
        store_f64(sums + vector * LANES64, splat_f64(constant))
    for i in range(bucket.operand_count):
        operand = bucket.operands[i]
        if operand.inner_extent == 1:
            continue
        cells = operand.cells + outer_offsets[i] + state * operand.state_stride
        for vector in range(vector_count):
            if operand.is_contiguous:
                values = load_f64(cells + vector * LANES64)
            else:
                values = lookup_f64(cells, operand.inner_extent, operand.inner_offsets + vector * LANES64)
            store_f64(sums + vector * LANES64, load_f64(sums + vector * LANES64) + values)


cdef void scatter_add(const Operand* operand, const double* values, Py_ssize_t size, double* marginal) noexcept nogil:
    """Add `values`, which are over the inner variables, to the matching cells of `marginal`."""
    cdef Py_ssize_t i
    if operand.is_contiguous:
        for i in range(size):
            marginal[i] += values[i]
    else:
        for i in range(size):
            marginal[operand.inner_offsets[i]] += values[i]


cdef inline double sum_values(const double* values, Py_ssize_t size) noexcept nogil:
    cdef f64v lane_sums = splat_f64(0)
    cdef Py_ssize_t vector, i
    for vector in range(size // LANES64):
        lane_sums += load_f64(values + vector * LANES64)
    cdef double total = sum_f64(lane_sums)
    for i in range(size - size % LANES64, size):
        total += values[i]
    return total


cdef inline f64v reduce_states(
    const double* cells, Py_ssize_t state_count, Py_ssize_t stride, bint maximize
) noexcept nogil:
    """Return the lane-wise maximum, or else the log-sum-exp, of `state_count` vectors that are `stride` cells apart."""
    cdef f64v maximum = load_f64(cells), total = splat_f64(0)
    cdef Py_ssize_t state
    for state in range(1, state_count):
        maximum = max_f64(maximum, load_f64(cells + state * stride))
    if maximize:
        return maximum
    for state in range(state_count):
        total += exp_f64(load_f64(cells + state * stride) - max_f64(maximum, splat_f64(MIN_LOG_VALUE)))
    return maximum + log_f64(max_f64(total, splat_f64(1)))  # the total is below 1 only if the maximum is -inf


@cython.final
cdef class Bucket:
    """A reusable plan for one clique. Its three computations take a range, so that threads can share them."""

    cdef int load_clique(
        self, const int32_t* clique, Py_ssize_t length, const int32_t* cards, Operand* operands,
        Py_ssize_t operand_count, int64_t* strides,
    ) except -1 nogil:
        """Plan the elimination of clique[0] from `operands`. The scratch array `strides` is all 0, and is left so."""
        cdef Py_ssize_t first_inner = length, extended_size, axis, i, j
        cdef Operand* operand
        self.clique = clique
        self.cards = cards
        self.operands = operands
        self.operand_count = operand_count
        self.state_count = cards[clique[0]]
        self.inner_size = 1
        while first_inner > 1:
            extended_size = self.inner_size * cards[clique[first_inner - 1]]
            if self.inner_size >= MIN_INNER_SIZE and extended_size * self.state_count > MAX_BUFFER_CELLS:
                break
            first_inner -= 1
            self.inner_size = extended_size
        self.padded_size = (self.inner_size + TABLE_PADDING - 1) // TABLE_PADDING * TABLE_PADDING
        self.outer_length = first_inner - 1
        self.outer_size = 1
        for axis in range(self.outer_length):
            self.outer_size *= cards[clique[1 + axis]]

        cdef Py_ssize_t words_per_operand = self.outer_length + self.padded_size // 2
        free(self.memory)
        self.memory = NULL  # in case the allocation fails
        self.memory = allocate_words(operand_count * words_per_operand)
        for i in range(operand_count):
            operand = operands + i
            operand.outer_strides = <int64_t*>self.memory + i * words_per_operand
            operand.inner_offsets = <uint32_t*>(operand.outer_strides + self.outer_length)
            set_strides(operand.scope, operand.length, cards, strides)
            operand.state_stride = strides[clique[0]]
            for axis in range(self.outer_length):
                operand.outer_strides[axis] = strides[clique[1 + axis]]
            list_offsets(clique + first_inner, length - first_inner, cards, strides, operand.inner_offsets)
            clear_strides(operand.scope, operand.length, strides)
            operand.inner_extent = operand.inner_offsets[self.inner_size - 1] + 1
            j = 0
            while j < self.inner_size and operand.inner_offsets[j] == j:
                j += 1
            operand.is_contiguous = j == self.inner_size
        return 0

    cdef double estimate_nanoseconds(self) noexcept:
        """Return the estimated time of a message: a pass over the clique for each operand, and two to reduce it."""
        return (
            NANOSECONDS_PER_CELL_PASS * (self.operand_count + 2) * self.state_count * self.outer_size * self.padded_size
        )

    cdef int compute_message(self, Py_ssize_t start, Py_ssize_t stop, bint maximize, double* message) except -1 nogil:
        """Write the log sum, or the maximum, over the eliminated variable, for a range of outer states."""
        cdef double* buffer = <double*>allocate_words(self.state_count * self.padded_size + self.operand_count)
        cdef int64_t* outer_offsets = <int64_t*>(buffer + self.state_count * self.padded_size)
        cdef Py_ssize_t outer_state, state, vector
        cdef double* cells
        for outer_state in range(start, stop):
            compute_outer_offsets(self, outer_state, outer_offsets)
            for state in range(self.state_count):
                sum_operands(self, outer_offsets, state, buffer + state * self.padded_size)
            for vector in range(self.padded_size // LANES64):
                cells = buffer + vector * LANES64
                store_f64(cells, reduce_states(cells, self.state_count, self.padded_size, maximize))
            memcpy(message + outer_state * self.inner_size, buffer, self.inner_size * sizeof(double))
        free(buffer)
        return 0

    cdef int add_marginals(
        self, Py_ssize_t start, Py_ssize_t stop, const double* message, const double* belief
    ) except -1 nogil:
        """Add the clique's probabilities to its operands' marginals, for a range of the eliminated variable's states.

        `belief` is the marginal of the message's variables, so a cell's probability is belief × exp(sum - message).
        Every operand contains the eliminated variable, so threads with different ranges write to different cells.
        """
        cdef double* buffer = <double*>allocate_words(self.padded_size + self.operand_count)
        cdef int64_t* outer_offsets = <int64_t*>(buffer + self.padded_size)
        cdef Py_ssize_t outer_state, state, vector, cell, i
        cdef f64v log_conditional
        cdef double total
        cdef double* marginal
        try:
            for state in range(start, stop):
                for outer_state in range(self.outer_size):
                    if (outer_state + 1) % INTERRUPT_CHECK_INTERVAL == 0:
                        check_interrupt()
                    compute_outer_offsets(self, outer_state, outer_offsets)
                    sum_operands(self, outer_offsets, state, buffer)
                    for vector in range(self.padded_size // LANES64):
                        cell = outer_state * self.inner_size + vector * LANES64
                        log_conditional = load_f64(buffer + vector * LANES64)
                        log_conditional -= max_f64(load_f64(message + cell), splat_f64(MIN_LOG_VALUE))
                        store_f64(buffer + vector * LANES64, load_f64(belief + cell) * exp_f64(log_conditional))
                    total = sum_values(buffer, self.inner_size)
                    for i in range(self.operand_count):
                        marginal = self.operands[i].marginal
                        if not marginal:
                            continue
                        marginal += outer_offsets[i] + state * self.operands[i].state_stride
                        if self.operands[i].inner_extent == 1:
                            marginal[0] += total
                        else:
                            scatter_add(self.operands + i, buffer, self.inner_size, marginal)
        finally:
            free(buffer)
        return 0

    cdef int compute_conditional(
        self, Py_ssize_t start, Py_ssize_t stop, const double* message, double* log_conditional
    ) except -1 nogil:
        """Write log p(eliminated variable | the others), with that variable fastest, for a range of outer states.

        The distribution is uniform in a context of probability 0.
        """
        cdef double* buffer = <double*>allocate_words(self.padded_size + self.operand_count)
        cdef int64_t* outer_offsets = <int64_t*>(buffer + self.padded_size)
        cdef Py_ssize_t outer_state, state, inner_state, context
        cdef double log_uniform = -log(self.state_count)
        for outer_state in range(start, stop):
            compute_outer_offsets(self, outer_state, outer_offsets)
            for state in range(self.state_count):
                sum_operands(self, outer_offsets, state, buffer)
                for inner_state in range(self.inner_size):
                    context = outer_state * self.inner_size + inner_state
                    log_conditional[context * self.state_count + state] = (
                        buffer[inner_state] - message[context] if message[context] > -INFINITY else log_uniform
                    )
        free(buffer)
        return 0

    def __dealloc__(self):
        free(self.memory)
