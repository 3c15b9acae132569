"""Exact inference by bucket elimination (Dechter 1999): a junction tree with one clique for each variable.

Clique c eliminates its first variable, and sends a message over the others to the clique that eliminates the second.
`collect_messages` runs this upward pass, and the other methods are downward passes that read its messages. The
arithmetic on one clique is in bucket.pyx.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from cython_ext.containers.scopes cimport Layout, Scopes, get_scope, get_scope_length
from cython_ext.runtime.interrupts cimport check_interrupt
from cython_ext.vector.bucket cimport Bucket, Operand
from cython_ext.vector.simd cimport TABLE_PADDING

import numpy as np

from cython_ext.runtime.threads import parallel_for

cdef enum:
    # Within these sizes, in cells, the overhead of Python for each clique would dominate. The messages then share one
    # array of at most 64 MiB, and one thread computes them all without the GIL.
    MAX_SERIAL_MESSAGE_SIZE = 1 << 14
    MAX_SERIAL_TOTAL_SIZE = 1 << 23


cdef double* get_address(double[::1] array) noexcept:
    return &array[0]


@cython.final
cdef class BucketTree:
    """The product of `factors`, on `cliques` that come from `find_elimination_cliques` for the same factors.

    Attributes
    ----------
    message_sizes : ndarray
        The number of cells in each clique's message.
    parents : ndarray
        The clique that receives each message, or the number of cliques for a root.
    """

    cdef Layout factors
    cdef Scopes cliques
    # Tables are indexed with the factors first, and then each clique's message. A table is an operand of the first
    # clique that eliminates one of its variables. One extra scope lists the tables that have no variables.
    cdef Scopes tables_by_clique
    cdef Operand* operands  # one for each entry of `tables_by_clique`
    cdef readonly object message_sizes, parents
    cdef object constant_cells  # the offsets of the factors that have no variables
    cdef double** messages
    cdef list message_arrays  # owns the memory of `messages`; None if they are not available
    cdef double[::1] log_cells
    cdef int64_t[::1] strides
    cdef Bucket bucket

    def __init__(self, Layout factors not None, const double[::1] log_cells, Scopes cliques not None):
        factors.check_cells(log_cells)
        factors.check_cards(cliques.cards)
        cdef Py_ssize_t clique_count = cliques.scope_count, factor, clique, i
        order = cliques.variables[cliques.starts[:clique_count]]
        cdef int32_t[::1] clique_by_variable = np.argsort(order).astype(np.int32)
        cdef int32_t[::1] clique_by_table = np.full(factors.scope_count + clique_count, clique_count, np.int32)
        for factor in range(factors.scope_count):
            for i in range(factors.start[factor], factors.start[factor + 1]):
                clique_by_table[factor] = min(clique_by_table[factor], clique_by_variable[factors.variable[i]])
        for clique in range(clique_count):
            if get_scope_length(cliques, clique) > 1:
                clique_by_table[factors.scope_count + clique] = clique_by_variable[get_scope(cliques, clique)[1]]
        assignments = Scopes.from_rows(np.ones(clique_count + 1, np.int32), clique_by_table.base[:, None])
        self.tables_by_clique = assignments.build_incidence()
        self.factors = factors
        self.cliques = cliques
        self.parents = clique_by_table.base[factors.scope_count:]
        self.constant_cells = factors.offsets[np.flatnonzero(factors.lengths == 0)]
        self.message_sizes = cliques.table_sizes / cliques.cards[order]
        self.log_cells = np.concatenate([log_cells, np.zeros(TABLE_PADDING)])
        self.strides = np.zeros(clique_count, np.int64)
        self.bucket = Bucket()
        self.operands = <Operand*>PyMem_Malloc(len(clique_by_table) * sizeof(Operand))
        self.messages = <double**>PyMem_Malloc((clique_count + 1) * sizeof(double*))
        if not self.operands or not self.messages:
            raise MemoryError
        for i in range(len(clique_by_table)):
            self.initialize_operand(i)

    cdef inline Py_ssize_t get_sender(self, Py_ssize_t operand_index) noexcept nogil:
        """Return the clique whose message this operand is, or a negative number if it is a factor."""
        return self.tables_by_clique.variable[operand_index] - self.factors.scope_count

    cdef void initialize_operand(self, Py_ssize_t operand_index) noexcept:
        cdef Operand* operand = self.operands + operand_index
        cdef Py_ssize_t table = self.tables_by_clique.variable[operand_index], sender = self.get_sender(operand_index)
        operand.marginal = NULL
        if sender < 0:
            operand.cells = &self.log_cells[self.factors.offset[table]]
            operand.scope = get_scope(self.factors, table)
            operand.length = get_scope_length(self.factors, table)
        else:
            operand.scope = get_scope(self.cliques, sender) + 1
            operand.length = get_scope_length(self.cliques, sender) - 1

    cdef int load_bucket(self, Py_ssize_t clique) except -1 nogil:
        """Prepare `bucket` for a clique whose children have sent their messages."""
        cdef Py_ssize_t first_operand = self.tables_by_clique.start[clique], i
        for i in range(first_operand, self.tables_by_clique.start[clique + 1]):
            if self.get_sender(i) >= 0:
                self.operands[i].cells = self.messages[self.get_sender(i)]
        return self.bucket.load_clique(
            get_scope(self.cliques, clique), get_scope_length(self.cliques, clique), self.cliques.card,
            self.operands + first_operand, get_scope_length(self.tables_by_clique, clique), &self.strides[0],
        )

    def collect_messages(self, bint maximize=False, bint keep_messages=True):
        """Return the log of the sum, or of the maximum, of the factors' product over all states.

        The other methods need `keep_messages`. Without it, each large message is freed as soon as it has been used.
        """
        cdef double log_value = self.log_cells.base[self.constant_cells].sum()
        cdef Py_ssize_t clique
        if self.message_sizes.max() <= MAX_SERIAL_MESSAGE_SIZE and self.message_sizes.sum() <= MAX_SERIAL_TOTAL_SIZE:
            self.collect_serially(maximize)
        else:
            self._collect_in_parallel(maximize, keep_messages)
        for clique in range(self.cliques.scope_count):
            if get_scope_length(self.cliques, clique) == 1:  # a root, whose message is a scalar
                log_value += self.messages[clique][0]
        if not keep_messages:
            self.message_arrays = None
        return log_value

    cdef collect_serially(self, bint maximize):
        cdef Py_ssize_t clique_count = self.cliques.scope_count, clique
        shared_array = np.zeros(int(self.message_sizes.sum()) + clique_count * TABLE_PADDING)
        self.message_arrays = [shared_array] * clique_count
        cdef double* message = get_address(shared_array)
        with nogil:
            for clique in range(clique_count):
                check_interrupt()
                self.load_bucket(clique)
                self.bucket.compute_message(0, self.bucket.outer_size, maximize, message)
                self.messages[clique] = message
                message += self.bucket.outer_size * self.bucket.inner_size + TABLE_PADDING

    def _collect_in_parallel(self, bint maximize, bint keep_messages):
        cdef Py_ssize_t clique, message_size, i
        cdef double* message
        cdef Bucket bucket = self.bucket

        def compute_message_chunk(Py_ssize_t start, Py_ssize_t stop):
            with nogil:
                bucket.compute_message(start, stop, maximize, message)

        self.message_arrays = [None] * self.cliques.scope_count
        for clique in range(self.cliques.scope_count):
            self.load_bucket(clique)
            message_size = bucket.outer_size * bucket.inner_size
            self.message_arrays[clique] = np.empty(message_size + TABLE_PADDING)
            message = get_address(self.message_arrays[clique])
            memset(message + message_size, 0, TABLE_PADDING * sizeof(double))
            self.messages[clique] = message
            parallel_for(compute_message_chunk, bucket.outer_size, bucket.estimate_nanoseconds())
            if not keep_messages:
                for i in range(self.tables_by_clique.start[clique], self.tables_by_clique.start[clique + 1]):
                    if self.get_sender(i) >= 0:
                        self.message_arrays[self.get_sender(i)] = None

    cdef require_messages(self):
        if self.message_arrays is None:
            raise ValueError("no messages are available; call collect_messages(keep_messages=True) first")

    def distribute_messages(self, Py_ssize_t first_factor=0):
        """After summation, return the marginals over the scopes of the factors from `first_factor` on.

        They are probabilities, laid out like those factors' cells. The messages are freed.
        """
        self.require_messages()
        cdef Py_ssize_t clique_count = self.cliques.scope_count, clique, table, sender, i
        cdef double[::1] marginals = np.zeros(self.factors.cell_count)
        cdef list beliefs = [np.ones(1 + TABLE_PADDING)] * clique_count  # the marginals of the messages' variables
        cdef const double* message
        cdef const double* belief
        cdef Bucket bucket = self.bucket

        def add_marginals_chunk(Py_ssize_t start, Py_ssize_t stop):
            with nogil:
                bucket.add_marginals(start, stop, message, belief)

        marginals.base[self.constant_cells] = 1
        for clique in range(clique_count - 1, -1, -1):
            self.load_bucket(clique)
            for i in range(self.tables_by_clique.start[clique], self.tables_by_clique.start[clique + 1]):
                table = self.tables_by_clique.variable[i]
                sender = self.get_sender(i)
                if sender >= 0:
                    beliefs[sender] = np.zeros(int(self.message_sizes[sender]) + TABLE_PADDING)
                    self.operands[i].marginal = get_address(beliefs[sender])
                elif table >= first_factor:
                    self.operands[i].marginal = &marginals[self.factors.offset[table]]
                else:
                    self.operands[i].marginal = NULL
            message = self.messages[clique]
            belief = get_address(beliefs[clique])
            # Each operand is both read and written, which takes twice as long as a message.
            parallel_for(add_marginals_chunk, bucket.state_count, 2 * bucket.estimate_nanoseconds())
            self.message_arrays[clique] = None
            beliefs[clique] = None
        self.message_arrays = None
        return marginals.base[self.factors.offset[first_factor]:]

    def compute_conditionals(self):
        """After summation, return an equivalent Bayesian network: its families in topological order, and log cells."""
        self.require_messages()
        cdef Py_ssize_t clique_count = self.cliques.scope_count, clique
        cdef Layout families = Layout.from_lists(
            self.cliques.cards, [members[1:] + members[:1] for members in reversed(self.cliques.to_lists())]
        )
        cdef double[::1] log_cells = np.empty(families.cell_count)
        cdef const double* message
        cdef double* log_conditional
        cdef Bucket bucket = self.bucket

        def compute_conditional_chunk(Py_ssize_t start, Py_ssize_t stop):
            with nogil:
                bucket.compute_conditional(start, stop, message, log_conditional)

        for clique in range(clique_count):
            self.load_bucket(clique)
            message = self.messages[clique]
            log_conditional = &log_cells[families.offset[clique_count - 1 - clique]]
            parallel_for(compute_conditional_chunk, bucket.outer_size, bucket.estimate_nanoseconds())
        return families, log_cells.base

    cdef inline void add_state_scores(self, Py_ssize_t clique, int32_t* states, double* scores) noexcept nogil:
        """Add up the clique's operands for each state of its eliminated variable, with the others as in `states`."""
        cdef Py_ssize_t variable = get_scope(self.cliques, clique)[0], first_cell, stride, state_stride, state, i, j
        cdef Operand* operand
        states[variable] = 0
        for i in range(self.tables_by_clique.start[clique], self.tables_by_clique.start[clique + 1]):
            operand = self.operands + i
            first_cell = 0
            stride = 1
            state_stride = 0
            for j in range(operand.length - 1, -1, -1):
                first_cell += stride * states[operand.scope[j]]
                if operand.scope[j] == variable:
                    state_stride += stride
                stride *= self.cliques.card[operand.scope[j]]
            for state in range(self.cliques.card[variable]):
                scores[state] += operand.cells[first_cell + state * state_stride]

    def complete_states(self, int32_t[::1] states, Py_ssize_t free_count):
        """After maximisation, set the first `free_count` eliminated variables to their best states given the others.

        `states` is changed in place. Return, for each state of each of those variables in elimination order, the loss
        in log value if it were chosen instead. It is +inf for the chosen states.
        """
        self.require_messages()
        if not 0 <= free_count <= len(states) == self.cliques.scope_count:
            raise ValueError(f"expected {self.cliques.scope_count} states, and free_count between 0 and that number")
        cdef Py_ssize_t clique, variable, card, state, best_state, offset = 0
        for clique in range(free_count):
            offset += self.cliques.card[get_scope(self.cliques, clique)[0]]
        cdef double[::1] losses = np.zeros(offset)
        cdef double* scores
        cdef double best_score
        with nogil:
            for clique in range(free_count - 1, -1, -1):
                variable = get_scope(self.cliques, clique)[0]
                card = self.cliques.card[variable]
                offset -= card
                scores = &losses[offset]
                self.add_state_scores(clique, &states[0], scores)
                best_state = 0
                for state in range(card):
                    if scores[state] > scores[best_state]:
                        best_state = state
                states[variable] = best_state
                best_score = scores[best_state]
                for state in range(card):
                    scores[state] = INFINITY if state == best_state else best_score - scores[state]
        return losses.base

    def __dealloc__(self):
        PyMem_Free(self.operands)
        PyMem_Free(self.messages)
