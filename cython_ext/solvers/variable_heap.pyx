"""The VSIDS branching heuristic (Moskewicz et al. 2001): variables ordered by their activity in recent conflicts."""

import numpy as np

cdef const double ACTIVITY_DECAY = 0.95  # at each conflict, as in MiniSat
cdef const double MAX_INCREMENT = 1e100  # activities are rescaled here, long before they overflow


cdef class VariableHeap:
    """A binary max-heap of variables by activity. It initially contains every variable."""

    def __init__(self, activities):
        self.activities = np.array(activities, float)
        self.heap = np.argsort(-self.activities.base).astype(np.int32)
        self.positions = np.argsort(self.heap.base).astype(np.int32)
        self.length = len(activities)
        self.increment = 1

    cdef void sift_up(self, int32_t variable, Py_ssize_t position) noexcept nogil:
        """Store `variable` at `position` or above it, moving down the ancestors of lower activity."""
        cdef int32_t parent
        while position:
            parent = self.heap[(position - 1) >> 1]
            if not self.activities[parent] < self.activities[variable]:
                break
            self.heap[position] = parent
            self.positions[parent] = position
            position = (position - 1) >> 1
        self.heap[position] = variable
        self.positions[variable] = position

    cdef void insert_variable(self, int32_t variable) noexcept nogil:
        """Insert `variable` unless it is already in the heap."""
        if self.positions[variable] < 0:
            self.length += 1
            self.sift_up(variable, self.length - 1)

    cdef void bump_activity(self, int32_t variable) noexcept nogil:
        self.activities[variable] += self.increment
        if self.positions[variable] >= 0:
            self.sift_up(variable, self.positions[variable])

    cdef void decay_activities(self) noexcept nogil:
        """Decay every activity relative to later bumps, by growing the increment."""
        cdef Py_ssize_t variable
        self.increment /= ACTIVITY_DECAY
        if self.increment > MAX_INCREMENT:
            for variable in range(len(self.activities)):
                self.activities[variable] /= self.increment
            self.increment = 1

    cdef int32_t pop_max(self) noexcept nogil:
        """Remove and return the most active variable. The heap must not be empty.

        This is bottom-up deletion: the vacancy moves down to a leaf, from which the last variable is sifted up.
        """
        cdef int32_t top = self.heap[0], moved
        cdef Py_ssize_t position = 0, child = 1
        self.length -= 1
        while child < self.length:
            if child + 1 < self.length:
                child += self.activities[self.heap[child + 1]] > self.activities[self.heap[child]]
            moved = self.heap[child]
            self.heap[position] = moved
            self.positions[moved] = position
            position = child
            child = 2 * child + 1
        self.sift_up(self.heap[self.length], position)
        self.positions[top] = -1
        return top
