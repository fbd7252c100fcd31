"""Built-in workloads. They are loaded by name inside a worker, like any user's class."""
