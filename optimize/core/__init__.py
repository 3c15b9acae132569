"""Search spaces, the state of a run, and the interfaces of problems and algorithms."""
