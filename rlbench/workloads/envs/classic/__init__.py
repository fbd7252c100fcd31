"""Gymnasium's five classic-control tasks in float32, with automatic reset.

Each task's equations are written once, over an `xp` namespace of elementwise functions, and run
on NumPy, torch, JAX, numba and CUDA. They hold no literals: numba would widen those to float64.
"""
