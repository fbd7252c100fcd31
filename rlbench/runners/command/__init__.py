"""Runs a command in a private view of the project, and reads what the probe saw of it."""
