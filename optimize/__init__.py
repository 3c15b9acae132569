"""Optimisation of discrete black boxes with estimation of distribution algorithms."""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use so that the commands start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("OptunaSampler")  # `import *` must work without Optuna
