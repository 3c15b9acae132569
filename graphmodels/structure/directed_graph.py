"""Directed acyclic graphs as families. A family is the scope of a conditional table: the parents, then the child."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

import numpy as np

from cython_ext.containers.arrays import Indices, Integers
from cython_ext.containers.scopes import Layout

type Leaf = tuple[tuple[int, int], ...]  # the (variable, state) tests on the path from the root of a decision tree


def build_families(cards: Indices, parents: Sequence[Sequence[int]]) -> Layout:
    """Return the families in topological order, from the list of each variable's parents."""
    order = TopologicalSorter(dict(enumerate(parents))).static_order()
    return Layout.from_lists(cards, [[*parents[child], child] for child in order])


def get_children(families: Layout) -> Indices:
    return families.variables[families.starts[1:] - 1]


def list_arcs(families: Layout) -> list[tuple[int, int]]:
    """Return the (parent, child) pairs."""
    return [(parent, family[-1]) for family in families.to_lists() for parent in family[:-1]]


def assign_tied_parameters(families: Layout, leaves: Sequence[Sequence[Leaf]]) -> Integers:
    """Return a parameter index for each table cell, given the leaves of each variable's decision tree.

    Cells share an index if they have the same child state and their parent states reach the same leaf.
    """
    ties = np.empty(families.cell_count, np.int64)
    parameter_count = 0
    for family, start, stop in zip(families.to_lists(), families.offsets, families.offsets[1:], strict=False):
        table = ties[start:stop].reshape(families.cards[family])
        state_count = table.shape[-1]
        for leaf in map(dict, leaves[family[-1]]):
            cells = tuple(leaf.get(variable, slice(None)) for variable in family)
            table[cells] = np.arange(parameter_count, parameter_count + state_count)
            parameter_count += state_count
    return ties
