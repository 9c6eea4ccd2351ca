# These come first, so that a model that can't play is refused before any cell.


rule models:
    """Fetch and prepare all weights, so that later jobs need no network."""
    input:
        study.all_weights,


rule fetch_model:
    output:
        f"{MODELS}/{{folder}}/source.json",
    log:
        f"{MODELS}/{{folder}}/fetch.log",
    priority: 1
    localrule: True
    conda:
        study.environment
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
    shell:
        "{params.dyadlab} job model {params.study} {output:q}" " 2>&1 | tee {log:q}"


rule fetch_safetensors:
    output:
        f"{MODELS}/{{folder}}/safetensors-{{source}}.json",
    log:
        f"{MODELS}/{{folder}}/safetensors-{{source}}.log",
    priority: 1
    localrule: True
    conda:
        study.environment
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
    shell:
        "{params.dyadlab} job model {params.study} {output:q}" " 2>&1 | tee {log:q}"


rule prepare_model:
    input:
        ancient(rules.fetch_model.output),
    output:
        f"{MODELS}/{{folder}}/weights.gguf",
    log:
        f"{MODELS}/{{folder}}/prepare.log",
    priority: 1
    conda:
        study.environment
    threads: min(4, study.config.engine.threads)
    resources:
        mem_mb=study.preparation_mb,
        runtime="1h",
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
    shell:
        "{params.dyadlab} job model {params.study} {output:q} --threads {threads}"
        " 2>&1 | tee {log:q}"


rule check_model:
    """See that PyTorch can load a model that Experiment 3 will need."""
    input:
        study.checks.inputs,
    output:
        touch(study.checks.output),
    log:
        f"{RESULTS}/logs/models/{{model}}/check-{{source}}.log",
    priority: 1
    localrule: True
    conda:
        study.environment
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
    shell:
        "{params.dyadlab} job loadable {params.study} {wildcards.model}"
        " 2>&1 | tee {log:q}"
