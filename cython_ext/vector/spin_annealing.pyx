"""Simulated annealing on the Ising energy Σ h_i s_i + Σ J_ij s_i s_j, with 16 replicas in vector lanes.

The local field h_i + Σ J_ij s_j of each spin in each replica is kept up to date. Flipping spin i changes the energy by
-2 s_i × its local field, so a rejected flip costs one comparison, and only an accepted one visits the neighbours.

Time is estimated by counting operations, not read from a clock, so that a seeded run is reproducible.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from cython_ext.containers.cost_terms cimport VARIATE_COUNT
from cython_ext.containers.scopes cimport Scopes, get_scope, get_scope_length
from cython_ext.vector.simd cimport LANES32, add_where_f32, compare_less_f32, f32v, load_f32, splat_f32, store_f32

import numpy as np

from cython_ext.containers.arrays import allocate_aligned_floats
from cython_ext.containers.cost_terms import VARIATES

cdef enum:
    REPLICA_COUNT = 16  # the widest vector, and one cache line of floats
    REPLICA_VECTORS = REPLICA_COUNT // LANES32

# Knuth's 64-bit linear congruential generator. It only selects an offset into VARIATES, by its high bits.
cdef const uint64_t LCG_MULTIPLIER = 6364136223846793005ULL
cdef const uint64_t LCG_INCREMENT = 1442695040888963407ULL

# The cost model. An operation is the update of one neighbour's local fields.
cdef const double NANOSECONDS_PER_OPERATION = 2
cdef enum:
    OPERATIONS_PER_VISIT = 4
    OPERATIONS_PER_FLIP = 8


cdef inline f32v expand_spins(uint64_t bits) noexcept nogil:
    """Return +1 in the lanes whose bit is set, and -1 in the others."""
    return add_where_f32(splat_f32(-1), bits, splat_f32(2))


cdef inline void update_local_fields(
    float* local_fields, const int32_t* neighbours, const float* couplings, Py_ssize_t degree, const f32v* spin_changes
) noexcept nogil:
    cdef Py_ssize_t vector, i
    cdef float* fields
    cdef f32v coupling
    for i in range(degree):
        fields = local_fields + REPLICA_COUNT * <Py_ssize_t>neighbours[i]
        coupling = splat_f32(couplings[i])
        for vector in range(REPLICA_VECTORS):
            store_f32(fields + vector * LANES32, load_f32(fields + vector * LANES32) + coupling * spin_changes[vector])


@cython.final
cdef class SpinAnnealer:
    """Anneals the result of `CostTerms.to_spin_form`. It has the interface of `Annealer`."""

    cdef Scopes neighbours
    cdef const float[::1] external_fields, couplings  # in units of `energy_scale`
    cdef double energy_scale
    cdef float[::1] local_fields  # [spin, replica]
    cdef uint16_t[::1] spins, best_spins  # a bit for each replica
    cdef double excess_energies[REPLICA_COUNT]  # above each replica's best state
    cdef const float[::1] variates
    cdef uint64_t rng_state
    cdef readonly int replica_count

    def __init__(self, fields, Scopes neighbours not None, couplings, uint64_t seed):
        if not len(fields) == neighbours.scope_count == neighbours.variable_count:
            raise ValueError(f"neighbours must have {len(fields)} scopes over {len(fields)} spins")
        if len(couplings) != len(neighbours.variables):
            raise ValueError(f"expected {len(neighbours.variables)} couplings, got {len(couplings)}")
        # Dividing by a power of two brings any magnitude within single precision, and keeps integers exact.
        max_magnitude = max(abs(fields).max(), abs(couplings).max(initial=0))
        self.energy_scale = np.ldexp(0.5, np.frexp(max_magnitude)[1])
        self.neighbours = neighbours
        self.external_fields = (fields / self.energy_scale).astype(np.float32)
        self.couplings = (couplings / self.energy_scale).astype(np.float32)
        self.local_fields = allocate_aligned_floats(REPLICA_COUNT * len(fields))
        self.spins = np.zeros(len(fields), np.uint16)
        self.best_spins = np.zeros(len(fields), np.uint16)
        self.variates = VARIATES
        self.rng_state = seed
        self.replica_count = REPLICA_COUNT

    def reset_states(self, rows, double penalty):
        """Restart each replica from its row of bits. `penalty` is ignored, because no state is forbidden."""
        cdef Py_ssize_t spin_count = len(self.spins), spin, replica, vector
        cdef f32v spin_values[REPLICA_VECTORS]
        if np.shape(rows) != (REPLICA_COUNT, spin_count):
            raise ValueError(f"rows must have shape ({REPLICA_COUNT}, {spin_count}), not {np.shape(rows)}")
        cdef const uint8_t[:, ::1] bits = np.ascontiguousarray(rows, np.uint8)
        with nogil:
            for spin in range(spin_count):
                self.spins[spin] = 0
                for replica in range(REPLICA_COUNT):
                    self.spins[spin] |= (bits[replica, spin] != 0) << replica
                    self.local_fields[REPLICA_COUNT * spin + replica] = self.external_fields[spin]
                self.best_spins[spin] = self.spins[spin]
            for spin in range(spin_count):
                for vector in range(REPLICA_VECTORS):
                    spin_values[vector] = expand_spins(self.spins[spin] >> (vector * LANES32))
                update_local_fields(
                    &self.local_fields[0], get_scope(self.neighbours, spin),
                    &self.couplings[0] + self.neighbours.start[spin], get_scope_length(self.neighbours, spin),
                    spin_values,
                )
            for replica in range(REPLICA_COUNT):
                self.excess_energies[replica] = 0

    cdef int64_t sweep_spins(self, float temperature) noexcept nogil:
        """Apply the Metropolis criterion to each spin in each replica. Return the operation count of the flips."""
        cdef float* local_fields = &self.local_fields[0]
        cdef uint16_t* spins = &self.spins[0]
        cdef const int32_t* starts = self.neighbours.start
        cdef const int32_t* neighbours = self.neighbours.variable
        cdef const float* couplings = &self.couplings[0]
        cdef const float* all_variates = &self.variates[0]
        cdef const float* variates
        cdef f32v spin_values[REPLICA_VECTORS]
        cdef f32v spin_changes[REPLICA_VECTORS]
        cdef f32v energy_changes[REPLICA_VECTORS]
        cdef float replica_changes[REPLICA_COUNT]
        cdef f32v half_gain, threshold_scale = splat_f32(-temperature / 2)
        cdef uint64_t rng_state = self.rng_state, flips
        cdef Py_ssize_t spin, vector, lane, degree
        cdef int64_t operation_count = 0
        for vector in range(REPLICA_VECTORS):
            energy_changes[vector] = splat_f32(0)
        for spin in range(self.neighbours.scope_count):
            rng_state = rng_state * LCG_MULTIPLIER + LCG_INCREMENT
            variates = all_variates + (rng_state >> 40) % VARIATE_COUNT
            flips = 0
            for vector in range(REPLICA_VECTORS):
                lane = vector * LANES32
                spin_values[vector] = expand_spins(spins[spin] >> lane)
                half_gain = spin_values[vector] * load_f32(local_fields + REPLICA_COUNT * spin + lane)
                flips |= compare_less_f32(threshold_scale * load_f32(variates + lane), half_gain) << lane
            if not flips:
                continue
            spins[spin] ^= flips
            for vector in range(REPLICA_VECTORS):
                lane = vector * LANES32
                spin_changes[vector] = add_where_f32(splat_f32(0), flips >> lane, splat_f32(-2) * spin_values[vector])
                energy_changes[vector] += spin_changes[vector] * load_f32(local_fields + REPLICA_COUNT * spin + lane)
            degree = starts[spin + 1] - starts[spin]
            update_local_fields(local_fields, neighbours + starts[spin], couplings + starts[spin], degree, spin_changes)
            operation_count += OPERATIONS_PER_FLIP + degree
        for vector in range(REPLICA_VECTORS):
            store_f32(replica_changes + vector * LANES32, energy_changes[vector])
        for lane in range(REPLICA_COUNT):
            self.excess_energies[lane] += replica_changes[lane]
        self.rng_state = rng_state
        return operation_count

    cdef void update_best_spins(self) noexcept nogil:
        cdef uint16_t improved_replicas = 0
        cdef uint16_t* best_spins = &self.best_spins[0]
        cdef const uint16_t* spins = &self.spins[0]
        cdef Py_ssize_t replica, spin
        for replica in range(REPLICA_COUNT):
            if self.excess_energies[replica] <= 0:
                self.excess_energies[replica] = 0
                improved_replicas |= 1 << replica
        if improved_replicas:
            for spin in range(self.neighbours.scope_count):
                best_spins[spin] ^= (best_spins[spin] ^ spins[spin]) & improved_replicas

    def run_sweeps(self, const double[::1] temperatures):
        """Update every spin once at each temperature. Return the estimated time in nanoseconds."""
        cdef Py_ssize_t sweep
        cdef int64_t operation_count = 0
        with nogil:
            for sweep in range(len(temperatures)):
                operation_count += OPERATIONS_PER_VISIT * self.neighbours.scope_count
                operation_count += self.sweep_spins(temperatures[sweep] / self.energy_scale)
                self.update_best_spins()
        return NANOSECONDS_PER_OPERATION * operation_count

    def get_best_rows(self):
        """Return each replica's best state at the end of any sweep since `reset_states`, as a row of bits."""
        spin_bytes = np.asarray(self.best_spins).view(np.uint8).reshape(-1, 2)
        return np.unpackbits(spin_bytes.T, axis=0, bitorder="little")

    def compute_move_costs(self):
        """Return the energy increase from flipping each spin in the current state of the first replica."""
        fields = np.asarray(self.local_fields)[::REPLICA_COUNT]
        return fields * np.where(np.asarray(self.spins) & 1, -2 * self.energy_scale, 2 * self.energy_scale)
