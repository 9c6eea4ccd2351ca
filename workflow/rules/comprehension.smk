ANSWERS = "comprehension/{variant}/{model}/{game}/{context}"


rule ask:
    """Ask one cell's agents about the payoffs, the history and their score."""
    input:
        unpack(study.jobs.inputs("ask")),
    output:
        f"{RESULTS}/{ANSWERS}/{{treatment}}.parquet",
    log:
        f"{RESULTS}/logs/{ANSWERS}/{{treatment}}.log",
    conda:
        study.environment
    threads: study.jobs.threads("ask")
    resources:
        **study.jobs.resources("ask"),
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        flags=study.jobs.flags("ask"),
    shell:
        "{params.dyadlab} job run {params.study} ask"
        " {wildcards.variant} {wildcards.model} {wildcards.game}"
        " {wildcards.context} {wildcards.treatment}"
        " --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
        " {params.flags} 2>&1 | tee {log:q}"
