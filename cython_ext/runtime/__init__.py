"""Threads, interrupts, resource limits, processor features and worker processes."""
