"""Watches the envs in each Python process of a command. It runs under Python 3.8 and later."""
