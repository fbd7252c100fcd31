"""A reproducible benchmark pipeline for reinforcement-learning code."""

__version__ = "0.1.0"
