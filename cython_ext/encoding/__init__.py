"""Conversion of text and raw values to numbers and codes."""
