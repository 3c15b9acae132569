"""Distributions over integer codes: what an estimator fits and a network holds."""
