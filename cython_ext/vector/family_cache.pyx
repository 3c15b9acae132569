"""Speculative parallel scoring for structure search.

The search is sequential, and needs one family's scores at a time. On a cache miss, the families that it will probably
request next are scored on the other threads. The results do not depend on the number of threads.
"""

from cython_ext.vector.family_scores cimport FamilyScores

from itertools import islice

import numpy as np

from cython_ext.runtime.resources import LIMITS
from cython_ext.runtime.threads import CHUNKS_PER_THREAD, parallel_map

MAX_CACHED_FAMILIES = 1000  # bounds the memory of predictions that are never requested
MIN_PARALLEL_CELLS = 500_000  # rows × variables; on less data, threads cost more than they save

# Estimated times to score one family, which decide how many threads are used.
NANOSECONDS_PER_ROW = 20
NANOSECONDS_PER_CELL = 0.2


cdef class FamilyCache:
    """A request is a tuple (child, parents, whether to score additions, whether to score removals)."""

    cdef FamilyScores scores
    cdef list idle_scorers  # a `FamilyScores` has scratch memory, so each thread needs its own
    cdef dict results
    cdef Py_ssize_t prefetch_count

    def __init__(self, FamilyScores scores not None):
        self.scores = scores
        self.idle_scorers = [scores]
        self.results = {}
        is_parallel = LIMITS.threads > 1 and len(scores.weights) * scores.variable_count > MIN_PARALLEL_CELLS
        self.prefetch_count = CHUNKS_PER_THREAD * LIMITS.threads - 1 if is_parallel else 0

    def _compute_gains(self, request):
        child, parents, scores_additions, scores_removals = request
        cdef FamilyScores scorer
        try:
            scorer = self.idle_scorers.pop()
        except IndexError:
            scorer = FamilyScores(self.scores.counter, self.scores.k2)
        cdef double[::1] addition_gains = np.zeros(scorer.variable_count)
        cdef list parent_list = list(parents)
        score = scorer.score_family(child, parent_list, (), &addition_gains[0] if scores_additions else NULL)
        removal_gains = None
        if scores_removals:
            removal_gains = [scorer.score_without_parent(child, parent_list, parent) - score for parent in parent_list]
        self.idle_scorers.append(scorer)
        return addition_gains, removal_gains

    def get_gains(self, request, predict_requests):
        """Return the change in score from adding each variable as a parent, and from removing each parent (or None).

        `predict_requests()` yields the probable next requests, most probable first.
        """
        if request not in self.results:
            if not self.prefetch_count:
                return self._compute_gains(request)
            if len(self.results) > MAX_CACHED_FAMILIES:
                self.results.clear()
            predictions = (other for other in predict_requests() if other != request and other not in self.results)
            batch = [request, *islice(predictions, self.prefetch_count)]
            row_nanoseconds = NANOSECONDS_PER_ROW + NANOSECONDS_PER_CELL * self.scores.variable_count
            nanoseconds = len(batch) * len(self.scores.weights) * row_nanoseconds
            self.results.update(zip(batch, parallel_map(self._compute_gains, batch, nanoseconds)))
        return self.results.pop(request)
