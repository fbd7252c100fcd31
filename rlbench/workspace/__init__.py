"""Where the user's code runs: on throwaway files, under a guard that the kernel enforces."""
