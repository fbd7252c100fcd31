"""Typed specs and results. Workers import them too, so they need the standard library alone."""
