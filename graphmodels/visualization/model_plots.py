"""Plots of a model's graph, clique graph and region graph.

Labels are the user's text, so they are never parsed as mathematics.
"""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from graphmodels.data.cell_text import to_text
from graphmodels.data.domain import sort_labels
from graphmodels.structure.clique_graph import CliqueOrdering, CliqueTree
from graphmodels.structure.graph import Graph
from graphmodels.structure.region_graph import RegionGraph
from graphmodels.utils.figures import FIGURE_SIZE, get_axes
from graphmodels.visualization.layouts import Positions, compute_layered_layout, compute_spring_layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text


PLOT_KINDS = ("graph", "cliques", "regions")
# The limits within which a plot of FIGURE_SIZE stays legible. Label lengths and line widths are in characters.
MAX_EDGES = {"graph": 70, "cliques": 30, "regions": 16}
MAX_NODES = {"graph": 80, "cliques": 30, "regions": 24}
MAX_LABEL_LENGTH = 24
CLIQUE_LINE_WIDTH = 18
REGION_LINE_WIDTH = 44
MIN_FONT_SIZE = 7
MAX_FONT_SIZE = 11
FONT_SCALE = 45  # the font size is this divided by the square root of the number of nodes
# Edge widths in points, from strength 0 to the strongest edge. If all are below the minimum scale, all stay thin.
MIN_EDGE_WIDTH = 0.4
EDGE_WIDTH_RANGE = 5
MIN_STRENGTH_SCALE = 0.02
LINE_COLOR = "#33506b"
LINE_STYLE: dict[str, Any] = {"color": LINE_COLOR, "alpha": 0.55}
NODE_COLOR = "#e3edf7"
INNER_REGION_COLOR = "#fdf0d9"
CENTERED_TEXT: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "usetex": False}


def _format_variable(variable: Hashable) -> str:
    text = " ".join(to_text(variable).split())
    return text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"


def _format_variables(variables: Iterable[Hashable], line_width: int) -> str:
    text = ", ".join(map(_format_variable, sort_labels(variables)))
    return "\n".join(textwrap.wrap(text, line_width, break_long_words=False))


def _draw_line(ax: Axes, start: Any, end: Any, width: float) -> None:
    ax.plot(*zip(start, end, strict=True), linewidth=width, zorder=1, **LINE_STYLE)


def _draw_nodes(
    ax: Axes, positions: Positions, labels: dict[Any, str], inner_regions: Collection[Any] = ()
) -> dict[Any, Text]:
    """Draw each label in a box, fit the axes to them, and return the artists."""
    font_size = float(np.clip(FONT_SCALE / max(1, len(positions)) ** 0.5, MIN_FONT_SIZE, MAX_FONT_SIZE))
    texts = {}
    for node, label in labels.items():
        color = INNER_REGION_COLOR if node in inner_regions else NODE_COLOR
        box = {"boxstyle": "round,pad=0.3", "edgecolor": LINE_COLOR, "facecolor": color}
        x, y = positions[node]
        texts[node] = ax.text(x, y, label, size=font_size, bbox=box, **CENTERED_TEXT)
    ax.update_datalim(list(positions.values()) or [(0, 0)])
    ax.margins(0.07)
    ax.set_axis_off()
    return texts


def _draw_arc(ax: Axes, parent: Text, child: Text, width: float) -> None:
    arrow = LINE_STYLE | {
        "arrowstyle": "-|>",
        "linewidth": width,
        "mutation_scale": 14 + 2 * width,  # the head's size in points, which must exceed the line's width
        "patchA": parent.get_bbox_patch(),
        "patchB": child.get_bbox_patch(),
    }
    # Drawn after the labels, whose boxes clip the arrow and have no size until they are drawn.
    ax.annotate("", child.get_position(), parent.get_position(), arrowprops=arrow, zorder=child.get_zorder() + 1)


def _draw_graph(ax: Axes, graph: Graph, variables: Sequence[Hashable], nodes: Iterable[int], is_directed: bool) -> None:
    skeleton: nx.Graph[int] = nx.empty_graph(nodes)
    skeleton.add_edges_from(graph.edges.tolist())
    positions = compute_spring_layout(skeleton)
    texts = _draw_nodes(ax, positions, {node: _format_variable(variables[node]) for node in skeleton})
    strength_scale = max(graph.strengths.max(initial=0), MIN_STRENGTH_SCALE)
    widths = MIN_EDGE_WIDTH + EDGE_WIDTH_RANGE * graph.strengths / strength_scale
    for (first, second), width in zip(graph.edges.tolist(), widths, strict=True):
        if is_directed:
            _draw_arc(ax, texts[first], texts[second], width)
        else:
            _draw_line(ax, positions[first], positions[second], width)


def _draw_cliques(ax: Axes, structure: CliqueOrdering) -> None:
    """Draw the clique graph, with the shared variables on each edge."""
    graph = nx.convert_node_labels_to_integers(structure.to_networkx())
    cliques = structure.cliques
    positions = compute_spring_layout(graph)
    _draw_nodes(
        ax, positions, {node: _format_variables(cliques[node], CLIQUE_LINE_WIDTH) for node in range(len(cliques))}
    )
    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for first, second in graph.edges:
        _draw_line(ax, positions[first], positions[second], width=1.5)
        x, y = np.add(positions[first], positions[second]) / 2
        label = _format_variables(cliques[first] & cliques[second], CLIQUE_LINE_WIDTH)
        ax.text(x, y, label, size=MIN_FONT_SIZE, color=LINE_COLOR, bbox=box, zorder=2, **CENTERED_TEXT)


def _draw_regions(ax: Axes, regions: RegionGraph) -> None:
    """Draw the Hasse diagram, with each region to the right of the smallest regions that contain it."""
    counting_numbers = regions.counting_numbers
    subregions = {region: [other for other in counting_numbers if other < region] for region in counting_numbers}
    hasse_diagram = nx.transitive_reduction(nx.DiGraph(subregions))
    positions = compute_layered_layout(hasse_diagram)
    layers = {region: x for region, (x, _) in positions.items()}
    labels = {
        region: f"{_format_variables(region, REGION_LINE_WIDTH)}   c = {counting_number}"
        for region, counting_number in counting_numbers.items()
    }
    texts = _draw_nodes(ax, positions, labels, inner_regions={region for region in layers if layers[region]})
    ax.set_xlim(-0.5, max(layers.values()) + 0.5)
    for outer, inner in hasse_diagram.edges:
        curvature = 0.15 if layers[inner] - layers[outer] > 1 else 0.0  # bends around the layers that it skips
        arrow = {"arrowstyle": "->", "color": LINE_COLOR, "connectionstyle": f"arc3,rad={curvature}"}
        # From the middle of the outer box's right side to the middle of the inner box's left side.
        ax.annotate("", (0, 0.5), (1, 0.5), texts[inner], texts[outer], arrow, zorder=1)


def _select_nodes(graph: Graph, is_complete: bool, max_nodes: int) -> Sequence[int]:
    """Return the variables to draw. Isolated ones are included if no edge is omitted and all variables fit."""
    variable_count = len(graph.cards)
    if not len(graph.edges) or (is_complete and variable_count <= max_nodes):
        return range(min(variable_count, max_nodes))
    return np.unique(graph.edges).tolist()


def plot_structure(
    graph: Graph,
    variables: Sequence[Hashable],
    kind: str,
    *,
    ax: Axes | None,
    structure: Any = None,
    max_edges: int | None = None,
    measure: str = "mutual information",
    is_directed: bool = False,
) -> Axes:
    """Draw one of `PLOT_KINDS` from the strongest edges of `graph`, which must list those first.

    `structure`, the model's own cliques or regions, is drawn instead if it is of that kind and small enough. `measure`
    names the edge strengths in the title. With `is_directed`, each edge is a (parent, child) pair.
    """
    ax = get_axes(ax, FIGURE_SIZE)
    is_matching = kind != "graph" and isinstance(structure, CliqueOrdering if kind == "cliques" else RegionGraph)
    uses_structure = is_matching and max_edges is None and len(structure.scopes) <= MAX_NODES[kind]
    subgraph = graph if uses_structure else graph.select_edges(slice(max_edges or MAX_EDGES[kind]))
    is_complete = len(subgraph.edges) == len(graph.edges)
    nodes = _select_nodes(subgraph, is_complete, MAX_NODES[kind])
    if kind == "graph":
        _draw_graph(ax, subgraph, variables, nodes, is_directed)
        title = f"Dependencies, wider for more {measure}"
    else:
        labeled = subgraph.to_networkx(variables).subgraph(variables[node] for node in nodes)
        if kind == "regions":
            _draw_regions(ax, structure if uses_structure else RegionGraph.from_graph(labeled))
            title = "Regions, with their counting numbers"
        else:
            if not uses_structure:
                structure = (CliqueTree if nx.is_chordal(labeled) else CliqueOrdering).from_graph(labeled)
            _draw_cliques(ax, structure)
            title = "Cliques, and what they share"
    if not is_complete:
        title += f"\nfrom the {len(subgraph.edges):,} strongest of {len(graph.edges):,} edges"
    ax.set_title(title, size=MAX_FONT_SIZE)
    return ax


def plot_edges(
    strengths: Mapping[tuple[int, int], float], names: Sequence[Hashable], measure: str, *, ax: Axes | None = None
) -> Axes:
    """Draw any weighted graph like a model's. Edges are pairs of indices into `names`; `measure` names the weights."""
    edges = np.array(list(strengths), np.int32).reshape(-1, 2)
    weights = np.array(list(strengths.values()), float)
    graph = Graph(np.ones(len(names), np.int32), edges, weights / (weights.max(initial=0) or 1))
    return plot_structure(graph.sort_edges(), names, "graph", ax=ax, measure=measure)
