"""Compiled kernels: arrays in, arrays out. Internal to `graphmodels` and `optimize`."""
