"""Solves a spin glass with MN-EDA, then compares density models on binarised digits."""

import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import graphmodels as gm
import optimize


def solve_spin_glass():
    glass = optimize.problems.Ising.spin_glass(64, seed=1)
    result = optimize.minimize(glass, algorithm="mn-eda", seed=0)
    # The lattice is small enough to check: its ground state is the mode of a Markov network.
    agreement = np.array([[1, -1], [-1, 1]])
    network = gm.MarkovNetwork([((i, j), coupling * agreement) for i, j, coupling in glass.bonds], log=True)
    print("An 8 x 8 spin glass")
    print(f"  MN-EDA: energy {result.fun:.0f}, in {result.nfev:,} evaluations and {result.seconds:.1f} s")
    print(f"  junction tree: ground energy {glass(network.most_probable()[0]):.0f}")


def compare_densities():
    train, test = train_test_split(load_digits().data >= 8, random_state=0)
    models = [
        gm.Independent(),
        gm.ChowLiuTree(),
        gm.JunctionTree(),
        gm.OrderedCliqueGraph(),
        gm.KikuchiApproximation(),
        gm.MixtureOfTrees(10, random_state=0),
        gm.MixtureOfKikuchi(6, max_iter=15, random_state=0),
    ]
    print(f"\nMean log-likelihood of {len(test)} held-out digits, 8 x 8 bits each")
    for model in models:
        start = time.perf_counter()
        score = model.fit(train).score(test)
        print(f"  {type(model).__name__:22} {score:7.2f}   {time.perf_counter() - start:5.2f} s")
    best = max(models, key=lambda model: model.score(test))
    print(f"\nSamples of {type(best).__name__}")
    for line in best.sample(8, random_state=0).reshape(8, 8, 8).swapaxes(0, 1):
        print("  " + "  ".join("".join(np.where(pixels, "#", ".")) for pixels in line))


if __name__ == "__main__":
    solve_spin_glass()
    compare_densities()
