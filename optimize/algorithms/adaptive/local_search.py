"""First-improvement hill climbing, crossing of plateaus, and random perturbations."""

import math

import numpy as np

from optimize.algorithms.adaptive.tasks import Move, SearchPoint, SearchTask, TaskContext

# Every value of a variable is tried up to this cardinality. Above it, this many values are drawn in each pass.
MAX_ENUMERATED_VALUES = 12
DRAW_AT_RANDOM = -1
# A point is on a plateau if single changes of this fraction of the variables, and of at least so many, have no effect.
PLATEAU_FRACTION = 0.7
MIN_PLATEAU_VARIABLES = 8
# Consecutive group changes without effect after which a plateau is considered flat.
PLATEAU_STALL_LIMIT = 8
# A perturbation changes 1 + Zipf(2.5) variables: two in three quarters of the draws, with a heavy tail.
PERTURBATION_ZIPF_EXPONENT = 2.5


def _list_moves(context: TaskContext) -> list[tuple[int, int]]:
    """Return (variable, code) pairs: one for each variable in a random order, then a second for each, and so on."""
    cards = context.space.cards
    variables = context.rng.permutation(np.flatnonzero(cards > 1)).tolist()
    if cards.max() <= 2:
        return [(variable, DRAW_AT_RANDOM) for variable in variables]
    code_lists = [_list_trial_codes(cardinality, context.rng) for cardinality in cards[variables].tolist()]
    return [
        (variable, codes[index])
        for index in range(MAX_ENUMERATED_VALUES)
        for variable, codes in zip(variables, code_lists, strict=True)
        if index < len(codes)
    ]


def _list_trial_codes(cardinality: int, rng: np.random.Generator) -> list[int]:
    if cardinality == 2:
        return [DRAW_AT_RANDOM]
    if cardinality > MAX_ENUMERATED_VALUES:
        return [DRAW_AT_RANDOM] * MAX_ENUMERATED_VALUES
    return list(rng.permutation(cardinality).tolist())


def draw_other_code(code: int, cardinality: int, rng: np.random.Generator) -> int:
    """Return a code at a log-uniform distance, which suits ordered choices and does no harm to unordered ones."""
    if cardinality == 2:
        return 1 - code
    step = int(cardinality ** rng.random())
    candidates = [other for other in (code - step, code + step) if 0 <= other < cardinality]
    if candidates:
        return candidates[rng.integers(len(candidates))]
    return (code + int(rng.integers(1, cardinality))) % cardinality


def climb_hill(
    point: SearchPoint, context: TaskContext, parallelism: int, max_passes: float = math.inf
) -> SearchTask[None]:
    """Try single changes, `parallelism` at a time, until none improves or `max_passes` over them are done."""
    moves = _list_moves(context)
    cards = context.space.cards.tolist()
    tried_count = 0
    untried_count = len(moves)  # since the last improvement
    neutral_variables: set[int] = set()
    while untried_count > 0 and tried_count < max_passes * len(moves):
        batch: list[Move] = []
        while len(batch) < parallelism and untried_count > 0:
            variable, code = moves[tried_count % len(moves)]
            tried_count += 1
            untried_count -= 1
            current_code = point.row.item(variable)
            if code == DRAW_AT_RANDOM:
                batch.append((variable, draw_other_code(current_code, cards[variable], context.rng)))
            elif code != current_code:
                batch.append((variable, code))
        gains = yield from point.try_moves(batch, accepts_ties=False)
        for (changed_variable, _), gain in zip(batch, gains, strict=True):
            if gain > 0:
                untried_count = len(moves)
            elif gain == 0 and tried_count <= len(moves) + parallelism:
                neutral_variables.add(int(changed_variable))
        if tried_count >= len(moves) and neutral_variables and context.crosses_plateaus:
            previous_fitness = point.fitness
            is_plateau = len(neutral_variables) > max(MIN_PLATEAU_VARIABLES, PLATEAU_FRACTION * len(cards))
            if is_plateau and previous_fitness > -math.inf:
                yield from cross_plateau(point, context, sorted(neutral_variables))
            if point.fitness > previous_fitness:
                untried_count = len(moves)
            neutral_variables.clear()


def _draw_move(point: SearchPoint, context: TaskContext, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a move that gives each of the variables another code."""
    cards = context.space.cards[variables]
    return variables, (point.row[variables] + context.rng.integers(1, cards)) % cards


def perturb_point(point: SearchPoint, context: TaskContext, trial_count: int) -> SearchTask[None]:
    """Try random changes of a few variables, which can cross a penalty or follow a narrow ridge."""
    rng = context.rng
    free_variables = np.flatnonzero(context.space.cards > 1)
    for _ in range(0, trial_count, context.parallelism):
        groups = []
        for _ in range(context.parallelism):
            size = min(len(free_variables), 1 + rng.zipf(PERTURBATION_ZIPF_EXPONENT))
            groups.append(free_variables[rng.integers(len(free_variables), size=size)])
        yield from point.try_moves([_draw_move(point, context, group) for group in groups], accepts_ties=True)


def cross_plateau(point: SearchPoint, context: TaskContext, neutral_variables: list[int]) -> SearchTask[None]:
    """Change the variables without effect all at once. If the fitness falls, bisect to find one that matters."""
    stall_count = 0
    while neutral_variables and stall_count < PLATEAU_STALL_LIMIT:
        group_size = math.ceil(len(neutral_variables) / 2) if stall_count else len(neutral_variables)
        variables, codes = _draw_move(point, context, context.rng.permutation(neutral_variables)[:group_size])
        (gain,) = yield from point.try_moves([(variables, codes)], accepts_ties=True)
        if gain > 0:
            stall_count = 0
        elif not gain < 0:  # zero, or NaN for a lost result
            stall_count += 1
        while gain < 0 and len(variables) > 1:
            middle = len(variables) // 2
            (half_gain,) = yield from point.try_moves([(variables[:middle], codes[:middle])], accepts_ties=True)
            harmful_half = slice(None, middle) if half_gain < 0 else slice(middle, None)
            variables = variables[harmful_half]
            codes = codes[harmful_half]
            if half_gain > 0:
                gain = half_gain
        if gain < 0:
            neutral_variables.remove(int(variables[0]))
