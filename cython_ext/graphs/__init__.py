"""Cliques, elimination orders and regions of a graph."""
