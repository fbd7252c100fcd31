"""Keeps Snakemake polling the tests' Slurm at the interval that it was given.

Its executor waits 10 s longer after each poll in which no job has ended, to spare a real cluster.
"""

import sys

if any(word.endswith("snakemake") for word in sys.orig_argv[1:4]):
    from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor

    interval = RemoteExecutor.next_seconds_between_status_checks

    def set_unless_it_backs_off(executor, seconds):
        if seconds != interval.fget(executor) + 10:
            interval.fset(executor, seconds)

    RemoteExecutor.next_seconds_between_status_checks = interval.setter(set_unless_it_backs_off)
