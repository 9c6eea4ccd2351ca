BELIEFS = "beliefs/{variant}/{model}/{game}/{context}"


rule elicit:
    """Ask one cell's agents what they expect the others to choose."""
    input:
        unpack(study.jobs.inputs("elicit")),
    output:
        f"{RESULTS}/{BELIEFS}/{{treatment}}.parquet",
    log:
        f"{RESULTS}/logs/{BELIEFS}/{{treatment}}.log",
    conda:
        study.environment
    threads: study.jobs.threads("elicit")
    resources:
        **study.jobs.resources("elicit"),
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        flags=study.jobs.flags("elicit"),
    shell:
        "{params.dyadlab} job run {params.study} elicit"
        " {wildcards.variant} {wildcards.model} {wildcards.game}"
        " {wildcards.context} {wildcards.treatment}"
        " --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
        " {params.flags} 2>&1 | tee {log:q}"
