"""Compares the outputs of two runs of a command: as free runs, or in lockstep."""
