"""The `cupy` backend: the tasks' equations, traced into one CUDA kernel with a thread per env."""
