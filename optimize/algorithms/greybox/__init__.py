"""The solver for objectives whose terms are known.

Its engines are scheduled by work, which is a modelled time in nanoseconds on one modest core. Work is computed from
operation counts and not measured, so a seed reproduces a run. The work constants in this package are such estimates.
"""
