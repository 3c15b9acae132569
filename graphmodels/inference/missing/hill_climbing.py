"""Probable completions of rows with missing values by local search, for any distribution that scores complete rows.

Complete rows are held as words, one bit-packed row in each row of an array. `is_free` marks, by [row, variable], the
values that may change, and a move changes one of them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Indices, Integers, Words
from cython_ext.inference.row_words import set_cells
from cython_ext.runtime.resources import require_memory
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.inference.missing.enumeration import LogProb, find_enumerable_rows, iter_batches, select_completions
from graphmodels.inference.missing.segments import compute_segment_positions, find_segment_maxima

MIN_IMPROVEMENT = 1e-9  # in nats; a smaller difference is rounding error
# A step also tries these fractions of a row's improving moves at once, which saves steps where they do not interact.
COMBINED_MOVE_FRACTIONS = (1 / 8, 1 / 3, 1)
NEIGHBORHOOD_COPIES = 4.0  # held at one time while the neighbours of the best rows are deduplicated and sorted


class _Moves(NamedTuple):
    """Move i sets variable `variables[i]` of row `row_indices[i]` to `codes[i]`, and gives `words[i]`."""

    words: Words
    row_indices: Integers
    variables: Integers
    codes: Integers


def _list_moves(words: Words, is_free: NDArray[np.bool_], cards: Indices) -> _Moves:
    """Return all moves, in order of their rows."""
    row_indices, variables = np.nonzero(is_free)
    current_codes = PackedRows.from_words(words, cards).get_codes_at(row_indices, variables)
    move_counts = cards[variables] - 1
    row_indices = np.repeat(row_indices, move_counts)
    variables = np.repeat(variables, move_counts)
    codes = (np.repeat(current_codes, move_counts) + compute_segment_positions(move_counts) + 1) % cards[variables]
    moved_words = words[row_indices]
    set_cells(cards, moved_words, np.arange(len(row_indices)), variables, codes)
    return _Moves(moved_words, row_indices, variables, codes)


def _take_step(
    log_prob: LogProb, words: Words, scores: Floats, is_free: NDArray[np.bool_], cards: Indices
) -> tuple[Integers, Words, Floats]:
    """Return the indices of the rows that have an improving move, and their new words and scores."""
    moves = _list_moves(words, is_free, cards)
    move_scores = log_prob(PackedRows.from_words(moves.words, cards))
    best_moves = find_segment_maxima(move_scores, np.bincount(moves.row_indices))
    best_words = moves.words[best_moves]
    best_scores = move_scores[best_moves]

    improving = np.flatnonzero(move_scores > scores[moves.row_indices] + MIN_IMPROVEMENT)
    improving = improving[np.argsort(move_scores[improving], kind="stable")]  # a variable's best move is applied last
    improving_rows = moves.row_indices[improving]
    counts = np.bincount(improving_rows)
    ranks = np.empty(len(improving), int)  # within the move's row, with 0 for the best
    ranks[np.argsort(improving_rows, kind="stable")] = np.repeat(counts, counts) - 1 - compute_segment_positions(counts)
    for fraction in COMBINED_MOVE_FRACTIONS:
        applied = improving[ranks < fraction * counts[improving_rows]]
        combined_words = words.copy()
        set_cells(cards, combined_words, moves.row_indices[applied], moves.variables[applied], moves.codes[applied])
        combined_scores = log_prob(PackedRows.from_words(combined_words, cards))
        best_words = np.where((combined_scores > best_scores)[:, None], combined_words, best_words)
        best_scores = np.maximum(combined_scores, best_scores)
    improved = np.flatnonzero(counts)
    return improved, best_words[improved], best_scores[improved]


def _climb_to_local_maxima(log_prob: LogProb, words: Words, is_free: NDArray[np.bool_], cards: Indices) -> Words:
    """Improve each row until no move improves it."""
    is_free = is_free & (cards > 1)
    words = words.copy()
    scores = log_prob(PackedRows.from_words(words, cards))
    active = np.flatnonzero(is_free.any(axis=1))
    while len(active):
        improved, new_words, new_scores = _take_step(log_prob, words[active], scores[active], is_free[active], cards)
        active = active[improved]
        words[active] = new_words
        scores[active] = new_scores
    return words


def search_best_completions(
    log_prob: LogProb, rows: PackedRows, initializers: Sequence[Callable[[PackedRows], Words]]
) -> Words:
    """Return each row's most probable completion if it can be enumerated, and otherwise a local maximum.

    Each of `initializers` completes rows, and the search starts from the best of their completions.
    """
    completions = np.empty_like(rows.words)
    is_enumerable = find_enumerable_rows(rows)
    completions[is_enumerable] = select_completions(log_prob, rows.take_rows(np.flatnonzero(is_enumerable)), None)
    searched = np.flatnonzero(~is_enumerable)
    copy_counts = rows.missing_counts[searched] * rows.cards.mean() + len(initializers)
    for indices, batch in iter_batches(rows.take_rows(searched), copy_counts):
        candidates = np.array([complete_rows(batch) for complete_rows in initializers])
        scores = np.array([log_prob(PackedRows.from_words(words, rows.cards)) for words in candidates])
        starts = candidates[scores.argmax(axis=0), np.arange(len(indices))]
        assert batch.observed_mask is not None
        is_free = batch.observed_mask.to_codes() == 0
        completions[searched[indices]] = _climb_to_local_maxima(log_prob, starts, is_free, rows.cards)
    return completions


def search_top_completions(log_prob: LogProb, row: PackedRows, candidates: Words, k: int, start_count: int) -> Integers:
    """Return the codes of the `k` best completions of one row that a local search finds.

    It climbs from the `start_count` best `candidates`, and then adds neighbours of the `k` best until those are stable.
    """
    assert row.observed_mask is not None
    cards = row.cards
    is_free = row.observed_mask.to_codes() == 0

    def select_best(words: Words, count: int) -> Words:
        words = np.unique(words, axis=0)
        return words[np.argsort(-log_prob(PackedRows.from_words(words, cards)), kind="stable")[:count]]

    require_memory(NEIGHBORHOOD_COPIES * k * cards.sum() * candidates[0].nbytes, f"Searching for {k:,} rows")
    starts = select_best(candidates, start_count)
    local_maxima = _climb_to_local_maxima(log_prob, starts, is_free.repeat(len(starts), axis=0), cards)
    best = select_best(np.vstack([candidates, local_maxima]), k)
    expanded: set[bytes] = set()
    while unexpanded := [words for words in best if words.tobytes() not in expanded]:
        expanded.update(words.tobytes() for words in unexpanded)
        moves = _list_moves(np.array(unexpanded), is_free.repeat(len(unexpanded), axis=0), cards)
        best = select_best(np.vstack([best, moves.words]), k)
    return PackedRows.from_words(best, cards).to_codes()
