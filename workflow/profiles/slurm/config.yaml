# SLURM with GPUs. Set your site's values in these two blocks; docs/cluster.md explains them.
default-resources:
  # slurm_account: my-account
  # slurm_partition: cpu
  mem_mb: 4000
  runtime: 30m
set-resources:
  # A model behind a server has no weights here, and its jobs need no GPU. Keep each `if`.
  simulate: &gpu
    gpu: 1 if input.weights else 0
    # gpu_model: ("h100" if input.weights else "")
    # slurm_partition: ("gpu" if input.weights else "cpu")
  ask: *gpu
  elicit: *gpu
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
# squeue needs no accounting, but forgets a job after the site's MinJobAge. If that is 180 seconds
# or less, and the site keeps accounts, use sacct.
slurm-status-command: squeue
