"""A pyramid of populations with optimal mixing over linkage trees (Goldman and Punch 2014). It uses only ranks."""

import math
from itertools import compress

import numpy as np
from scipy.cluster.hierarchy import linkage

from graphmodels.structure.entropy import compute_mutual_information
from optimize.algorithms.adaptive.local_search import climb_hill
from optimize.algorithms.adaptive.tasks import Move, SearchPoint, SearchTask, TaskContext
from optimize.core.arrays import Codes, Indices

# A linkage tree needs memory quadratic in the variables. With more of them, this many random clusters are used.
MAX_LINKAGE_VARIABLES = 4000
RANDOM_CLUSTER_COUNT = 256
# A level learns its tree again once it has grown by this factor, which keeps the total cost linear.
RELEARNING_GROWTH = 1.05
# Variables at a smaller distance are equal in every member, and are not separated.
MIN_CLUSTER_DISTANCE = 1e-9
# Parallel moves of one point waste evaluations, and so do many points at once. Each point takes batch_size**0.6.
PARALLELISM_EXPONENT = 0.6


def learn_linkage_clusters(rows: Codes, cards: Codes, rng: np.random.Generator) -> list[Indices]:
    """Return the clusters of average linkage on the distance 1 - I(a; b) / H(a, b), smallest first."""
    variables = rng.permutation(np.flatnonzero((rows != rows[0]).any(axis=0)))
    if not 2 <= len(variables) <= MAX_LINKAGE_VARIABLES:
        return np.array_split(variables, min(len(variables), RANDOM_CLUSTER_COUNT) or 1)
    information = compute_mutual_information(rows[:, variables], cards[variables])
    entropies = information.diagonal()
    upper_triangle = ~np.tri(len(variables), dtype=bool)
    pair_information = information[upper_triangle]
    joint_entropies = (entropies[:, None] + entropies)[upper_triangle] - pair_information
    merges = linkage(np.maximum(0, 1 - pair_information / joint_entropies), "average")
    clusters = list(variables[:, None])
    is_useful = [True] * (len(variables) + len(merges))
    for first, second, distance, _ in merges.real.tolist():
        clusters.append(np.concatenate((clusters[int(first)], clusters[int(second)])))
        if distance < MIN_CLUSTER_DISTANCE:
            is_useful[int(first)] = is_useful[int(second)] = False
    return sorted(compress(clusters[:-1], is_useful), key=len)


class Level:
    """One population of the pyramid, with its linkage tree."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._rows = np.empty((1, len(context.space.cards)), context.space.dtype)
        self._size = 0
        self._clusters: list[Indices] = []
        self._size_at_learning = 0

    def add_row(self, row: Codes) -> None:
        if self._size == len(self._rows):
            self._rows = np.concatenate([self._rows, self._rows])
        self._rows[self._size] = row
        self._size += 1

    def _get_clusters(self) -> list[Indices]:
        if self._size >= RELEARNING_GROWTH * self._size_at_learning:
            members = self._rows[: self._size]
            self._clusters = learn_linkage_clusters(members, self._context.space.cards, self._context.rng)
            self._size_at_learning = self._size
        return self._clusters

    def _find_donation(self, row: Codes, cluster: Indices, uniform_variate: float) -> Codes | None:
        """Return the cluster's codes in a random member that differs from `row` there."""
        current_codes = row.take(cluster)
        donor_index, remaining_variate = divmod(uniform_variate * self._size, 1)
        donated_codes: Codes = self._rows[int(donor_index)].take(cluster)
        if current_codes.tobytes() != donated_codes.tobytes():
            return donated_codes
        donors = self._rows[: self._size].take(cluster, axis=1)
        differing = (donors != current_codes).any(axis=1).nonzero()[0]
        return donors[differing[int(remaining_variate * len(differing))]] if len(differing) else None

    def mix_point(self, point: SearchPoint, parallelism: int) -> SearchTask[None]:
        """Copy each cluster from a member into the point, and keep the change unless the fitness falls."""
        clusters = self._get_clusters()
        batch: list[Move] = []
        for cluster, uniform_variate in zip(clusters, self._context.rng.random(len(clusters)).tolist(), strict=True):
            if (codes := self._find_donation(point.row, cluster, uniform_variate)) is not None:
                batch.append((cluster, codes))
            if len(batch) >= parallelism or (batch and cluster is clusters[-1]):
                yield from point.try_moves(batch, accepts_ties=True)
                batch = []


class Pyramid:
    """Local optima enter the lowest level, and each level that improves a point passes it to the next.

    With `mixes=False` it is only a hill climber with restarts.
    """

    def __init__(self, context: TaskContext, mixes: bool) -> None:
        self._context = context
        self._mixes = mixes
        self._levels: list[Level] = []
        self._member_keys: set[bytes] = set()

    @property
    def member_count(self) -> int:
        return len(self._member_keys)

    @property
    def _parallelism(self) -> int:
        return math.ceil(math.pow(self._context.parallelism, PARALLELISM_EXPONENT))

    def add_point(self, point: SearchPoint, level_index: int) -> None:
        """Add the point to a level, unless it has failed or is already in the pyramid."""
        key = point.row.tobytes()
        if point.fitness > -math.inf and key not in self._member_keys:
            self._member_keys.add(key)
            if level_index == len(self._levels):
                self._levels.append(Level(self._context))
            self._levels[level_index].add_row(point.row)

    def search_from(self, row: Codes) -> SearchTask[None]:
        """Climb from the row, and then mix it with each level in turn."""
        point = yield from SearchPoint.evaluate_row(row.copy())
        yield from climb_hill(point, self._context, self._parallelism, max_passes=1 if self._mixes else math.inf)
        if not self._mixes:
            return
        self.add_point(point, 0)
        for level_index, level in enumerate(self._levels):
            previous_fitness = point.fitness
            yield from level.mix_point(point, self._parallelism)
            if point.fitness > previous_fitness:
                self.add_point(point, level_index + 1)
