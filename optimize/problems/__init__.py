"""Test functions and problem classes that know their own space. Each evaluates one solution or many."""

from optimize.core.problem import Problem
from optimize.problems.additive import Additive
from optimize.problems.functions import (
    HIFF,
    BigJump,
    Cuban5,
    Deceptive,
    F3Deceptive,
    IsoPeak,
    IsoTorus,
    NF3Deceptive,
    OneMax,
    Symmetric,
)
from optimize.problems.ising import Ising
from optimize.problems.sat import SAT

__all__ = [
    "HIFF",
    "SAT",
    "Additive",
    "BigJump",
    "Cuban5",
    "Deceptive",
    "F3Deceptive",
    "Ising",
    "IsoPeak",
    "IsoTorus",
    "NF3Deceptive",
    "OneMax",
    "Problem",
    "Symmetric",
]
