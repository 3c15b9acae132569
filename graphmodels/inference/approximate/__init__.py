"""Belief propagation, Gibbs sampling and importance sampling."""
