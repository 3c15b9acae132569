"""Graphs, and the clique and region structures built on them."""
