# snakemake --profile workflow/profiles/slurm, or rlbench run --profile slurm.
# Each case asks for its own resources; see docs/clusters.md.
executor: slurm
jobs: 50
# A cancelled job does not hold up the others.
keep-going: true
latency-wait: 60
# A case takes seconds, and the default wait is 40.
slurm-init-seconds-before-status-checks: 10
# As a script, the command survives quotes in --config.
slurm-pass-command-as-script: true
