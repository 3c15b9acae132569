"""Deterministic node positions for plots of graphs."""

from __future__ import annotations

from itertools import groupby
from typing import Any

import networkx as nx
import numpy as np

from cython_ext.containers.arrays import Floats
from graphmodels.structure.graph import NxGraph

type Positions = dict[Any, tuple[float, float]]

# Lengths are in units of about the distance between adjacent nodes. Labels are wider than high, and so is everything.
COMPONENT_ASPECT = np.array([1.15, 0.85])
ROW_ASPECT = 1.5
HORIZONTAL_GAP = 0.9
VERTICAL_GAP = 0.6
SIDE_OFFSET = 0.6  # a component of n nodes has a side of √n minus this, since its nodes reach its border
MIN_EXTENT = 1e-3  # keeps the rounding error of collinear nodes from being stretched


def _lay_out_component(component: NxGraph) -> tuple[list[Any], Floats, Floats]:
    """Return the nodes of a connected graph, their coordinates from 0, and its width and height."""
    # Starting with adjacent nodes side by side keeps a cycle from converging to a twisted layout.
    layout = nx.kamada_kawai_layout(component, pos=nx.circular_layout(nx.dfs_tree(component)), weight=None)
    points = np.array(list(layout.values()))
    points -= points.mean(axis=0)
    points = points @ np.linalg.svd(points)[2].T  # makes the principal axis horizontal
    size = COMPONENT_ASPECT * (len(component) ** 0.5 - SIDE_OFFSET) if len(component) > 1 else np.zeros(2)
    return list(layout), (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), MIN_EXTENT) * size, size


def compute_spring_layout(graph: NxGraph) -> Positions:
    """Lay out each connected component separately, and arrange the components in rows, largest first."""
    components = sorted(nx.connected_components(graph), key=len, reverse=True)
    row_width = ROW_ASPECT * sum(len(component) + 1 for component in components) ** 0.5
    positions: Positions = {}
    left = 0.0
    top = 0.0
    row_height = 0.0
    for component in components:
        nodes, points, (width, height) = _lay_out_component(nx.Graph(graph.subgraph(sorted(component))))
        if left and left + width > row_width:
            left = 0.0
            top = top - row_height - VERTICAL_GAP
            row_height = 0.0
        positions |= {node: (left + x, top - y) for node, (x, y) in zip(nodes, points, strict=True)}
        left = left + width + HORIZONTAL_GAP
        row_height = max(row_height, height)
    return positions


def compute_layered_layout(dag: nx.DiGraph[Any]) -> Positions:
    """Place each node of a directed acyclic graph at x = its topological layer, near its predecessors."""
    layers = {node: layer for layer, nodes in enumerate(nx.topological_generations(dag)) for node in nodes}
    positions: Positions = {}

    def compute_barycenter(node: Any) -> float:
        return float(np.mean([-positions[predecessor][1] for predecessor in dag.predecessors(node)] or [0]))

    # Depth-first order puts the nodes that share a successor next to each other.
    traversal = nx.dfs_preorder_nodes(dag.to_undirected())
    for layer, nodes in groupby(sorted(traversal, key=layers.__getitem__), layers.__getitem__):
        ordered = sorted(nodes, key=compute_barycenter)
        positions |= {node: (layer, -(rank + 0.5) / len(ordered)) for rank, node in enumerate(ordered)}
    return positions
