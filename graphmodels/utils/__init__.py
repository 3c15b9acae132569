"""Internal helpers that `graphmodels` and `optimize` share."""
