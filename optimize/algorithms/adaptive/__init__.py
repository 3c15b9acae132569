"""The default algorithm for a black box. It learns the Markov network where it can, and otherwise uses ranks."""
