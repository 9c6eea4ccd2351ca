# SLURM without GPUs. Set your site's values in this block; docs/cluster.md explains them.
default-resources:
  # slurm_account: my-account
  # slurm_partition: cpu
  mem_mb: 4000
  runtime: 30m

executor: slurm
jobs: 50
local-cores: 2
retries: 2
keep-going: true
latency-wait: 60
# squeue works whether or not a site keeps accounts; sacct waits forever where it doesn't.
slurm-status-command: squeue
