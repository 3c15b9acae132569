"""Prim's algorithm on a dense matrix, in O(n²) time with vectorised scans."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t

from cython_ext.containers.bits cimport count_trailing_zeros
from cython_ext.runtime.interrupts cimport check_interrupt
from cython_ext.vector.simd cimport LANES64, compare_less_f64, f64v, load_f64, max_f64, splat_f64, store_f64

import numpy as np

cdef enum:
    INTERRUPT_CHECK_INTERVAL = 64  # vertices


cdef inline Py_ssize_t find_argmax(const double* values, Py_ssize_t vector_count) noexcept nogil:
    """Return the index of the first maximum."""
    cdef f64v lane_maxima = load_f64(values)
    cdef double lanes[LANES64]
    cdef Py_ssize_t vector, lane
    cdef uint64_t maximal_lanes, all_lanes = (1 << LANES64) - 1
    for vector in range(1, vector_count):
        lane_maxima = max_f64(lane_maxima, load_f64(values + vector * LANES64))
    store_f64(lanes, lane_maxima)
    cdef double maximum = lanes[0]
    for lane in range(1, LANES64):
        maximum = max(maximum, lanes[lane])
    for vector in range(vector_count):
        maximal_lanes = compare_less_f64(load_f64(values + vector * LANES64), splat_f64(maximum)) ^ all_lanes
        if maximal_lanes:
            return vector * LANES64 + count_trailing_zeros(maximal_lanes)
    return 0


cdef inline void relax_edges(
    Py_ssize_t vertex, const double* edge_weights, Py_ssize_t vertex_count, double* best_weights, double* priorities,
    int32_t* parents,
) noexcept nogil:
    """Make `vertex` the parent of each vertex to which it has a heavier edge than the best so far."""
    cdef Py_ssize_t vector, offset, neighbour, full_vector_count = vertex_count // LANES64
    cdef uint64_t improved_lanes
    for vector in range(full_vector_count):
        offset = vector * LANES64
        improved_lanes = compare_less_f64(load_f64(best_weights + offset), load_f64(edge_weights + offset))
        while improved_lanes:
            neighbour = offset + count_trailing_zeros(improved_lanes)
            priorities[neighbour] = best_weights[neighbour] = edge_weights[neighbour]
            parents[neighbour] = vertex
            improved_lanes &= improved_lanes - 1
    for neighbour in range(full_vector_count * LANES64, vertex_count):
        if edge_weights[neighbour] > best_weights[neighbour]:
            priorities[neighbour] = best_weights[neighbour] = edge_weights[neighbour]
            parents[neighbour] = vertex


def find_maximum_spanning_forest(const double[:, ::1] weights, double threshold):
    """Return the maximum spanning forest of the edges whose weight is above `threshold`, which must be finite.

    The result is the vertices in an order where each follows its parent, and each vertex's parent, or -1 for a root.
    Ties go to the lowest vertex.
    """
    cdef Py_ssize_t vertex_count = weights.shape[0], vector_count = (vertex_count + LANES64 - 1) // LANES64
    if weights.shape[1] != vertex_count:
        raise ValueError(f"weights must be a square matrix, not of shape ({vertex_count}, {weights.shape[1]})")
    cdef int32_t[::1] order = np.empty(vertex_count, np.int32)
    cdef int32_t[::1] parents = np.full(vertex_count, -1, np.int32)
    # Both arrays hold the weight of a vertex's best edge to the forest. Once it is in the forest they hold -inf and
    # +inf, so that neither scan needs a membership test.
    cdef double[::1] priorities = np.full(vector_count * LANES64, -INFINITY)
    cdef double[::1] best_weights = np.full(vertex_count, threshold)
    cdef Py_ssize_t step, vertex
    priorities[:vertex_count] = threshold
    with nogil:
        for step in range(vertex_count):
            if (step + 1) % INTERRUPT_CHECK_INTERVAL == 0:
                check_interrupt()
            vertex = find_argmax(&priorities[0], vector_count)
            order[step] = vertex
            priorities[vertex] = -INFINITY
            best_weights[vertex] = INFINITY
            relax_edges(vertex, &weights[vertex, 0], vertex_count, &best_weights[0], &priorities[0], &parents[0])
    return order.base, parents.base
