"""Array types and the data structures that the kernels share."""
