"""Reruns the experiments of Santana's thesis and of Ochoa's lecture slides, beside their published values."""
