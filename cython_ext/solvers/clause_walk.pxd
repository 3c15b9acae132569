# The state that the local searches on clauses share; clause_walk.pyx describes them.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from cython_ext.containers.scopes cimport Scopes
from cython_ext.containers.splitmix cimport draw_index


cdef enum:
    PRIMARY = 0  # the hard clauses, or all clauses if none is hard
    SECONDARY = 1


cdef struct ClauseState:
    int32_t true_count  # the number of true literals
    int32_t critical_variable  # the XOR of their variables, and so the variable itself if there is just one


cdef struct IndexedSet:
    # A set of small integers, with insertion, removal and random sampling in constant time.
    int32_t* items
    int32_t* positions  # the index in `items` of each integer, or -1
    Py_ssize_t length


cdef inline void insert_item(IndexedSet* members, int32_t item) noexcept nogil:
    members.items[members.length] = item
    members.positions[item] = members.length
    members.length += 1


cdef inline void remove_item(IndexedSet* members, int32_t item) noexcept nogil:
    members.length -= 1
    cdef int32_t last_item = members.items[members.length], position = members.positions[item]
    members.items[position] = last_item
    members.positions[last_item] = position
    members.positions[item] = -1


cdef class ClauseWalk:
    cdef Scopes clauses, clauses_by_literal
    cdef Py_ssize_t variable_count, hard_count, primary_count
    cdef const uint64_t[::1] weights
    cdef uint8_t[::1] assignment, best_assignment
    # The variables flipped since the best assignment. Recording stops at `variable_count` of them.
    cdef int32_t[::1] flip_log
    cdef Py_ssize_t flip_log_length
    cdef ClauseState* clause_states
    cdef IndexedSet unsatisfied[2]  # PRIMARY and SECONDARY
    cdef list arrays  # owns the memory from `allocate_indices`
    cdef uint64_t cost, best_cost  # the weight of the unsatisfied clauses
    cdef int64_t violation_count, best_violation_count  # the number of unsatisfied hard clauses
    cdef uint64_t rng_state
    cdef int64_t operation_count
    cdef bint has_new_best

    cdef int32_t* allocate_indices(self, Py_ssize_t length) except NULL
    cdef void initialize_scores(self) noexcept nogil
    cdef void run_step(self) noexcept nogil


cdef inline int get_tier(ClauseWalk walk, Py_ssize_t clause) noexcept nogil:
    """Return PRIMARY or SECONDARY."""
    return clause >= walk.primary_count


cdef inline void mark_unsatisfied(ClauseWalk walk, int32_t clause) noexcept nogil:
    insert_item(&walk.unsatisfied[get_tier(walk, clause)], clause)
    walk.cost += walk.weights[clause]
    walk.violation_count += clause < walk.hard_count


cdef inline void mark_satisfied(ClauseWalk walk, int32_t clause) noexcept nogil:
    remove_item(&walk.unsatisfied[get_tier(walk, clause)], clause)
    walk.cost -= walk.weights[clause]
    walk.violation_count -= clause < walk.hard_count


cdef inline Py_ssize_t draw_unsatisfied_clause(ClauseWalk walk) noexcept nogil:
    """Return a random unsatisfied clause, which is primary if any is."""
    cdef IndexedSet* clauses = &walk.unsatisfied[PRIMARY if walk.unsatisfied[PRIMARY].length else SECONDARY]
    return clauses.items[draw_index(&walk.rng_state, clauses.length)]


cdef inline void record_flip(ClauseWalk walk, int32_t variable) noexcept nogil:
    """Log a completed flip, and update the best assignment if it is improved, in amortised constant time."""
    cdef Py_ssize_t i, changed_variable
    walk.flip_log[walk.flip_log_length] = variable
    walk.flip_log_length += walk.flip_log_length < walk.variable_count
    if walk.violation_count > walk.best_violation_count:
        return
    if walk.violation_count == walk.best_violation_count and walk.cost >= walk.best_cost:
        return
    cdef bint is_log_full = walk.flip_log_length == walk.variable_count
    for i in range(walk.flip_log_length):
        changed_variable = i if is_log_full else walk.flip_log[i]
        walk.best_assignment[changed_variable] = walk.assignment[changed_variable]
    walk.best_violation_count = walk.violation_count
    walk.best_cost = walk.cost
    walk.flip_log_length = 0
    walk.has_new_best = True
