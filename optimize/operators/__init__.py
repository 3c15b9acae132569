"""The operators of a generational algorithm: selection, replacement and hill climbing."""
