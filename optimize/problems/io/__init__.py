"""Readers of problem files."""
