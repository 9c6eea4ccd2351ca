CELLS = "cells/{variant}/{model}/{game}/{context}"


rule simulate:
    """Play one cell."""
    input:
        unpack(study.jobs.inputs("simulate")),
    output:
        f"{RESULTS}/{CELLS}/{{treatment}}.parquet",
    log:
        f"{RESULTS}/logs/{CELLS}/{{treatment}}.log",
    conda:
        study.environment
    threads: study.jobs.threads("simulate")
    resources:
        **study.jobs.resources("simulate"),
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        flags=study.jobs.flags("simulate"),
    shell:
        "{params.dyadlab} job run {params.study} simulate"
        " {wildcards.variant} {wildcards.model} {wildcards.game}"
        " {wildcards.context} {wildcards.treatment}"
        " --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
        " {params.flags} 2>&1 | tee {log:q}"
