"""Message passing on a two-layer region graph (Heskes, Albers and Kappen 2003).

A link joins an inner region to an outer region that contains it, and carries a message over the inner region's cells.
An outer belief is the region's potential times the messages on its links. Updating an inner region makes all of those
outer beliefs agree with it. Potentials, messages and beliefs are stored as logarithms.
"""

cimport cython
from libc.math cimport INFINITY, fabs, log
from libc.stdint cimport int32_t, int64_t, uint32_t

from cython_ext.containers.scopes cimport Layout, Scopes, get_scope, get_scope_length, get_table_size
from cython_ext.containers.strides cimport map_cells
from cython_ext.runtime.interrupts cimport check_interrupt
from cython_ext.vector.elementary cimport MIN_LOG_VALUE, exp_f64, log_f64
from cython_ext.vector.simd cimport LANES64, TABLE_PADDING, load_f64, lookup_f64, max_f64, splat_f64, store_f64

import numpy as np

from cython_ext.runtime.resources import require_memory

cdef enum:
    INTERRUPT_CHECK_INTERVAL = 8  # inner regions
    # Estimates of the memory, which include the copies that the callers' convergence acceleration keeps.
    BYTES_PER_MESSAGE_CELL = 200
    BYTES_PER_OUTER_CELL = 32

# Under hard constraints a log belief can decrease without bound, until the sums that include it lose all precision.
# Below this it is set to -inf.
cdef const double MIN_LOG_BELIEF = -1e7

# Estimated times in one sweep.
cdef const double NANOSECONDS_PER_LINK = 40
cdef const double NANOSECONDS_PER_LINK_CELL = 2


cdef void project_cells(
    Layout large, Py_ssize_t large_index, Layout small, Py_ssize_t small_index, int64_t* strides, uint32_t* projection
) noexcept nogil:
    """For each cell of a table in `large`, write the matching cell of a table over a subset of its variables."""
    map_cells(
        get_scope(large, large_index), get_scope_length(large, large_index), get_scope(small, small_index),
        get_scope_length(small, small_index), large.card, strides, projection,
    )


def gather_factors(
    Layout factors not None, const double[::1] log_cells, Layout outer not None, Scopes regions_by_factor not None
):
    """Return the outer regions' log potentials. Each factor is added to its first region in `regions_by_factor`."""
    factors.check_cells(log_cells)
    if len(regions_by_factor) != len(factors) or regions_by_factor.variable_count != len(outer):
        raise ValueError(f"regions_by_factor must have {len(factors)} scopes over {len(outer)} regions")
    if not regions_by_factor.lengths.all():
        raise ValueError("regions_by_factor must list a region for each factor")
    cdef double[::1] potentials = np.zeros(outer.cell_count)
    cdef int64_t[::1] strides = np.zeros(outer.variable_count, np.int64)
    cdef uint32_t[::1] projection = np.empty(int(outer.table_sizes.max(initial=1)), np.uint32)
    cdef Py_ssize_t factor, region, cell
    with nogil:
        for factor in range(factors.scope_count):
            region = get_scope(regions_by_factor, factor)[0]
            project_cells(outer, region, factors, factor, &strides[0], &projection[0])
            for cell in range(get_table_size(outer, region)):
                potentials[outer.offset[region] + cell] += log_cells[factors.offset[factor] + projection[cell]]
    return potentials.base


@cython.final
cdef class RegionBeliefs:
    """The state of message passing. `links` lists, for each inner region, the outer regions that contain it.

    Attributes
    ----------
    messages : ndarray
        The log messages: a table over the inner region for each link, in the order of `links`.
    outer_beliefs, inner_beliefs : ndarray
        The log beliefs, laid out like `outer` and `inner`. The sweeps update all three arrays in place.
    sweep_nanoseconds : float
        The estimated time of one sweep.
    has_underflow : bool
        Whether a belief that the potentials allow to be positive was set to 0.
    """

    cdef Layout outer, inner
    cdef Scopes links
    cdef readonly object messages, outer_beliefs, inner_beliefs
    cdef readonly double sweep_nanoseconds
    cdef readonly bint has_underflow
    cdef double[::1] log_messages, log_outer, log_inner  # typed views of the three arrays
    cdef double[::1] inner_probabilities  # exp(log_inner), to measure the change
    cdef int64_t[::1] message_offsets, projection_offsets  # by link
    cdef uint32_t[::1] projections  # for each link, the inner cell of each outer cell
    # Scratch memory.
    cdef double[::1] exponentials, maxima, new_belief
    cdef double[::1] link_marginals  # [link of the current region, cell]

    def __init__(self, Layout outer not None, potentials, Layout inner not None, Scopes links not None):
        outer.check_cells(potentials)
        self.outer = outer
        self.inner = inner
        self.links = links
        inner_sizes = np.diff(inner.offsets)
        outer_sizes = np.diff(outer.offsets)
        padded_sizes = (outer_sizes[links.variables] + TABLE_PADDING - 1) // TABLE_PADDING * TABLE_PADDING
        self.message_offsets = np.concatenate([[0], np.repeat(inner_sizes, links.lengths).cumsum()])
        self.projection_offsets = np.concatenate([[0], padded_sizes.cumsum()])
        cdef Py_ssize_t link_count = len(links.variables), region, link
        cdef Py_ssize_t message_size = self.message_offsets[link_count]
        cdef Py_ssize_t projection_size = self.projection_offsets[link_count]
        require_memory(
            sizeof(uint32_t) * projection_size + BYTES_PER_MESSAGE_CELL * message_size
            + BYTES_PER_OUTER_CELL * outer.cell_count,
            "Belief propagation on these regions", "Use smaller regions.",
        )
        self.sweep_nanoseconds = NANOSECONDS_PER_LINK * link_count + NANOSECONDS_PER_LINK_CELL * projection_size + 1
        self.log_messages = self.messages = np.zeros(message_size)
        self.log_outer = np.append(potentials, np.zeros(TABLE_PADDING))
        self.outer_beliefs = self.log_outer.base[:outer.cell_count]
        self.log_inner = self.inner_beliefs = -np.log(np.repeat(inner_sizes, inner_sizes))
        self.inner_probabilities = np.exp(self.inner_beliefs)
        self.exponentials, self.maxima, self.new_belief = np.zeros((3, outer_sizes.max(initial=1) + TABLE_PADDING))
        self.link_marginals = np.zeros((inner_sizes * links.lengths).max(initial=1) + TABLE_PADDING)
        self.projections = np.zeros(projection_size, np.uint32)
        cdef int64_t[::1] strides = np.zeros(outer.variable_count, np.int64)
        for region in range(inner.scope_count):
            check_interrupt()
            for link in range(links.start[region], links.start[region + 1]):
                project_cells(
                    outer, links.variable[link], inner, region, &strides[0],
                    &self.projections[self.projection_offsets[link]],
                )

    cdef inline void add_to_outer_belief(self, Py_ssize_t link, const double* message_change) noexcept nogil:
        cdef Py_ssize_t region = self.links.variable[link], cell
        cdef double* belief = &self.log_outer[self.outer.offset[region]]
        cdef const uint32_t* projection = &self.projections[self.projection_offsets[link]]
        for cell in range(get_table_size(self.outer, region)):
            belief[cell] += message_change[projection[cell]]

    def shift_messages(self, const double[::1] change):
        """Add `change` to `messages`, and update the outer beliefs to match."""
        cdef Py_ssize_t link
        self.messages += change
        with nogil:
            for link in range(self.links.start[self.links.scope_count]):
                self.add_to_outer_belief(link, &change[self.message_offsets[link]])

    cdef inline void marginalize_outer_belief(
        self, Py_ssize_t link, Py_ssize_t inner_size, double* marginal
    ) noexcept nogil:
        """Write the log marginal of the link's outer belief. Each cell's log-sum-exp has its own maximum."""
        cdef Py_ssize_t region = self.links.variable[link], outer_size = get_table_size(self.outer, region), vector, i
        cdef const double* belief = &self.log_outer[self.outer.offset[region]]
        cdef const uint32_t* projection = &self.projections[self.projection_offsets[link]]
        cdef double* exponentials = &self.exponentials[0]
        cdef double* maxima = &self.maxima[0]
        for i in range(inner_size):
            maxima[i] = MIN_LOG_VALUE
            marginal[i] = 0
        for i in range(outer_size):
            maxima[projection[i]] = max(maxima[projection[i]], belief[i])
        for vector in range((outer_size + LANES64 - 1) // LANES64):
            i = vector * LANES64
            store_f64(exponentials + i, exp_f64(load_f64(belief + i) - lookup_f64(maxima, inner_size, projection + i)))
        for i in range(outer_size):
            marginal[projection[i]] += exponentials[i]
        for vector in range((inner_size + LANES64 - 1) // LANES64):
            i = vector * LANES64
            store_f64(marginal + i, load_f64(maxima + i) + log_f64(max_f64(load_f64(marginal + i), splat_f64(1))))

    cdef inline void combine_marginals(
        self, Py_ssize_t region, double bound, double counting_number, const double* anchor
    ) noexcept nogil:
        """Fill in `link_marginals`, and set the inner region's log belief to their unnormalised combination."""
        cdef Py_ssize_t size = get_table_size(self.inner, region), first_link = self.links.start[region]
        cdef Py_ssize_t link_count = get_scope_length(self.links, region), cell, i
        cdef double* belief = &self.log_inner[self.inner.offset[region]]
        cdef double* sums = &self.new_belief[0]
        cdef double* marginal
        cdef const double* message
        for cell in range(size):
            sums[cell] = (bound - counting_number) * anchor[cell] if anchor[cell] > MIN_LOG_VALUE else 0
        for i in range(link_count):
            marginal = &self.link_marginals[i * size]
            message = &self.log_messages[self.message_offsets[first_link + i]]
            self.marginalize_outer_belief(first_link + i, size, marginal)
            for cell in range(size):
                sums[cell] += marginal[cell] - message[cell] if marginal[cell] > MIN_LOG_VALUE else -INFINITY
        for cell in range(size):
            belief[cell] = sums[cell] / (link_count + bound)

    cdef inline double normalize_belief(self, Py_ssize_t region) noexcept nogil:
        """Normalise an inner belief. Return the largest change in a probability, or inf if every cell is 0."""
        cdef Py_ssize_t size = get_table_size(self.inner, region), vector, cell
        cdef double* belief = &self.log_inner[self.inner.offset[region]]
        cdef double* probabilities = &self.inner_probabilities[self.inner.offset[region]]
        cdef double* weights = &self.new_belief[0]
        cdef double maximum = MIN_LOG_VALUE, total = 0, max_change = 0
        for cell in range(size):
            maximum = max(maximum, belief[cell])
            weights[cell] = belief[cell]
        for vector in range((size + LANES64 - 1) // LANES64):
            store_f64(weights + vector * LANES64, exp_f64(load_f64(weights + vector * LANES64) - splat_f64(maximum)))
        for cell in range(size):
            total += weights[cell]
        if not total >= 1:
            return INFINITY
        cdef double log_total = maximum + log(total)
        for cell in range(size):
            belief[cell] -= log_total
            if -INFINITY < belief[cell] < MIN_LOG_BELIEF:
                belief[cell] = -INFINITY
                self.has_underflow = True
            max_change = max(max_change, fabs(weights[cell] / total - probabilities[cell]))
            probabilities[cell] = weights[cell] / total
        return max_change

    cdef inline double send_messages(self, Py_ssize_t region) noexcept nogil:
        """Make the linked outer beliefs agree with an inner belief. Return the largest change, to first order."""
        cdef Py_ssize_t size = get_table_size(self.inner, region), first_link = self.links.start[region], cell, i
        cdef const double* belief = &self.log_inner[self.inner.offset[region]]
        cdef const double* probabilities = &self.inner_probabilities[self.inner.offset[region]]
        cdef double* message
        cdef double* change
        cdef double max_change = 0
        for i in range(get_scope_length(self.links, region)):
            message = &self.log_messages[self.message_offsets[first_link + i]]
            change = &self.link_marginals[i * size]  # overwrites the marginal
            for cell in range(size):
                change[cell] = belief[cell] - change[cell] if belief[cell] > MIN_LOG_VALUE else -INFINITY
                message[cell] += change[cell]
                max_change = max(max_change, probabilities[cell] * min(fabs(change[cell]), 1.0))
            self.add_to_outer_belief(first_link + i, change)
        return max_change

    def run_sweep(
        self, const int32_t[:] order, const double[::1] counting_numbers, const double[::1] bounds,
        const double[::1] anchors,
    ):
        """Update the inner regions in `order`. Return the largest change in a probability, or inf if a belief is all 0.

        Region r's entropy has the coefficient bounds[r]. The remainder of counting_numbers[r] is linearised at the log
        beliefs `anchors`, which gives the inner loop of the double-loop algorithm. With equal arrays this is
        generalised belief propagation.
        """
        self.inner.check_cells(anchors)
        if not len(order) == len(counting_numbers) == len(bounds) == self.inner.scope_count:
            raise ValueError(f"order, counting_numbers and bounds must each have length {self.inner.scope_count}")
        cdef double max_change = 0, change
        cdef Py_ssize_t region, i
        with nogil:
            for i in range(order.shape[0]):
                if (i + 1) % INTERRUPT_CHECK_INTERVAL == 0:
                    check_interrupt()
                region = order[i]
                self.combine_marginals(
                    region, bounds[region], counting_numbers[region], &anchors[self.inner.offset[region]]
                )
                change = self.normalize_belief(region)
                if change != INFINITY:
                    change = max(change, self.send_messages(region))
                max_change = max(max_change, change)
        return max_change
