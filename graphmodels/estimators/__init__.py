"""Density estimators in the manner of scikit-learn."""
