"""Readers of the input tables of commands. Their error messages name command-line options."""
