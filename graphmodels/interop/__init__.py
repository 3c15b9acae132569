"""Comparison of inference results with those of other libraries."""
