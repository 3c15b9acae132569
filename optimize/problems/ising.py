"""The generalised Ising model (thesis, appendix A.3.2)."""

from collections.abc import Iterable
from typing import Self

import numpy as np

import graphmodels as gm
from graphmodels.utils.checks import Seed, check_integer, check_number, create_generator
from graphmodels.utils.docstrings import inherit_docstring
from optimize.problems.additive import Additive
from optimize.problems.precision import check_integer_sum
from optimize.problems.torus import build_square_grid


@inherit_docstring()
class Ising(Additive):
    """The energy -Σ Jᵢⱼ sᵢ sⱼ - Σ hᵢ sᵢ, to be minimised. Bit 1 is spin +1, and bit 0 is spin -1.

    Parameters
    ----------
    n : int
        The number of spins.
    bonds : iterable of (int, int, float)
        The indices i and j of two spins, and their coupling J.
    fields : iterable of float
        The external field h at each spin, or empty for none.

    Examples
    --------
    >>> from optimize.problems import Ising
    >>> Ising(3, [(0, 1, 1), (1, 2, -2)])([1, 1, 0])
    -3.0
    """

    direction = "minimize"

    def __init__(self, n: int, bonds: Iterable[tuple[int, int, float]], fields: Iterable[float] = ()) -> None:
        bonds = list(bonds)
        fields = list(fields)
        float_bonds = [(i, j, check_number("a coupling", coupling)) for i, j, coupling in bonds]
        float_fields = [check_number("a field", field) for field in fields]
        check_integer_sum([*(coupling for *_, coupling in bonds), *fields])
        if fields and len(fields) != n:
            raise ValueError(f"fields has {len(fields)} values, expected n={n}")
        terms = [([i, j], [-coupling, coupling, coupling, -coupling]) for i, j, coupling in float_bonds]
        terms += [([i], [field, -field]) for i, field in enumerate(float_fields)]
        super().__init__(check_integer("n", n, 1), terms)

    @classmethod
    def spin_glass(cls, n: int, seed: Seed = None) -> Self:
        """Create a spin glass on a square torus, with each coupling +1 or -1 with equal probability.

        Parameters
        ----------
        n : int
            The number of spins, which must be a square.
        seed : int, numpy.random.Generator or None, default=None
            Seeds the couplings.

        Returns
        -------
        Ising
            A problem with 2 n bonds and no fields.
        """
        grid = build_square_grid(n, min_side=2)
        right_and_lower_neighbors = np.append(np.roll(grid, -1, 1), np.roll(grid, -1, 0))
        couplings = create_generator("seed", seed).choice([-1, 1], 2 * n)
        return cls(n, zip([*range(n)] * 2, right_and_lower_neighbors.tolist(), couplings.tolist(), strict=True))

    @property
    def bonds(self) -> list[tuple[int, int, float]]:
        """The two spins and the coupling of each bond."""
        layout = self.known_terms.layout
        bond_count = int((layout.lengths == 2).sum())  # the tables of the bonds come first
        spins = layout.variables[: 2 * bond_count].tolist()
        couplings = self.known_terms.cells[1 : 4 * bond_count : 4].tolist()  # the energy at the bits 01
        return list(zip(spins[::2], spins[1::2], couplings, strict=True))

    @property
    def fields(self) -> list[float]:
        """The external field at each spin, or an empty list if there is none."""
        layout = self.known_terms.layout
        offsets = layout.offsets[:-1][layout.lengths == 1]
        return list(self.known_terms.cells[offsets].tolist())  # the energy at bit 0

    def solved(self) -> Self:
        """Set `optimum` by exact inference, which is feasible for a torus of up to about 12 × 12 spins.

        Returns
        -------
        Ising
            This problem.

        Raises
        ------
        MemoryError
            If the treewidth of the graph is too high.
        """
        spins = np.array([-1.0, 1.0])
        bond_factors = [((i, j), coupling * np.outer(spins, spins)) for i, j, coupling in self.bonds if i != j]
        field_factors = [((i,), field * spins) for i, field in enumerate(self.fields or [0.0] * self.n)]
        network = gm.MarkovNetwork([*bond_factors, *field_factors], log=True)
        self.optimum = self(np.asarray(network.most_probable())[0])
        return self
