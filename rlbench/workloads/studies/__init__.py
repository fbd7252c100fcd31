"""Whole loops whose optimisations are compared: Pesten rollouts and Deep CFR."""
