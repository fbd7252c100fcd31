"""Watches the envs and updates in each Python process of a command, under Python 3.8 or later."""
