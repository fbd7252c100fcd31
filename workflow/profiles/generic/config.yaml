# For schedulers other than Slurm. The commands are PBS Professional's: copy this folder and adapt
# them. docs/clusters.md lists the resources. Whatever the scheduler, ask for the whole node.
executor: cluster-generic
jobs: 50
keep-going: true
latency-wait: 60
cluster-generic-submit-cmd: >-
  queue="{resources.partition}" account="{resources.account}";
  qsub -V -j oe -o .snakemake/ ${{queue:+-q "$queue"}} ${{account:+-A "$account"}}
  -l select=1:ncpus={resources.cpus}:ngpus={resources.gpu_count}:mem={resources.mem_mb}mb
  -l place=excl -l walltime={resources.runtime}:00 {resources.extra}
cluster-generic-cancel-cmd: qdel
