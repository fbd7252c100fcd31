"""One process tree: reading it, stopping it and ending it."""
