"""The supervisor's side of a timed job: order, time limits and records."""
