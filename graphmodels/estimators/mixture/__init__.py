"""Mixture estimators, fitted by expectation-maximisation."""
