# Snakemake loads this by itself, over any --profile: keep it to keys that no cluster profile sets.
# rlbench takes its own lock, which a killed run cannot leave behind, and writes files atomically.
nolock: true
ignore-incomplete: true
rerun-triggers: [mtime]
# The default scheduler takes over a second a case in large suites.
scheduler: greedy
scheduler-subsample: 20
quiet: [reason, host]
