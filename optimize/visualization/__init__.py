"""Plots of runs, with matplotlib."""
