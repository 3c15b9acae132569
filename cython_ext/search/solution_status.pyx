"""Updates of the status and value of each solution of a run. They are compiled because they run at every evaluation."""

from libc.math cimport isnan
from libc.stdint cimport uint8_t


cdef enum:
    STATUS_NEW, STATUS_PENDING, STATUS_EVALUATED, STATUS_INFEASIBLE

# In the order in which a solution passes through them. Plain integers compare faster than enum members.
NEW = STATUS_NEW
PENDING = STATUS_PENDING
EVALUATED = STATUS_EVALUATED
INFEASIBLE = STATUS_INFEASIBLE


cdef inline Py_ssize_t validate_id(Py_ssize_t solution_id, Py_ssize_t solution_count) except -1:
    if not 0 <= solution_id < solution_count:
        raise IndexError(f"solution ID {solution_id} is out of range for {solution_count} solutions")
    return solution_id


def mark_pending(uint8_t[::1] statuses, list solution_ids not None):
    """Change the status of these solutions from NEW to PENDING. Other statuses are left unchanged."""
    cdef Py_ssize_t solution_id
    for solution_id in solution_ids:
        validate_id(solution_id, statuses.shape[0])
        if statuses[solution_id] == STATUS_NEW:
            statuses[solution_id] = STATUS_PENDING


def record_values(
    uint8_t[::1] statuses, double[::1] stored_values, list solution_ids not None, list values not None, int sign,
    double best_fitness,
):
    """Store the first value of each solution, and mark it EVALUATED. Its fitness is `sign` × value.

    Return the number of solutions that were not NEW, the number of NaN values, the number of values stored, and the
    indices in `solution_ids` of the stored values that equalled or exceeded the best fitness before them.
    """
    if len(solution_ids) != len(values):
        raise ValueError(f"expected {len(solution_ids)} values, got {len(values)}")
    if stored_values.shape[0] != statuses.shape[0]:
        raise ValueError(f"stored_values must have length {statuses.shape[0]}, not {stored_values.shape[0]}")
    cdef Py_ssize_t index, solution_id, issued_count = 0, failure_count = 0, stored_count = 0
    cdef double value
    cdef list candidate_indices = []
    for index in range(len(solution_ids)):
        solution_id = validate_id(solution_ids[index], statuses.shape[0])
        value = values[index]
        issued_count += statuses[solution_id] != STATUS_NEW
        failure_count += isnan(value) != 0
        if statuses[solution_id] != STATUS_EVALUATED:
            statuses[solution_id] = STATUS_EVALUATED
            stored_values[solution_id] = value
            stored_count += 1
            if sign * value >= best_fitness:
                best_fitness = sign * value
                candidate_indices.append(index)
    return issued_count, failure_count, stored_count, candidate_indices
