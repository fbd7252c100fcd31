"""The process that owns one workload. Standard library and NumPy only; Python 3.10 or newer."""
