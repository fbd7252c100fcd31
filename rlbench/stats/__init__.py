"""Intervals, stopping rules and verdicts: pure functions that are quick to import."""
