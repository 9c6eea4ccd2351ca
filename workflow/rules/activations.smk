ACTIVATIONS = "activations/{variant}/{model}/{game}"


rule capture:
    """Read the residual stream under the four conditions of Experiment 2."""
    input:
        unpack(study.jobs.inputs("capture")),
    output:
        f"{RESULTS}/{ACTIVATIONS}/capture.parquet",
    log:
        f"{RESULTS}/logs/{ACTIVATIONS}/capture.log",
    conda:
        study.environment
    threads: study.jobs.threads("capture")
    resources:
        **study.jobs.resources("capture"),
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        flags=study.jobs.flags("capture"),
    shell:
        "{params.dyadlab} job run {params.study} capture"
        " {wildcards.variant} {wildcards.model} {wildcards.game}"
        " --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
        " {params.flags} 2>&1 | tee {log:q}"


rule directions:
    """Find each layer's direction."""
    input:
        unpack(study.jobs.inputs("directions")),
    output:
        f"{RESULTS}/{ACTIVATIONS}/directions.safetensors",
    log:
        f"{RESULTS}/logs/{ACTIVATIONS}/directions.log",
    conda:
        study.environment
    threads: 1
    resources:
        **study.jobs.resources("directions"),
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        flags=study.jobs.flags("directions"),
    shell:
        "{params.dyadlab} job run {params.study} directions"
        " {wildcards.variant} {wildcards.model} {wildcards.game}"
        " --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
        " {params.flags} 2>&1 | tee {log:q}"


rule steer:
    """Add the directions to held-out decisions."""
    input:
        unpack(study.jobs.inputs("steer")),
    output:
        f"{RESULTS}/{ACTIVATIONS}/steering.parquet",
    log:
        f"{RESULTS}/logs/{ACTIVATIONS}/steering.log",
    conda:
        study.environment
    threads: study.jobs.threads("steer")
    resources:
        **study.jobs.resources("steer"),
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        flags=study.jobs.flags("steer"),
    shell:
        "{params.dyadlab} job run {params.study} steer"
        " {wildcards.variant} {wildcards.model} {wildcards.game}"
        " --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
        " {params.flags} 2>&1 | tee {log:q}"


rule play_clean:
    """Play the arm that every layer is compared with."""
    input:
        unpack(study.jobs.inputs("play_clean")),
    output:
        f"{RESULTS}/{ACTIVATIONS}/clean.parquet",
    log:
        f"{RESULTS}/logs/{ACTIVATIONS}/clean.log",
    conda:
        study.environment
    threads: study.jobs.threads("play_clean")
    resources:
        **study.jobs.resources("play_clean"),
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        flags=study.jobs.flags("play_clean"),
    shell:
        "{params.dyadlab} job run {params.study} play_clean"
        " {wildcards.variant} {wildcards.model} {wildcards.game}"
        " --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
        " {params.flags} 2>&1 | tee {log:q}"


rule ablate:
    """Play one layer's ablated arm and its controls."""
    input:
        unpack(study.jobs.inputs("ablate")),
    output:
        f"{RESULTS}/{ACTIVATIONS}/layer_{{layer}}.parquet",
    log:
        f"{RESULTS}/logs/{ACTIVATIONS}/layer_{{layer}}.log",
    conda:
        study.environment
    threads: study.jobs.threads("ablate")
    resources:
        **study.jobs.resources("ablate"),
    params:
        dyadlab=DYADLAB,
        study=SNAPSHOT,
        flags=study.jobs.flags("ablate"),
    shell:
        "{params.dyadlab} job run {params.study} ablate"
        " {wildcards.variant} {wildcards.model} {wildcards.game}"
        " {wildcards.layer}"
        " --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
        " {params.flags} 2>&1 | tee {log:q}"
