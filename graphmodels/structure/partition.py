"""Partition of the variables into independent groups by minimum description length (Harik 1999)."""

import numpy as np

from cython_ext.containers.scopes import Scopes
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.pairs import compute_pair_statistics
from graphmodels.structure.entropy import compute_entropies

MAX_GROUP_CELLS = 2**16  # bounds the table of a group when the penalty is small
MIN_GAIN = 1e-9  # in nats; a smaller gain is rounding error


class _Partition:
    """Groups of variables, each identified by its lowest variable index.

    `gains[a, b]` is the decrease in description length, in nats, from merging groups a and b.
    """

    def __init__(self, counter: TableCounter, parameter_cost: float) -> None:
        cards = counter.rows.cards
        self._counter = counter
        self._parameter_cost = parameter_cost
        self._cell_counts = cards.astype(float)
        self._entropies = compute_entropies(counter, Scopes.from_singletons(cards))
        self.groups = {variable: [variable] for variable in range(len(cards))}
        self.gains = compute_pair_statistics(counter, pearson=False)[0]
        self.gains /= 2  # G² is twice the gain in log-likelihood
        self.gains -= np.outer(parameter_cost * (self._cell_counts - 1), self._cell_counts - 1)
        self.gains[np.outer(self._cell_counts, self._cell_counts) > MAX_GROUP_CELLS] = -np.inf
        np.fill_diagonal(self.gains, -np.inf)

    def merge_groups(self, target: int, source: int) -> None:
        """Move the variables of group `source` to group `target`."""
        penalty = self._parameter_cost * (self._cell_counts[target] - 1) * (self._cell_counts[source] - 1)
        mutual_information = (self.gains[target, source] + penalty) / self._counter.total_weight
        self._entropies[target] += self._entropies[source] - mutual_information
        self._cell_counts[target] *= self._cell_counts[source]
        self.groups[target] += self.groups.pop(source)
        self.gains[[target, source]] = -np.inf
        self.gains[:, [target, source]] = -np.inf
        self._update_gains(target)

    def _update_gains(self, group: int) -> None:
        total_weight = self._counter.total_weight
        entropy = self._entropies[group]
        others = np.array([other for other in self.groups if other != group], int)
        penalties = self._parameter_cost * (self._cell_counts[group] - 1) * (self._cell_counts[others] - 1)
        # Mutual information is at most the smaller entropy, which excludes most merges without counting.
        is_candidate = total_weight * np.minimum(entropy, self._entropies[others]) > penalties
        is_candidate &= self._cell_counts[group] * self._cell_counts[others] <= MAX_GROUP_CELLS
        candidates = others[is_candidate]
        unions = [self.groups[group] + self.groups[candidate] for candidate in candidates.tolist()]
        joint_entropies = compute_entropies(self._counter, Scopes.from_lists(self._counter.rows.cards, unions))
        gains = total_weight * (entropy + self._entropies[candidates] - joint_entropies) - penalties[is_candidate]
        self.gains[group, candidates] = gains
        self.gains[candidates, group] = gains


def learn_partition(counter: TableCounter, parameter_cost: float) -> list[list[int]]:
    """Merge groups greedily while that shortens the description. A free parameter costs `parameter_cost` nats."""
    partition = _Partition(counter, parameter_cost)
    gains = partition.gains
    indices = np.arange(len(gains))
    best_partners = gains.argmax(axis=1)  # cached, so that a step does not scan the whole matrix
    while (best_gains := gains[indices, best_partners]).max() > MIN_GAIN:
        group = int(best_gains.argmax())
        target, source = sorted((group, int(best_partners[group])))
        partition.merge_groups(target, source)
        has_merged_partner = (best_partners == target) | (best_partners == source)
        stale_groups = np.flatnonzero(has_merged_partner | (gains[target] > best_gains) | (indices == target))
        best_partners[stale_groups] = gains[stale_groups].argmax(axis=1)
    return list(partition.groups.values())
