"""`rlbench selfcheck`: comparisons whose right answer is known, through the real measure job."""
