"""What each `rlbench` command does."""
