"""Scalar kernels on tables: conditioning, missing values, support search and smoothing."""
