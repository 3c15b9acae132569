"""Experiments of many runs: paired seeds, checkpoints, summaries, critical population sizes and plots."""
