"""Environment throughput: the `steps` workload, its adapters and the built-in tasks."""
