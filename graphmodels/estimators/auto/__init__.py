"""`AutoDensity`, and the training and selection of its component models."""
