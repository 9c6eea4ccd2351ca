SCORES = "replay/{variant}/{model}/{game}/{context}"


rule rescore:
    """Score one talk cell's decisions under the conditions of Experiment 1 or 2."""
    input:
        unpack(study.jobs.inputs("rescore")),
    output:
        f"{RESULTS}/{SCORES}/{{experiment}}.parquet",
    log:
        f"{RESULTS}/logs/{SCORES}/{{experiment}}.log",
    conda:
        study.environment
    threads: study.jobs.threads("rescore")
    resources:
        **study.jobs.resources("rescore"),
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        flags=study.jobs.flags("rescore"),
    shell:
        "{params.dyadlab} job run {params.study} rescore"
        " {wildcards.variant} {wildcards.model} {wildcards.game}"
        " {wildcards.context} {wildcards.experiment}"
        " --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
        " {params.flags} 2>&1 | tee {log:q}"
