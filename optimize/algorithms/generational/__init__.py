"""Algorithms that select from a population, fit a model, and sample the next generation."""
