"""Checkpoint files of runs and experiments, and the fingerprints that identify their contents."""
