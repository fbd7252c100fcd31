"""The `steps` workload: environment throughput, with an adapter per library."""
