"""Marginals, partition functions, modes and samples of a product of factors."""
