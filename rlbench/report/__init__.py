"""Markdown, figures and terminal text, from the tables and the manifest alone."""
