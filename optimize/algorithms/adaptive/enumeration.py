"""Finds unevaluated solutions when the searches mostly repeat themselves, as in a space that is nearly exhausted."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from optimize.algorithms.adaptive.dispatcher import Dispatcher
from optimize.algorithms.adaptive.tasks import TaskContext
from optimize.core.search_context import SearchContext

# A space up to this size can be enumerated in seconds.
MAX_ENUMERATED_SIZE = 2**20
# Consecutive random rows that were known, after which enumeration is faster, or a larger space is considered stalled.
MAX_MISSES_BEFORE_ENUMERATION = 100
MAX_MISSES_BEFORE_STALL = 3000


def enumerate_unevaluated(context: SearchContext, tasks: TaskContext, dispatcher: Dispatcher) -> Iterator[int]:
    """Yield the IDs of new feasible solutions, and stop the run when no more are found."""
    space = context.space
    is_enumerable = space.size <= MAX_ENUMERATED_SIZE
    miss_count = 0
    while miss_count < (MAX_MISSES_BEFORE_ENUMERATION if is_enumerable else MAX_MISSES_BEFORE_STALL):
        row = tasks.draw_random_row()
        solution_id = dispatcher.issue_row(context.constraints.repair_row(row) if context.constraints else row)
        if solution_id is None:
            miss_count += 1
        else:
            miss_count = 0
            yield solution_id
    if is_enumerable:
        for codes in product(*map(range, space.cards.tolist())):
            if (solution_id := dispatcher.issue_row(np.array(codes, space.dtype))) is not None:
                yield solution_id
    context.request_stop("exhausted" if is_enumerable else "stalled")
