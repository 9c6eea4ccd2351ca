rule run_model:
    """On one machine, load a model once and do the work of the jobs that wait for this one."""
    input:
        unpack(study.groups.inputs),
    output:
        temp(touch(study.groups.output)),
    log:
        f"{RESULTS}/logs/models/{{model}}/{{work}}.log",
    conda:
        study.environment
    threads: study.groups.threads
    resources:
        mem_mb=study.groups.mem_mb,
        gpu_slots=study.groups.gpu_slots,
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        plan=study.groups.plan,
        flags=study.groups.flags,
    shell:
        "{params.dyadlab} job group {params.study} {params.plan:q}"
        " --threads {threads} --memory-mb {resources.mem_mb}"
        " {params.flags} 2>&1 | tee {log:q}"
