"""A Markov network by least squares, for a run that has learnt no exact one: under noise, or with few evaluations."""

import numpy as np
from scipy.special import stdtrit

import graphmodels as gm
from optimize.algorithms.adaptive.local_search import MAX_ENUMERATED_VALUES
from optimize.algorithms.adaptive.polynomial import MAX_FITNESS_CHANGE
from optimize.core.archive import Archive
from optimize.core.arrays import Codes, Indices, Values

# These keep the fit within about a second.
MAX_ROWS = 5000
MAX_MAIN_EFFECTS = 1000
MAX_PAIRS = 100
SCREENED_PAIR_COUNT = 64
# The probability of any edge at all, if the objective has none.
FAMILY_WISE_ERROR_RATE = 0.01
MIN_DEGREES_OF_FREEDOM = 5


def _select_pairs(indicators: Values, variables: Indices, fitness: Values) -> list[list[int]]:
    """Return pairs of indicators, added greedily while their product passes Bonferroni's test."""
    vectors, singular_values, _ = np.linalg.svd(np.column_stack([np.ones(len(fitness)), indicators]), False)
    basis = vectors[:, singular_values > 1e-8]
    minority = np.where(indicators.mean(axis=0) > 0.5, 1 - indicators, indicators)
    is_pair = np.triu(variables[:, None] != variables)
    pairs: list[list[int]] = []
    while len(pairs) < MAX_PAIRS and is_pair.any():
        freedom = len(fitness) - basis.shape[1] - 1
        residuals = fitness - basis @ (basis.T @ fitness)
        residual_sum = residuals @ residuals
        if freedom < MIN_DEGREES_OF_FREEDOM or residual_sum <= 1e-20 * (fitness @ fitness):
            break
        # An approximate score screens the pairs, and the exact gain decides between them.
        scores = is_pair * (minority.T @ (residuals[:, None] * minority)) ** 2 / (1 + minority.T @ minority)
        screened = np.argsort(-scores, axis=None)[: min(SCREENED_PAIR_COUNT, is_pair.sum())]
        first, second = np.unravel_index(screened, scores.shape)
        products = indicators[:, first] * indicators[:, second]
        directions = products - basis @ (basis.T @ products)
        norms = np.linalg.norm(directions, axis=0)
        gains = (residuals @ directions / np.where(norms > 1e-6, norms, np.inf)) ** 2
        best = int(gains.argmax())
        critical_value = stdtrit(freedom, FAMILY_WISE_ERROR_RATE / 2 / is_pair.sum()) ** 2
        if gains[best] * freedom <= critical_value * max(0, residual_sum - gains[best]):
            break
        pairs.append([first[best], second[best]])
        basis = np.column_stack([basis, directions[:, best] / norms[best]])
    return pairs


def fit_regression_network(archive: Archive, evaluation_count: int, cards: Codes, sign: int) -> gm.MarkovNetwork | None:
    """Return a network whose log product predicts the fitness of the first `evaluation_count` evaluations."""
    fitness = sign * np.array(archive.evaluation_values[:evaluation_count])
    indices = np.flatnonzero(abs(fitness) < MAX_FITNESS_CHANGE)[:MAX_ROWS]
    modeled_cards = np.where(cards > MAX_ENUMERATED_VALUES, 0, cards)
    variables, codes = np.nonzero(np.arange(1, MAX_ENUMERATED_VALUES) < modeled_cards[:, None])
    codes += 1
    if len(indices) < 2 or not 0 < len(variables) <= MAX_MAIN_EFFECTS:
        return None
    rows = archive.get_codes(np.array(archive.evaluation_ids[:evaluation_count])[indices])
    indicators = (rows[:, variables] == codes).astype(float)
    terms = [[index] for index in range(len(variables))] + _select_pairs(indicators, variables, fitness[indices])
    design = np.column_stack([np.ones(len(rows)), *(indicators[:, term].prod(axis=1) for term in terms)])
    constant, *coefficients = np.linalg.lstsq(design, fitness[indices])[0]
    factors = [((), np.array(constant))]
    for term, coefficient in zip(terms, coefficients, strict=True):
        table = np.zeros(cards[variables[term]])
        table[tuple(codes[term])] = coefficient
        factors.append((tuple(variables[term].tolist()), table))
    return gm.MarkovNetwork(factors, dict(enumerate(map(range, cards.tolist()))), log=True)
