"""The optimisation algorithms: the generational EDAs, the solver for known terms, and the adaptive default."""
