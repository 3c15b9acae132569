"""Adapters that run the optimiser inside scikit-learn and Optuna."""
