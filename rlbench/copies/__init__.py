"""Copies of the user's project: a revision, a build, or both."""
