"""Parkour: run and jump across floating platforms to a beacon. An env for `steps`."""
