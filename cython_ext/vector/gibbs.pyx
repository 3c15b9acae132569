"""Gibbs sampling on packed rows: the 64 rows of a block are 64 chains, which are updated together in vector lanes.

A site is a variable, or a set of variables that is resampled jointly. A link joins a site to a factor that contains one
of its variables, and the link's context is the factor's other variables. The site's conditional log probabilities are
the sum of one table lookup for each of its links.

Each link has its own single-precision copy of its factor, indexed by [state of the site, context]. A site of two states
stores only the log odds, in one row.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from cython_ext.containers.bits cimport match_code
from cython_ext.containers.scopes cimport Layout, Scopes, get_plane_count, get_scope, get_scope_length, get_table_size
from cython_ext.containers.splitmix cimport derive_rng_state, draw_index, mix_bits
from cython_ext.containers.strides cimport map_cells
from cython_ext.runtime.interrupts cimport check_interrupt
from cython_ext.vector.cell_indices cimport compute_cell_indices
from cython_ext.vector.elementary cimport exp_f32
from cython_ext.vector.simd cimport (
    BLOCK_VECTORS32, LANES32, add_where_f32, add_where_u32, bitcast_f32_to_u32, bitcast_u32_to_f32, compare_less_f32,
    f32v, load_f32, load_u32, lookup_u32, max_f32, splat_f32, splat_u32, store_f32, store_u32,
)
from cython_ext.vector.xoshiro cimport XoshiroState, draw_block, seed_generators

import numpy as np

from cython_ext.runtime.resources import require_memory
from cython_ext.runtime.threads import MAX_CHUNK_NANOSECONDS, parallel_for

# The sites of a sweep: each in index order, each once in a new random order, or as many drawn with replacement.
SCAN_ORDERS = ("fixed", "permutation", "random")
cdef enum:
    FIXED, PERMUTATION, RANDOM

# Replaces log 0. Because it is finite, a chain in an impossible state moves towards states with fewer zero factors.
cdef const double LOG_ZERO = -1e30
# Larger log odds are not stored in a `PairwiseLink`, where the rounding of bias + coupling would be significant.
cdef const float MAX_PAIRWISE_LOG_ODDS = 64

# Estimated times in one sweep of one block, which decide how the work is split.
cdef const double NANOSECONDS_PER_SITE_STATE = 8
cdef const double NANOSECONDS_PER_LOOKUP = 4
cdef const double NANOSECONDS_PER_INDEX_TERM = 2


cdef struct PairwiseLink:
    # A link of a two-state site whose context is at most one bit. It needs a masked addition, and no table lookup.
    int32_t factor, plane
    float bias, coupling  # the log odds are bias + coupling × the bit in `plane`


cdef inline f32v load_uniform(const uint32_t* random_bits) noexcept nogil:
    """Convert random bits to variates in the open interval (0, 1), by using them as the mantissa of [1, 2)."""
    cdef f32v one_to_two = bitcast_u32_to_f32((load_u32(random_bits) >> 9) | bitcast_f32_to_u32(splat_f32(1)))
    return one_to_two - splat_f32(1 - 2.0**-24)


cdef tuple build_links(Layout factors, Layout sites):
    """Return the factors of each site as `Scopes`, whose entries are the links, and the context of each link."""
    cdef Scopes factors_by_variable = factors.build_incidence()
    cdef int32_t[::1] latest_site_by_variable = np.full(factors.variable_count, -1, np.int32)
    cdef int32_t[::1] latest_site_by_factor = np.full(factors.scope_count, -1, np.int32)
    cdef list link_starts = [0], link_factors = [], context_starts = [0], context_variables = []
    cdef Py_ssize_t site, variable, factor, i, j, k
    for site in range(sites.scope_count):
        for i in range(sites.start[site], sites.start[site + 1]):
            latest_site_by_variable[sites.variable[i]] = site
        for i in range(sites.start[site], sites.start[site + 1]):
            variable = sites.variable[i]
            for j in range(factors_by_variable.start[variable], factors_by_variable.start[variable + 1]):
                factor = factors_by_variable.variable[j]
                if latest_site_by_factor[factor] == site:
                    continue
                latest_site_by_factor[factor] = site
                link_factors.append(factor)
                for k in range(factors.start[factor], factors.start[factor + 1]):
                    if latest_site_by_variable[factors.variable[k]] != site:
                        context_variables.append(factors.variable[k])
                context_starts.append(len(context_variables))
        link_starts.append(len(link_factors))
    links = Scopes(np.ones(factors.scope_count, np.int32), link_starts, link_factors)
    return links, Layout(factors.cards, context_starts, context_variables)


cdef inline void copy_context(
    const double* log_cells, const uint32_t* state_offsets, Py_ssize_t state_count, float* output, Py_ssize_t stride
) noexcept nogil:
    """Copy one context of a factor: its log odds, or else its log values less their maximum, to preserve precision."""
    cdef double maximum = LOG_ZERO
    cdef Py_ssize_t state
    if state_count == 2:
        output[0] = max(log_cells[state_offsets[1]], LOG_ZERO) - max(log_cells[0], LOG_ZERO)
        return
    for state in range(state_count):
        maximum = max(maximum, log_cells[state_offsets[state]])
    for state in range(state_count):
        output[state * stride] = max(log_cells[state_offsets[state]], LOG_ZERO) - maximum


@cython.final
cdef class GibbsSampler:
    """Resamples each of `sites` given all other variables, under the product of `factors`.

    Attributes
    ----------
    sweep_nanoseconds : float
        The estimated time of one sweep of 64 chains.
    """

    cdef Layout sites
    cdef Scopes links  # site s has the links links.start[s] to links.start[s + 1] - 1, and their factors as its scope
    cdef Layout contexts  # by link
    cdef float[::1] tables
    cdef int64_t[::1] table_offsets  # by link
    # Each site's links, partitioned into the pairwise ones and the others.
    cdef PairwiseLink[::1] pairwise_links
    cdef int64_t[::1] pairwise_starts
    cdef Scopes general_links
    cdef Py_ssize_t max_state_count
    cdef readonly double sweep_nanoseconds

    def __init__(self, Layout factors not None, const double[::1] log_cells, Layout sites not None):
        factors.check_cells(log_cells)
        factors.check_cards(sites.cards)
        self.sites = sites
        self.links, self.contexts = build_links(factors, sites)
        state_counts = np.diff(sites.offsets)
        lookup_counts = np.repeat(np.where(state_counts == 2, 1, state_counts), self.links.lengths)
        self.table_offsets = np.concatenate([[0], np.cumsum(lookup_counts * np.diff(self.contexts.offsets))])
        cell_count = self.table_offsets[self.contexts.scope_count]
        require_memory(sizeof(float) * cell_count, "Gibbs sampling", "Use smaller blocks.")
        self.tables = np.empty(cell_count, np.float32)
        self.max_state_count = state_counts.max(initial=1)
        self.sweep_nanoseconds = (
            NANOSECONDS_PER_SITE_STATE * sites.cell_count + NANOSECONDS_PER_LOOKUP * lookup_counts.sum()
            + NANOSECONDS_PER_INDEX_TERM * self.contexts.term_count + 1  # never 0, as it is a divisor
        )
        self.copy_tables(factors, &log_cells[0])
        self.partition_links()

    cdef copy_tables(self, Layout factors, const double* log_cells):
        cdef int64_t[::1] strides = np.zeros(factors.variable_count, np.int64)
        cdef uint32_t[::1] state_offsets = np.empty(self.max_state_count, np.uint32)
        cdef uint32_t[::1] context_offsets = np.empty(int(self.contexts.table_sizes.max(initial=1)), np.uint32)
        cdef Py_ssize_t site, link, factor, length, state_count, context_count, context
        cdef const int32_t* scope
        with nogil:
            for site in range(self.sites.scope_count):
                check_interrupt()
                for link in range(self.links.start[site], self.links.start[site + 1]):
                    factor = self.links.variable[link]
                    scope = get_scope(factors, factor)
                    length = get_scope_length(factors, factor)
                    state_count = map_cells(
                        get_scope(self.sites, site), get_scope_length(self.sites, site), scope, length, factors.card,
                        &strides[0], &state_offsets[0],
                    )
                    context_count = map_cells(
                        get_scope(self.contexts, link), get_scope_length(self.contexts, link), scope, length,
                        factors.card, &strides[0], &context_offsets[0],
                    )
                    for context in range(context_count):
                        copy_context(
                            log_cells + factors.offset[factor] + context_offsets[context], &state_offsets[0],
                            state_count, &self.tables[self.table_offsets[link] + context], context_count,
                        )

    cdef partition_links(self):
        cdef Py_ssize_t site, link, context_count, pairwise_count = 0
        cdef int32_t plane
        cdef const float* table
        cdef list general_links = [], general_starts = [0]
        self.pairwise_links = np.empty(self.contexts.scope_count, "i4, i4, f4, f4")
        self.pairwise_starts = np.zeros(self.sites.scope_count + 1, np.int64)
        for site in range(self.sites.scope_count):
            for link in range(self.links.start[site], self.links.start[site + 1]):
                context_count = get_table_size(self.contexts, link)
                table = &self.tables[self.table_offsets[link]]
                if (
                    get_table_size(self.sites, site) != 2 or context_count > 2
                    or fabs(table[0]) + fabs(table[context_count - 1]) > MAX_PAIRWISE_LOG_ODDS
                ):
                    general_links.append(link)
                    continue
                # With an empty context the coupling is 0, and any plane will do.
                plane = self.contexts.term[self.contexts.first_term[link]].plane if context_count == 2 else 0
                self.pairwise_links[pairwise_count] = PairwiseLink(
                    self.links.variable[link], plane, table[0], table[context_count - 1] - table[0]
                )
                pairwise_count += 1
            self.pairwise_starts[site + 1] = pairwise_count
            general_starts.append(len(general_links))
        self.general_links = Scopes(np.ones(self.contexts.scope_count, np.int32), general_starts, general_links)

    cdef inline void add_link_values(
        self, Py_ssize_t link, Py_ssize_t lookup_count, const float* exponents, const uint64_t* block, float* sums
    ) noexcept nogil:
        """Add row s of the link's table, at each chain's context, to sums[64 * s + chain], for s < lookup_count."""
        cdef uint32_t contexts[64]
        cdef Py_ssize_t context_count = get_table_size(self.contexts, link)
        cdef const uint32_t* table = <const uint32_t*>&self.tables[self.table_offsets[link]]
        cdef f32v values, exponent = splat_f32(exponents[self.links.variable[link]])
        cdef int vector
        compute_cell_indices(
            self.contexts.term + self.contexts.first_term[link],
            self.contexts.term + self.contexts.first_term[link + 1], block, 1, contexts,
        )
        for _ in range(lookup_count):
            for vector in range(BLOCK_VECTORS32):
                values = bitcast_u32_to_f32(lookup_u32(table, context_count, contexts + vector * LANES32))
                store_f32(sums, load_f32(sums) + exponent * values)
                sums += LANES32
            table += context_count

    cdef inline void set_site_state(
        self, Py_ssize_t site, uint32_t state, uint64_t chain_mask, uint64_t* block
    ) noexcept nogil:
        """Set the site's variables to one joint state in the chains of `chain_mask`."""
        cdef Py_ssize_t variable, plane, i
        cdef uint64_t code
        for i in range(self.sites.start[site + 1] - 1, self.sites.start[site] - 1, -1):
            variable = self.sites.variable[i]
            code = state % <uint32_t>self.sites.card[variable]
            state //= <uint32_t>self.sites.card[variable]
            for plane in range(self.sites.first_plane[variable], self.sites.first_plane[variable + 1]):
                block[plane] = (block[plane] & ~chain_mask) | (chain_mask & -(code & 1))
                code >>= 1

    cdef inline void resample_binary_site(
        self, Py_ssize_t site, const float* exponents, const uint32_t* random_bits, uint64_t* block
    ) noexcept nogil:
        cdef f32v log_odds[BLOCK_VECTORS32]
        cdef float general_sums[64]
        cdef const PairwiseLink* links = &self.pairwise_links[self.pairwise_starts[site]]
        cdef Py_ssize_t i
        cdef uint64_t new_plane = 0, neighbour_plane
        cdef int vector, lane
        cdef float exponent, bias = 0
        cdef f32v inverse_probabilities, one = splat_f32(1)
        for vector in range(BLOCK_VECTORS32):
            log_odds[vector] = splat_f32(0)
        if self.general_links.start[site] < self.general_links.start[site + 1]:
            memset(general_sums, 0, sizeof(general_sums))
            for i in range(self.general_links.start[site], self.general_links.start[site + 1]):
                self.add_link_values(self.general_links.variable[i], 1, exponents, block, general_sums)
            for vector in range(BLOCK_VECTORS32):
                log_odds[vector] = load_f32(general_sums + vector * LANES32)
        for i in range(self.pairwise_starts[site + 1] - self.pairwise_starts[site]):
            exponent = exponents[links[i].factor]
            neighbour_plane = block[links[i].plane]
            bias += exponent * links[i].bias
            for vector in range(BLOCK_VECTORS32):
                log_odds[vector] = add_where_f32(
                    log_odds[vector], neighbour_plane >> (vector * LANES32), splat_f32(exponent * links[i].coupling)
                )
        for vector in range(BLOCK_VECTORS32):
            lane = vector * LANES32
            inverse_probabilities = one + exp_f32(splat_f32(-bias) - log_odds[vector])
            new_plane |= compare_less_f32(load_uniform(random_bits + lane) * inverse_probabilities, one) << lane
        block[self.sites.term[self.sites.first_term[site]].plane] = new_plane

    cdef void resample_categorical_site(
        self, Py_ssize_t site, const float* exponents, const uint32_t* random_bits, uint64_t* block, float* sums
    ) noexcept nogil:
        """Sample by inversion. The scratch array sums[state, chain] holds log weights, and then cumulative weights."""
        cdef Py_ssize_t state_count = get_table_size(self.sites, site), state, link
        cdef float thresholds[64]
        cdef uint64_t reached_chains, unassigned_chains = ~0ULL
        cdef int vector, lane
        cdef f32v maximum, total
        memset(sums, 0, 64 * state_count * sizeof(float))
        for link in range(self.links.start[site], self.links.start[site + 1]):
            self.add_link_values(link, state_count, exponents, block, sums)
        for vector in range(BLOCK_VECTORS32):
            lane = vector * LANES32
            maximum = splat_f32(-INFINITY)
            total = splat_f32(0)
            for state in range(state_count):
                maximum = max_f32(maximum, load_f32(sums + 64 * state + lane))
            for state in range(state_count):
                total += exp_f32(load_f32(sums + 64 * state + lane) - maximum)
                store_f32(sums + 64 * state + lane, total)
            store_f32(thresholds + lane, total * load_uniform(random_bits + lane))
        for state in range(state_count):
            reached_chains = 0
            for vector in range(BLOCK_VECTORS32):
                lane = vector * LANES32
                reached_chains |= (
                    compare_less_f32(load_f32(thresholds + lane), load_f32(sums + 64 * state + lane)) << lane
                )
            if reached_chains & unassigned_chains:
                self.set_site_state(site, state, reached_chains & unassigned_chains, block)
                unassigned_chains &= ~reached_chains

    cdef void sweep_block(
        self, Py_ssize_t sweep_count, int scan_order, uint64_t rng_state, const float* exponents, uint64_t* block,
        int32_t* order, float* sums, uint32_t* state_counts,
    ) noexcept nogil:
        """Run sweeps on one block. `order` and `sums` are scratch memory, and `state_counts` can be NULL."""
        cdef XoshiroState generators
        cdef uint32_t random_bits[64]
        cdef Py_ssize_t site_count = self.sites.scope_count, site, i, j
        seed_generators(&generators, &rng_state)
        for i in range(site_count):
            order[i] = i
        for _ in range(sweep_count):
            for i in range(site_count):
                if scan_order == PERMUTATION:  # one step of a Fisher-Yates shuffle
                    j = i + draw_index(&rng_state, site_count - i)
                    order[i], order[j] = order[j], order[i]
                site = draw_index(&rng_state, site_count) if scan_order == RANDOM else order[i]
                draw_block(&generators, random_bits)
                if get_table_size(self.sites, site) == 2:
                    self.resample_binary_site(site, exponents, random_bits, block)
                else:
                    self.resample_categorical_site(site, exponents, random_bits, block, sums)
            if state_counts:
                increment_state_counts(self.sites, block, state_counts)

    def run_sweeps(self, rows, Py_ssize_t sweep_count, scan_order, uint64_t seed, exponents=None, state_counts=None):
        """Advance the chains in `rows`, in place. The 64 chains of a block visit the sites in the same order.

        `scan_order` is one of SCAN_ORDERS. Factor f is raised to the power exponents[f]. After each sweep,
        state_counts[b, s, r] is incremented if chain 64 b + r is in state s, where s runs over all variables' states.
        """
        self.sites.check_cards(rows.cards)
        cdef uint64_t[:, ::1] blocks = rows.blocks
        cdef int scan_order_index = SCAN_ORDERS.index(scan_order)
        cdef const float[::1] factor_exponents = np.full(
            self.links.variable_count, 1 if exponents is None else exponents, np.float32
        )
        cdef uint32_t[:, :, ::1] counts = state_counts
        if state_counts is not None and state_counts.shape != (len(blocks), rows.cards.sum(), 64):
            raise ValueError(
                f"state_counts must have shape ({len(blocks)}, {rows.cards.sum()}, 64), not {state_counts.shape}"
            )
        # Sweeps are run in batches, between which Ctrl-C is handled.
        cdef Py_ssize_t max_batch_size = max(1, int(MAX_CHUNK_NANOSECONDS / self.sweep_nanoseconds)), batch_size

        def sweep_blocks(Py_ssize_t start, Py_ssize_t stop):
            cdef int32_t[::1] order = np.empty(self.sites.scope_count, np.int32)
            cdef float[::1] sums = np.empty(64 * self.max_state_count, np.float32)
            cdef uint64_t[::1] block_copy = np.empty(blocks.shape[1], np.uint64)  # avoids false sharing
            cdef Py_ssize_t block
            with nogil:
                for block in range(start, stop):
                    block_copy[:] = blocks[block]
                    self.sweep_block(
                        batch_size, scan_order_index, derive_rng_state(seed, block), &factor_exponents[0],
                        &block_copy[0], &order[0], &sums[0], NULL if counts is None else &counts[block, 0, 0],
                    )
                    blocks[block, :] = block_copy

        while sweep_count > 0:
            batch_size = min(sweep_count, max_batch_size)
            parallel_for(sweep_blocks, len(blocks), len(blocks) * batch_size * self.sweep_nanoseconds)
            sweep_count -= batch_size
            seed = mix_bits(seed + 1)


cdef void increment_state_counts(Layout layout, const uint64_t* block, uint32_t* state_counts) noexcept nogil:
    cdef Py_ssize_t variable, state
    cdef uint64_t chain_mask
    cdef int vector
    for variable in range(layout.variable_count):
        for state in range(layout.card[variable]):
            chain_mask = match_code(block + layout.first_plane[variable], get_plane_count(layout, variable), state)
            for vector in range(BLOCK_VECTORS32):
                store_u32(
                    state_counts, add_where_u32(load_u32(state_counts), chain_mask >> (vector * LANES32), splat_u32(1))
                )
                state_counts += LANES32
