"""Kernels of black-box optimisation: solution statuses, sparse polynomials and niching."""
