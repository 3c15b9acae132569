"""The ask-and-tell loop, which connects an algorithm to the run state, and its result."""
