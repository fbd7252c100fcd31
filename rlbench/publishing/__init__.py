"""Frozen reports: making them, checking them and rendering them again."""
