# How the Snakemake workflow catalog presents this workflow.
usage:
  mandatory-flags:
    desc: >-
      The rules call the Python package dyadlab. Install it beside Snakemake, from the same release
      as the workflow (docs/install.md).
    flags: --cores all
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
