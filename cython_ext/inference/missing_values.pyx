"""Bucket elimination (Dechter 1999) over the missing values of each row.

For each row, every missing variable gets a bucket. The bucket adds up the log tables in which its variable is the first
missing one to be eliminated, sliced at the row's observed values, and the messages of its child buckets. It then sums
or maximises its variable out, and sends the result to its parent: the bucket of the next variable in its scope. The
cost depends on the number of missing values and not on the size of the model.

Rows are read as `PackedRows.words`, with code 0 for each missing value. All rows share one elimination order, so a
row's buckets are subsets of the whole model's cliques.
"""

cimport cython
from libc.math cimport INFINITY, NAN, exp, log
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from cython_ext.containers.bits cimport list_set_bits
from cython_ext.containers.scopes cimport IndexTerm, Layout, Scopes, get_scope, get_scope_length
from cython_ext.containers.splitmix cimport draw_uniform
from cython_ext.containers.strides cimport map_cells
from cython_ext.inference.row_words cimport get_code, list_missing_variables, set_code
from cython_ext.runtime.interrupts cimport check_interrupt

import numpy as np

from cython_ext.runtime.threads import parallel_for

cdef enum:
    MAX_BUCKET_LENGTH = 24  # variables; the limit on cells is normally reached first
    # Interrupts are checked at each larger bucket, and otherwise periodically, as a check costs as much as a small one.
    SMALL_BUCKET_CELLS = 64
    INTERRUPT_CHECK_INTERVAL = 32
    PARTIAL_SUM_COUNT = 8  # of expected counts; it is fixed so that rounding does not depend on the thread count
    ROW_CELLS_PER_MODEL_CELL = 16  # added to MAX_ROW_CELLS, so that a large model of low treewidth is not refused

# A row whose buckets need more cells than this is faster to approximate.
MAX_ROW_CELLS = 2**18

# Estimated times, which decide how many threads are used.
cdef const double NANOSECONDS_PER_ROW = 10
cdef const double NANOSECONDS_PER_BUCKET = 40
cdef const double NANOSECONDS_PER_BUCKET_TABLE = 20
cdef const double COMPLETION_TIME_FRACTION = 0.3  # completions often share the elimination of their source row
# Partial sums are used only if the job is longer than allocating and adding them.
cdef const double PARTIAL_SUM_NANOSECONDS_PER_CELL = 50
cdef const double PARTIAL_SUM_OVERHEAD_NANOSECONDS = 1e6


cdef struct Bucket:
    int32_t scope[MAX_BUCKET_LENGTH]  # the last variable is the one eliminated, and the message is over the others
    int32_t length, cell_count
    int32_t first_child, next_sibling, parent  # bucket indices, or -1
    double* table  # after summation, p(last variable | the others); after maximisation, log values
    double* message


@cython.final
cdef class MissingValueEliminator:
    """A product of tables, given as logarithms, to be summed, maximised or sampled over the missing values of rows.

    A row whose buckets exceed `max_cells` cells, or the limit based on MAX_ROW_CELLS, gets the result NaN. It is not
    completed, and adds no counts.
    """

    cdef Layout layout
    cdef Scopes tables_by_variable
    cdef const double[::1] log_cells
    cdef const int32_t[::1] order, rank  # inverse permutations: order[rank[v]] == v
    cdef Py_ssize_t max_cells

    def __init__(self, Layout layout not None, log_cells, order, double max_cells):
        layout.check_cells(log_cells)
        if not np.array_equal(np.sort(order), np.arange(layout.variable_count)):
            raise ValueError(f"order must be a permutation of range({layout.variable_count})")
        self.layout = layout
        self.tables_by_variable = layout.build_incidence()
        self.log_cells = log_cells
        self.order = order
        self.rank = np.argsort(order).astype(np.int32)
        self.max_cells = int(min(max_cells, MAX_ROW_CELLS + ROW_CELLS_PER_MODEL_CELL * layout.cell_count))

    cdef double estimate_nanoseconds(self, rows):
        """Return the estimated time to eliminate the missing values of all rows."""
        table_nanoseconds = NANOSECONDS_PER_BUCKET_TABLE * len(self.layout.variables) / self.layout.variable_count
        bucket_nanoseconds = NANOSECONDS_PER_BUCKET + table_nanoseconds
        return rows.missing_counts.sum() * bucket_nanoseconds + NANOSECONDS_PER_ROW * rows.row_count

    def compute_log_sums(self, rows):
        """For each row, return the log of the sum, over its missing values, of the tables that contain any of them."""
        self.layout.check_cards(rows.cards)
        cdef const uint64_t[:, ::1] words = rows.words, observed_mask = rows.observed_mask.words
        cdef double[::1] log_sums = np.empty(len(words))

        def sum_rows(Py_ssize_t start, Py_ssize_t stop):
            cdef RowBuckets buckets = RowBuckets(self)
            cdef Py_ssize_t row
            with nogil:
                for row in range(start, stop):
                    log_sums[row] = buckets.collect_messages(&words[row, 0], &observed_mask[row, 0], False)

        parallel_for(sum_rows, len(words), self.estimate_nanoseconds(rows))
        return log_sums.base

    def complete_rows(self, rows, const int64_t[::1] row_indices, const uint64_t[::1] seeds):
        """Fill in the missing values of each row_indices[i]: sampled with seeds[i], or the mode if `seeds` is None.

        Return the completed rows as words, and the log sum or log maximum of each. Consecutive equal indices share
        one elimination.
        """
        self.layout.check_cards(rows.cards)
        cdef bint maximize = seeds is None
        if np.min(row_indices, initial=0) < 0:
            raise ValueError(f"row_indices must be non-negative, got {np.min(row_indices)}")
        if not maximize and len(seeds) != len(row_indices):
            raise ValueError(f"expected {len(row_indices)} seeds, got {len(seeds)}")
        cdef const uint64_t[:, ::1] words = rows.words, observed_mask = rows.observed_mask.words
        cdef uint64_t[:, ::1] completions = rows.words[np.asarray(row_indices)]
        cdef double[::1] log_values = np.empty(len(row_indices))

        def complete_chunk(Py_ssize_t start, Py_ssize_t stop):
            cdef RowBuckets buckets = RowBuckets(self)
            cdef Py_ssize_t i, row
            with nogil:
                for i in range(start, stop):
                    row = row_indices[i]
                    if i > start and row == row_indices[i - 1]:
                        log_values[i] = log_values[i - 1]
                    else:
                        log_values[i] = buckets.collect_messages(&words[row, 0], &observed_mask[row, 0], maximize)
                    if log_values[i] > -INFINITY:  # false for NaN too
                        buckets.assign_missing_values(&completions[i, 0], maximize, 0 if maximize else seeds[i])

        row_nanoseconds = self.estimate_nanoseconds(rows) / max(1, rows.row_count)
        parallel_for(complete_chunk, len(row_indices), COMPLETION_TIME_FRACTION * row_nanoseconds * len(row_indices))
        return completions.base, log_values.base

    def compute_expected_counts(self, rows, const double[::1] weights):
        """Return the expected counts that the weighted rows add to the tables in which they have a missing value."""
        self.layout.check_cards(rows.cards)
        cdef const uint64_t[:, ::1] words = rows.words, observed_mask = rows.observed_mask.words
        if len(weights) != len(words):
            raise ValueError(f"expected {len(words)} weights, got {len(weights)}")
        nanoseconds = self.estimate_nanoseconds(rows)
        overhead = PARTIAL_SUM_NANOSECONDS_PER_CELL * self.layout.cell_count + PARTIAL_SUM_OVERHEAD_NANOSECONDS
        cdef Py_ssize_t part_count = PARTIAL_SUM_COUNT if nanoseconds > overhead else 1
        cdef double[:, ::1] partial_counts = np.zeros((part_count, self.layout.cell_count))

        def count_parts(Py_ssize_t start, Py_ssize_t stop):
            cdef RowBuckets buckets = RowBuckets(self)
            cdef Py_ssize_t part, row, row_count = len(words)
            with nogil:
                for part in range(start, stop):
                    for row in range(row_count * part // part_count, row_count * (part + 1) // part_count):
                        if not weights[row] > 0:
                            continue
                        if buckets.collect_messages(&words[row, 0], &observed_mask[row, 0], False) > -INFINITY:
                            buckets.add_expected_counts(weights[row], &partial_counts[part, 0])

        parallel_for(count_parts, part_count, 2 * nanoseconds)  # an upward and a downward pass
        return partial_counts.base.sum(axis=0)


@cython.final
cdef class RowBuckets:
    """One thread's workspace, which holds the buckets of the row last passed to `collect_messages`."""

    cdef MissingValueEliminator model
    cdef Layout layout
    cdef tuple arrays  # owns the memory of the pointers below
    cdef Bucket* buckets  # in elimination order, so children precede their parents
    cdef int32_t* bucket_variables
    cdef int32_t* bucket_by_variable  # -1 for an observed variable
    cdef Py_ssize_t bucket_count
    cdef double* arena  # the tables and messages of the buckets
    cdef uint32_t* offsets  # the output of `map_to_scope` and `map_to_table`
    cdef int64_t* strides  # all 0 between uses
    cdef uint64_t* rank_bitset  # all 0 between uses
    cdef const uint64_t* row

    def __init__(self, MissingValueEliminator model not None):
        cdef Py_ssize_t variable_count = model.layout.variable_count
        cdef uint64_t[::1] buckets = np.empty(variable_count * sizeof(Bucket) // sizeof(uint64_t), np.uint64)
        cdef int32_t[::1] bucket_variables = np.empty(variable_count, np.int32)
        cdef int32_t[::1] bucket_by_variable = np.full(variable_count, -1, np.int32)
        cdef double[::1] arena = np.empty(2 * model.max_cells)
        cdef uint32_t[::1] offsets = np.empty(model.max_cells, np.uint32)
        cdef int64_t[::1] strides = np.zeros(variable_count, np.int64)
        cdef uint64_t[::1] rank_bitset = np.zeros(variable_count // 64 + 1, np.uint64)
        self.model = model
        self.layout = model.layout
        self.arrays = (buckets, bucket_variables, bucket_by_variable, arena, offsets, strides, rank_bitset)
        self.buckets = <Bucket*>&buckets[0]
        self.bucket_variables = &bucket_variables[0]
        self.bucket_by_variable = &bucket_by_variable[0]
        self.arena = &arena[0]
        self.offsets = &offsets[0]
        self.strides = &strides[0]
        self.rank_bitset = &rank_bitset[0]

    cdef inline void create_buckets(self, const uint64_t* observed_mask) noexcept nogil:
        """Assign a bucket to each missing variable of two or more states. A bitset of ranks sorts them."""
        cdef Py_ssize_t i, word, rank, variable, variable_count = self.layout.variable_count
        for i in range(self.bucket_count):
            self.bucket_by_variable[self.bucket_variables[i]] = -1
        for i in range(list_missing_variables(observed_mask, variable_count, self.bucket_variables)):
            variable = self.bucket_variables[i]
            rank = self.model.rank[variable]
            self.rank_bitset[rank >> 6] |= <uint64_t>(self.layout.card[variable] > 1) << (rank & 63)
        cdef int32_t* ranks = self.bucket_variables
        self.bucket_count = 0
        for word in range(variable_count // 64 + 1):
            self.bucket_count += list_set_bits(self.rank_bitset[word], 64 * word, ranks + self.bucket_count)
            self.rank_bitset[word] = 0
        for i in range(self.bucket_count):
            variable = self.model.order[ranks[i]]
            self.bucket_variables[i] = variable
            self.bucket_by_variable[variable] = i
            self.buckets[i].first_child = -1

    cdef inline bint owns_table(self, Py_ssize_t bucket_index, Py_ssize_t table) noexcept nogil:
        """Return whether no earlier bucket eliminates a variable of `table`."""
        cdef Py_ssize_t i
        for i in range(self.layout.start[table], self.layout.start[table + 1]):
            if 0 <= self.bucket_by_variable[self.layout.variable[i]] < bucket_index:
                return False
        return True

    cdef inline bint extend_scope(
        self, Py_ssize_t bucket_index, const int32_t* scope, Py_ssize_t length
    ) noexcept nogil:
        """Add the variables of `scope` that later buckets eliminate. Return False if the bucket gets too large."""
        cdef Bucket* bucket = self.buckets + bucket_index
        cdef Py_ssize_t i
        cdef int32_t variable
        for i in range(length):
            variable = scope[i]
            if self.bucket_by_variable[variable] <= bucket_index or contains_variable(bucket, variable):
                continue
            if bucket.length + 1 == MAX_BUCKET_LENGTH:
                return False
            if bucket.cell_count > self.model.max_cells // self.layout.card[variable]:
                return False
            bucket.scope[bucket.length] = variable
            bucket.length += 1
            bucket.cell_count *= self.layout.card[variable]
            if bucket.parent < 0 or self.bucket_by_variable[variable] < bucket.parent:
                bucket.parent = self.bucket_by_variable[variable]
        return True

    cdef inline bint build_scope(self, Py_ssize_t bucket_index) noexcept nogil:
        """Set a bucket's scope, size and parent from its tables and children. Return False if it is too large."""
        cdef Bucket* bucket = self.buckets + bucket_index
        cdef Py_ssize_t variable = self.bucket_variables[bucket_index], table, i
        cdef const int32_t* tables = get_scope(self.model.tables_by_variable, variable)
        bucket.length = 0
        bucket.cell_count = self.layout.card[variable]
        bucket.parent = -1
        for i in range(get_scope_length(self.model.tables_by_variable, variable)):
            table = tables[i]
            if not self.owns_table(bucket_index, table):
                continue
            if not self.extend_scope(bucket_index, get_scope(self.layout, table), get_scope_length(self.layout, table)):
                return False
        cdef Py_ssize_t child = bucket.first_child
        while child >= 0:
            if not self.extend_scope(bucket_index, self.buckets[child].scope, self.buckets[child].length):
                return False
            child = self.buckets[child].next_sibling
        bucket.scope[bucket.length] = variable
        bucket.length += 1
        return True

    cdef inline void map_to_scope(self, const Bucket* bucket, const int32_t* scope, Py_ssize_t length) noexcept nogil:
        """Set offsets[c] to the index of the bucket's cell c in a table over `scope`."""
        map_cells(bucket.scope, bucket.length, scope, length, self.layout.card, self.strides, self.offsets)

    cdef inline Py_ssize_t map_to_table(self, const Bucket* bucket, Py_ssize_t table) noexcept nogil:
        """Set `offsets` for one of the model's tables, and return the cell of the row, to which they are relative."""
        cdef Py_ssize_t row_cell = self.layout.offset[table], i
        cdef IndexTerm term
        for i in range(self.layout.first_term[table], self.layout.first_term[table + 1]):
            term = self.layout.term[i]
            row_cell += (self.row[term.plane >> 6] >> (term.plane & 63) & 1) * term.stride
        self.map_to_scope(bucket, get_scope(self.layout, table), get_scope_length(self.layout, table))
        return row_cell

    cdef inline void fill_table(self, Py_ssize_t bucket_index) noexcept nogil:
        """Set a bucket's table to the sum of its log tables and its children's messages."""
        cdef Bucket* bucket = self.buckets + bucket_index
        cdef Py_ssize_t variable = self.bucket_variables[bucket_index], row_cell, cell, i
        cdef const int32_t* tables = get_scope(self.model.tables_by_variable, variable)
        memset(bucket.table, 0, bucket.cell_count * sizeof(double))
        for i in range(get_scope_length(self.model.tables_by_variable, variable)):
            if self.owns_table(bucket_index, tables[i]):
                row_cell = self.map_to_table(bucket, tables[i])
                for cell in range(bucket.cell_count):
                    bucket.table[cell] += self.model.log_cells[row_cell + self.offsets[cell]]
        cdef Py_ssize_t child = bucket.first_child
        while child >= 0:
            self.map_to_scope(bucket, self.buckets[child].scope, self.buckets[child].length - 1)
            for cell in range(bucket.cell_count):
                bucket.table[cell] += self.buckets[child].message[self.offsets[cell]]
            child = self.buckets[child].next_sibling

    cdef double collect_messages(
        self, const uint64_t* row, const uint64_t* observed_mask, bint maximize
    ) except? -1 nogil:
        """Eliminate the row's missing variables. Return the log sum or log maximum, or NaN if it is too large."""
        cdef Py_ssize_t index, card, context, context_count, total_cells = 0
        cdef double* unused_memory = self.arena
        cdef double log_value = 0
        cdef Bucket* bucket
        self.row = row
        self.create_buckets(observed_mask)
        for index in range(self.bucket_count):
            bucket = self.buckets + index
            if not self.build_scope(index):
                return NAN
            total_cells += bucket.cell_count
            if total_cells > self.model.max_cells:
                return NAN
            if bucket.cell_count > SMALL_BUCKET_CELLS or (index + 1) % INTERRUPT_CHECK_INTERVAL == 0:
                check_interrupt()
            card = self.layout.card[self.bucket_variables[index]]
            context_count = bucket.cell_count // card
            bucket.table = unused_memory
            bucket.message = bucket.table + bucket.cell_count
            unused_memory = bucket.message + context_count
            self.fill_table(index)
            for context in range(context_count):
                bucket.message[context] = eliminate_variable(bucket.table + context * card, card, maximize)
            if bucket.parent < 0:
                log_value += bucket.message[0]
            else:
                bucket.next_sibling = self.buckets[bucket.parent].first_child
                self.buckets[bucket.parent].first_child = index
        return log_value

    cdef void assign_missing_values(self, uint64_t* row, bint maximize, uint64_t rng_state) noexcept nogil:
        """Write a mode or a sample into `row`, in reverse elimination order. `maximize` must match the messages."""
        cdef Py_ssize_t index, context, state, card, i
        cdef Bucket* bucket
        for index in range(self.bucket_count - 1, -1, -1):
            bucket = self.buckets + index
            card = self.layout.card[self.bucket_variables[index]]
            context = 0
            for i in range(bucket.length - 1):
                context = context * self.layout.card[bucket.scope[i]] + get_code(self.layout, row, bucket.scope[i])
            if maximize:
                state = find_max_state(bucket.table + context * card, card)
            else:
                state = sample_state(bucket.table + context * card, card, draw_uniform(&rng_state))
            set_code(self.layout, row, self.bucket_variables[index], state)

    cdef void add_expected_counts(self, double weight, double* counts) noexcept nogil:
        """Add `weight` times the row's posterior marginals to `counts`, after summation.

        This downward pass overwrites each message with the weight of its contexts, and each table with that of its
        cells.
        """
        cdef Py_ssize_t index, variable, card, context, state, row_cell, cell, child_index, message_size, i
        cdef Bucket* bucket
        cdef Bucket* child
        cdef const int32_t* tables
        for index in range(self.bucket_count - 1, -1, -1):
            bucket = self.buckets + index
            variable = self.bucket_variables[index]
            card = self.layout.card[variable]
            if bucket.parent < 0:
                bucket.message[0] = weight
            for context in range(bucket.cell_count // card):
                for state in range(card):
                    bucket.table[context * card + state] *= bucket.message[context]
            tables = get_scope(self.model.tables_by_variable, variable)
            for i in range(get_scope_length(self.model.tables_by_variable, variable)):
                if self.owns_table(index, tables[i]):
                    row_cell = self.map_to_table(bucket, tables[i])
                    for cell in range(bucket.cell_count):
                        counts[row_cell + self.offsets[cell]] += bucket.table[cell]
            child_index = bucket.first_child
            while child_index >= 0:
                child = self.buckets + child_index
                message_size = child.cell_count // self.layout.card[self.bucket_variables[child_index]]
                self.map_to_scope(bucket, child.scope, child.length - 1)
                memset(child.message, 0, message_size * sizeof(double))
                for cell in range(bucket.cell_count):
                    child.message[self.offsets[cell]] += bucket.table[cell]
                child_index = child.next_sibling


cdef inline bint contains_variable(const Bucket* bucket, int32_t variable) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(bucket.length):
        if bucket.scope[i] == variable:
            return True
    return False


cdef inline double eliminate_variable(double* cells, Py_ssize_t card, bint maximize) noexcept nogil:
    """Return the maximum of the log values in `cells`; or else their log-sum-exp, replacing them by their softmax."""
    cdef Py_ssize_t state
    cdef double maximum = cells[0], total = 0
    for state in range(1, card):
        maximum = max(maximum, cells[state])
    if maximize:
        return maximum
    if maximum == -INFINITY:
        memset(cells, 0, card * sizeof(double))
        return maximum
    for state in range(card):
        cells[state] = 1 if cells[state] == maximum else exp(cells[state] - maximum)
        total += cells[state]
    for state in range(card):
        cells[state] /= total
    return maximum + log(total)


cdef inline Py_ssize_t find_max_state(const double* values, Py_ssize_t card) noexcept nogil:
    cdef Py_ssize_t state, best_state = 0
    for state in range(1, card):
        if values[state] > values[best_state]:
            best_state = state
    return best_state


cdef inline Py_ssize_t sample_state(const double* probabilities, Py_ssize_t card, double variate) noexcept nogil:
    """Invert the cumulative distribution at a uniform variate. Rounding never selects a state of probability 0."""
    cdef Py_ssize_t state, selected = 0
    for state in range(card):
        if probabilities[state] > 0 and variate >= 0:
            selected = state
            variate -= probabilities[state]
    return selected
