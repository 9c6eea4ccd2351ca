# SLURM with GPUs. Set your site's values in these two blocks; docs/cluster.md explains them.
default-resources:
  # slurm_account: my-account
  # slurm_partition: cpu
  mem_mb: 4000
  runtime: 30m
set-resources:
  simulate: &gpu
    # slurm_partition: gpu
    # gpu_model: h100
    gpu: min(1, len(input.weights))  # none for a model behind a server
  rescore: *gpu
  capture: *gpu
  steer: *gpu
  play_clean: *gpu
  ablate: *gpu

executor: slurm
jobs: 50
local-cores: 2
retries: 2
keep-going: true
latency-wait: 60
# squeue works whether or not a site keeps accounts; sacct waits forever where it doesn't.
slurm-status-command: squeue
