"""Changes whose verdict is known, for `rlbench selfcheck`. In each, `new` is the candidate."""
