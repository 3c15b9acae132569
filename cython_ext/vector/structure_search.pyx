"""Greedy hill climbing on the structure of a Bayesian network.

The score is a sum over families, so the gain of adding or removing each arc is cached, and a move rescores only the one
or two families that it changes. Each child's best move is cached too. Another move can make it create a cycle, so it
is selected again before it is applied.

At a local optimum two further moves can be tried: replacing one parent by another, and reversing a covered arc, which
leaves the model unchanged but can enable other moves (Chickering 1995).
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, uint8_t, uint64_t
from libc.string cimport memset

from cython_ext.containers.bits cimport list_set_bits
from cython_ext.runtime.interrupts cimport check_interrupt
from cython_ext.vector.family_scores cimport MAX_FAMILY_CELLS, FamilyScores

import numpy as np

from cython_ext.runtime.resources import require_memory
from cython_ext.vector.family_cache import FamilyCache

cdef enum:
    MAX_INITIAL_CELLS = 1 << 30  # of a family given to `set_arcs`; `FamilyScores` indexes cells with 32-bit integers
    TREE_MEMORY_FACTOR = 5  # the matrix of gains, and those of an estimated four leaves for each variable

# Gains within this tolerance are equal. The second part covers rounding error, which grows with the total weight.
cdef const double ABSOLUTE_TOLERANCE = 1e-6
cdef const double TOLERANCE_PER_WEIGHT = 1e-11


@cython.final
cdef class StructureSearch:
    """Maximises the score less a penalty for each free parameter. Call `set_arcs`, and then `apply_moves`.

    Parameters
    ----------
    scores : FamilyScores
    parameter_penalty : float
    max_parents : int
    uses_trees : bool
        Whether a variable's contexts are the leaves of a decision tree, in which case a move splits a leaf.
    is_acyclic : bool
        If False, each variable selects its parents independently, as in a dependency network.
    allows_removal : bool
        Whether arcs can be removed and reversed. It is ignored with `uses_trees`.
    constraints : ndarray of int8, optional
        constraints[child, parent] is -1 for an arc that must not be added, and 1 for one that must not be removed.

    Attributes
    ----------
    parents : list of list of int
    leaves : list of list of tuple
        The leaves of each variable's tree. A leaf is its path, a tuple of (variable, state) pairs.
    moves : list of tuple
        The applied moves, as (gain, parent, child).
    """

    cdef FamilyScores scores
    cdef object cache
    cdef const int32_t[::1] cards
    cdef const int8_t[:, ::1] constraints
    cdef double parameter_penalty, tolerance
    cdef Py_ssize_t variable_count, max_parents
    cdef bint uses_trees, is_acyclic, allows_removal

    cdef readonly list parents, leaves, moves
    cdef uint64_t[:, ::1] children  # a bitset for each variable
    # gains[child, v] is the gain of adding the arc from v, or of removing it if it exists. With trees it is that of
    # the best split on v. It is -inf for a move that is not allowed, apart from cycles.
    cdef double[:, ::1] gains
    cdef list leaf_gains  # for each scored leaf of each variable, the unpenalised gain of each split
    # Each child's best move. The parent is -1 if no move has a positive gain.
    cdef double[::1] best_gains
    cdef int32_t[::1] best_parents
    cdef uint8_t[::1] is_best_reversal
    cdef Py_ssize_t first_unscored_child  # during `set_arcs`
    cdef set tried_families, reversed_arcs  # the escape moves that are not to be repeated
    cdef uint64_t[::1] descendants  # the output of `mark_descendants`, a bitset
    cdef int32_t[::1] stack

    def __init__(
        self, FamilyScores scores not None, double parameter_penalty, max_parents, uses_trees, is_acyclic,
        allows_removal, constraints=None,
    ):
        cdef Py_ssize_t variable_count = scores.variable_count
        require_memory(
            sizeof(double) * variable_count**2 * (TREE_MEMORY_FACTOR if uses_trees else 1),
            f"Comparing all pairs of {variable_count:,} columns",
        )
        if constraints is not None and constraints.shape != (variable_count, variable_count):
            raise ValueError(f"constraints must have shape {(variable_count, variable_count)}, not {constraints.shape}")
        self.scores = scores
        self.cache = FamilyCache(scores)
        self.cards = scores.singletons.cards
        self.constraints = constraints
        self.parameter_penalty = parameter_penalty
        self.tolerance = ABSOLUTE_TOLERANCE + TOLERANCE_PER_WEIGHT * np.sum(scores.weights)
        self.variable_count = variable_count
        self.max_parents = max_parents
        self.uses_trees = uses_trees
        self.is_acyclic = is_acyclic
        self.allows_removal = allows_removal and not uses_trees
        self.parents = [[] for _ in range(variable_count)]
        self.leaves = [[()] for _ in range(variable_count)]
        self.moves = []
        self.children = np.zeros((variable_count, variable_count // 64 + 1), np.uint64)
        self.gains = np.empty((variable_count, variable_count))
        self.leaf_gains = [[] for _ in range(variable_count)]
        self.best_gains = np.empty(variable_count)
        self.best_parents = np.zeros(variable_count, np.int32)
        self.is_best_reversal = np.zeros(variable_count, np.uint8)
        self.tried_families = set()
        self.reversed_arcs = set()
        self.descendants = np.zeros(self.children.shape[1], np.uint64)
        self.stack = np.zeros(variable_count, np.int32)

    cdef inline bint has_arc(self, Py_ssize_t parent, Py_ssize_t child) noexcept:
        return self.children[parent, child >> 6] >> (child & 63) & 1

    cdef inline bint is_forbidden(self, Py_ssize_t parent, Py_ssize_t child) noexcept:
        return self.constraints is not None and self.constraints[child, parent] < 0

    cdef inline bint is_required(self, Py_ssize_t parent, Py_ssize_t child) noexcept:
        return self.constraints is not None and self.constraints[child, parent] > 0

    cdef toggle_arc(self, int parent, int child):
        if self.has_arc(parent, child):
            self.parents[child].remove(parent)
        else:
            self.parents[child].append(parent)
        self.children[parent, child >> 6] ^= 1ULL << (child & 63)

    cdef reverse_arc(self, int parent, int child):
        """Reverse an arc, and rescore both families."""
        self.toggle_arc(parent, child)
        self.toggle_arc(child, parent)
        self.update_gains(parent)
        self.update_gains(child)

    cdef void mark_descendants(self, int root, int ignored_child) noexcept:
        """Mark `root` and its descendants, ignoring its arc to `ignored_child` (or -1). If cyclic, mark only `root`."""
        cdef Py_ssize_t stack_length = 1, variable, word
        cdef uint64_t unvisited
        memset(&self.descendants[0], 0, self.descendants.shape[0] * sizeof(uint64_t))
        self.descendants[root >> 6] = 1ULL << (root & 63)
        self.stack[0] = root
        while stack_length and self.is_acyclic:
            stack_length -= 1
            variable = self.stack[stack_length]
            for word in range(self.descendants.shape[0]):
                unvisited = self.children[variable, word] & ~self.descendants[word]
                if variable == root and word == ignored_child >> 6:
                    unvisited &= ~(1ULL << (ignored_child & 63))
                self.descendants[word] |= unvisited
                stack_length += list_set_bits(unvisited, 64 * word, &self.stack[0] + stack_length)

    cdef inline bint is_descendant(self, Py_ssize_t variable) noexcept:
        return self.descendants[variable >> 6] >> (variable & 63) & 1

    cdef double count_family_cells(self, int child):
        cdef double cell_count = self.cards[child]
        cdef int parent
        for parent in self.parents[child]:
            cell_count *= self.cards[parent]
        return cell_count

    cdef tuple make_request(self, int child, list parents):
        """Return the `FamilyCache` request for all moves from this family."""
        return child, tuple(parents), len(parents) < self.max_parents, self.allows_removal

    cdef tuple make_replacement_request(self, int child, int removed_parent):
        """Return the `FamilyCache` request for the additions to a family after one parent is removed."""
        return child, tuple([parent for parent in self.parents[child] if parent != removed_parent]), True, False

    def _predict_initial_requests(self):
        for child in range(self.first_unscored_child, self.variable_count):
            yield self.make_request(child, self.parents[child])

    def _predict_addition_requests(self):
        for child in np.argsort(np.negative(self.best_gains)).tolist():
            parent = self.best_parents.base[child].item()
            if self.best_gains.base[child] > 0 and parent not in self.parents[child]:
                yield self.make_request(child, [*self.parents[child], parent])

    def _predict_replacement_requests(self):
        for child, parents in enumerate(self.parents):
            if (child, frozenset(parents)) not in self.tried_families:
                for parent in parents:
                    yield self.make_replacement_request(child, parent)

    cdef update_gains(self, int child, predict_requests=None):
        """Recompute gains[child], after its family has changed."""
        if self.uses_trees:
            self.update_split_gains(child)
        else:
            self.update_arc_gains(child, predict_requests or self._predict_addition_requests)

    cdef penalize_additions(self, int child, double context_penalty):
        """Charge each addition in gains[child] for its new contexts, and exclude those that are not allowed."""
        cdef double* gains = &self.gains[child, 0]
        cdef double cell_count = self.count_family_cells(child)
        cdef bint is_full = len(self.parents[child]) >= self.max_parents
        cdef bint exceeds_limits
        cdef Py_ssize_t variable
        for variable in range(self.variable_count):
            gains[variable] -= context_penalty * (self.cards[variable] - 1)
            exceeds_limits = is_full or cell_count * self.cards[variable] > MAX_FAMILY_CELLS
            if (exceeds_limits and not self.has_arc(variable, child)) or self.is_forbidden(variable, child):
                gains[variable] = -INFINITY

    cdef update_arc_gains(self, int child, predict_requests):
        cdef list parents = self.parents[child]
        cdef double context_count = self.count_family_cells(child) / self.cards[child]
        cdef double penalty = self.parameter_penalty * (self.cards[child] - 1) * context_count  # of the current table
        cdef double[::1] addition_gains
        cdef Py_ssize_t parent
        if self.allows_removal or len(parents) < self.max_parents:
            addition_gains, removal_gains = self.cache.get_gains(self.make_request(child, parents), predict_requests)
            self.gains[child, :] = addition_gains
        self.penalize_additions(child, penalty)
        for index, parent in enumerate(parents):
            if self.allows_removal and not self.is_required(parent, child):
                self.gains[child, parent] = removal_gains[index] + penalty - penalty / self.cards[parent]
            else:
                self.gains[child, parent] = -INFINITY

    cdef update_split_gains(self, int child):
        cdef list leaf_gains = self.leaf_gains[child]
        cdef double* gains = &self.gains[child, 0]
        cdef double[::1] split_gains
        cdef Py_ssize_t variable
        for path in self.leaves[child][len(leaf_gains):]:  # the new leaves are the last
            leaf_gains.append(np.empty(self.variable_count))
            split_gains = leaf_gains[len(leaf_gains) - 1]
            self.scores.score_family(child, [], path, &split_gains[0])
            for variable, _ in path:
                split_gains[variable] = -INFINITY
        self.gains[child, :] = -INFINITY
        for split_gains in leaf_gains:
            for variable in range(self.variable_count):
                gains[variable] = max(gains[variable], split_gains[variable])
        self.penalize_additions(child, self.parameter_penalty * (self.cards[child] - 1))

    cdef select_move(self, int child):
        """Record the best move on the arcs into `child` that creates no cycle. Ties go to the lowest variable."""
        cdef const double* gains = &self.gains[child, 0]
        cdef double best_gain = 0, reversal_gain
        cdef Py_ssize_t variable
        self.best_parents[child] = -1
        self.is_best_reversal[child] = False
        self.mark_descendants(child, -1)
        for variable in range(self.variable_count):
            if gains[variable] > best_gain + self.tolerance and not self.is_descendant(variable):
                best_gain = gains[variable]
                self.best_parents[child] = variable
        if self.allows_removal and self.is_acyclic:
            for variable in self.parents[child]:
                reversal_gain = gains[variable] + self.gains[variable, child]
                if reversal_gain > best_gain + self.tolerance:
                    self.mark_descendants(variable, child)
                    if not self.is_descendant(child):
                        best_gain = reversal_gain
                        self.best_parents[child] = variable
                        self.is_best_reversal[child] = True
        self.best_gains[child] = best_gain

    cdef split_leaf(self, int child, int variable):
        """Split the leaf of `child` that gains most from `variable`."""
        cdef list leaves = self.leaves[child], leaf_gains = self.leaf_gains[child]
        leaf = np.argmax([gains[variable] for gains in leaf_gains])
        path = leaves.pop(leaf)
        leaf_gains.pop(leaf)
        leaves.extend([(*path, (variable, state)) for state in range(self.cards[variable])])
        if not self.has_arc(variable, child):
            self.toggle_arc(variable, child)

    cdef apply_best_move(self, int child):
        cdef int parent = self.best_parents[child]
        self.moves.append((self.best_gains[child], parent, child))
        if self.is_best_reversal[child]:
            self.reverse_arc(parent, child)
        elif self.uses_trees:
            self.split_leaf(child, parent)
            self.update_gains(child)
        else:
            self.toggle_arc(parent, child)
            self.update_gains(child)
        self.select_move(child)
        self.select_move(parent)

    cdef bint replace_parent(self, int child) except -1:
        """Apply the best replacement of one parent by another, if it has a positive gain. Return whether it has."""
        cdef double[::1] addition_gains
        cdef double best_gain = self.tolerance, gain, cell_count, penalty
        cdef int old_parent = -1, new_parent = -1, parent, variable
        self.mark_descendants(child, -1)
        for parent in self.parents[child]:
            if self.gains[child, parent] == -INFINITY:
                continue
            request = self.make_replacement_request(child, parent)
            addition_gains = self.cache.get_gains(request, self._predict_replacement_requests)[0]
            cell_count = self.count_family_cells(child) / self.cards[parent]
            penalty = self.parameter_penalty * cell_count * (1 - 1.0 / self.cards[child])
            for variable in range(self.variable_count):
                gain = self.gains[child, parent] + addition_gains[variable] - penalty * (self.cards[variable] - 1)
                if not (gain > best_gain and cell_count * self.cards[variable] <= MAX_FAMILY_CELLS):
                    continue
                if self.is_descendant(variable) or self.has_arc(variable, child) or self.is_forbidden(variable, child):
                    continue
                best_gain = gain
                old_parent = parent
                new_parent = variable
        if new_parent < 0:
            return False
        self.moves.append((best_gain, new_parent, child))
        self.toggle_arc(old_parent, child)
        self.toggle_arc(new_parent, child)
        self.update_gains(child)
        return True

    cdef bint reverse_covered_arc(self, int child) except -1:
        """Reverse an arc into `child` whose endpoints have the same other parents, if there is an untried one."""
        cdef int parent
        for parent in self.parents[child]:
            if {parent, *self.parents[parent]} != set(self.parents[child]) or (parent, child) in self.reversed_arcs:
                continue
            gain = self.gains[child, parent] + self.gains[parent, child]
            if gain > -self.tolerance:
                self.reversed_arcs.update([(parent, child), (child, parent)])
                self.moves.append((gain, parent, child))
                self.reverse_arc(parent, child)
                return True
        return False

    cdef bint escape_local_optimum(self) except -1:
        """Apply one replacement or covered reversal, and return whether there was one. Each is tried only once."""
        cdef int child
        for child in range(self.variable_count):
            check_interrupt()
            family = (child, frozenset(self.parents[child]))
            if family not in self.tried_families:
                is_changed = self.replace_parent(child)
                self.tried_families.add(family)
                if is_changed:
                    return True
        for child in range(self.variable_count):
            if self.reverse_covered_arc(child):
                return True
        return False

    def set_arcs(self, arcs):
        """Start from these (parent, child) arcs, skipping any that would create a cycle or too large a table."""
        cdef int child, parent
        for parent, child in arcs:
            if not (0 <= parent < self.variable_count and 0 <= child < self.variable_count):
                raise ValueError(f"arc ({parent}, {child}) is out of range for {self.variable_count} variables")
            self.mark_descendants(child, -1)
            if self.is_descendant(parent) or self.has_arc(parent, child):
                continue
            if self.count_family_cells(child) * self.cards[parent] < MAX_INITIAL_CELLS:
                self.toggle_arc(parent, child)
        for child in range(self.variable_count):
            check_interrupt()
            self.first_unscored_child = child
            self.update_gains(child, self._predict_initial_requests)
        for child in range(self.variable_count):
            self.select_move(child)

    def apply_moves(self, Py_ssize_t max_moves, bint escapes=False):
        """Apply the best move until none has a positive gain, or `moves` has `max_moves` entries.

        With `escapes`, the search continues from a local optimum by replacements and covered reversals.
        """
        cdef int child, variable
        cdef double cached_gain
        cdef bint are_moves_current = False
        while len(self.moves) < max_moves:
            check_interrupt()
            child = 0
            for variable in range(self.variable_count):
                if self.best_gains[variable] > self.best_gains[child] + self.tolerance:
                    child = variable
            cached_gain = self.best_gains[child]
            if cached_gain <= 0:
                if not self.allows_removal:
                    return
                if are_moves_current and not (escapes and self.escape_local_optimum()):
                    return
                for variable in range(self.variable_count):  # a removal can enable moves that used to create a cycle
                    self.select_move(variable)
                are_moves_current = True
                continue
            self.select_move(child)
            if self.best_parents[child] >= 0 and self.best_gains[child] >= cached_gain - self.tolerance:
                self.apply_best_move(child)
                are_moves_current = False
