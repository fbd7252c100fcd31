"""How each kind of workload is warmed up, sampled and compared: a callable, or a command.

In each kind's folder, `runner.py` is for the supervisor and `session.py` for the worker.
"""
