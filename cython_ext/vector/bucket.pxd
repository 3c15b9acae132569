# The C-level view of `Bucket`; bucket.pyx describes the algorithm.
from libc.stdint cimport int32_t, int64_t, uint32_t


cdef struct Operand:
    # A log table, either a factor or a message, whose scope is a subset of the bucket's clique.
    const double* cells
    double* marginal  # the output of `add_marginals`, laid out like `cells`; NULL if it is not needed
    const int32_t* scope
    Py_ssize_t length
    # Set by `Bucket.load_clique`. A stride is 0 for a variable that the operand lacks.
    int64_t state_stride  # of the eliminated variable
    int64_t* outer_strides
    uint32_t* inner_offsets  # for each joint state of the inner variables
    int64_t inner_extent  # the largest of those plus 1; it is 1 if the operand has no inner variable
    bint is_contiguous  # whether inner_offsets[i] == i for every i


cdef class Bucket:
    cdef Operand* operands
    cdef Py_ssize_t operand_count
    cdef Py_ssize_t state_count  # of the eliminated variable
    cdef Py_ssize_t outer_length  # the number of outer variables
    cdef Py_ssize_t outer_size, inner_size  # their numbers of joint states
    cdef Py_ssize_t padded_size  # `inner_size`, rounded up to whole vectors
    cdef const int32_t* clique
    cdef const int32_t* cards
    cdef void* memory  # holds the operands' `outer_strides` and `inner_offsets`

    cdef int load_clique(
        self, const int32_t* clique, Py_ssize_t length, const int32_t* cards, Operand* operands,
        Py_ssize_t operand_count, int64_t* strides,
    ) except -1 nogil
    cdef double estimate_nanoseconds(self) noexcept
    cdef int compute_message(self, Py_ssize_t start, Py_ssize_t stop, bint maximize, double* message) except -1 nogil
    cdef int add_marginals(
        self, Py_ssize_t start, Py_ssize_t stop, const double* message, const double* belief
    ) except -1 nogil
    cdef int compute_conditional(
        self, Py_ssize_t start, Py_ssize_t stop, const double* message, double* log_conditional
    ) except -1 nogil
