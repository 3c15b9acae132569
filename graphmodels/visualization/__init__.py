"""Plots of models."""
