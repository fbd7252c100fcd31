"""What the Snakemake rules call: the schedule in the main process, and the jobs."""
