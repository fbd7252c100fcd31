"""What a worker knows of CUDA, whichever library the workload uses."""
