"""MJCF models stepped in a batch by a real physics engine."""
