"""What a workload's process tree depends on, and where it finds it under a revision or build."""
