"""Evaluating the objective: here or in workers, with failures, and through a checkpoint."""
