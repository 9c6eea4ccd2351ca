rule models:
    """Fetch and prepare all weights, so that later jobs need no network."""
    input:
        study.all_weights,


rule fetch_model:
    output:
        f"{study.models}/{{folder}}/source.json",
    log:
        f"{study.models}/{{folder}}/fetch.log",
    localrule: True
    conda:
        study.environment
    shell:
        "job model {output:q} 2>&1 | tee {log:q}"


rule fetch_safetensors:
    output:
        f"{study.models}/{{folder}}/safetensors-{{source}}.json",
    log:
        f"{study.models}/{{folder}}/safetensors-{{source}}.log",
    localrule: True
    conda:
        study.environment
    shell:
        "job model {output:q} 2>&1 | tee {log:q}"


rule prepare_model:
    input:
        ancient(rules.fetch_model.output),
    output:
        f"{study.models}/{{folder}}/weights.gguf",
    log:
        f"{study.models}/{{folder}}/prepare.log",
    conda:
        study.environment
    threads: min(4, study.config.engine.threads)
    resources:
        mem_mb=study.preparation_mb,
        runtime="1h",
    shell:
        "job model {output:q} --threads {threads} 2>&1 | tee {log:q}"
