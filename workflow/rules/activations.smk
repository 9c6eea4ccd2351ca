RUN = f"{RESULTS}/activations/{{variant}}/{{model}}/{{game}}"
CAPTURED = f"{RUN}/capture.parquet"
DIRECTIONS = f"{RUN}/directions.safetensors"
STEERED = f"{RUN}/steering.parquet"
CLEAN = f"{RUN}/clean.parquet"
ABLATED = f"{RUN}/layer_{{layer}}.parquet"


rule activations:
    input:
        study.outputs("activations"),


rule capture:
    """Read the residual stream under the four conditions of Experiment 2."""
    input:
        unpack(model.inputs(CAPTURED)),
    output:
        CAPTURED,
    log:
        model.log(CAPTURED),
    conda:
        study.environment
    threads: study.config.engine.threads
    resources:
        **model.resources(CAPTURED),
    shell:
        MAKE


rule directions:
    """Find each layer's direction."""
    input:
        unpack(model.inputs(DIRECTIONS)),
    output:
        DIRECTIONS,
    log:
        model.log(DIRECTIONS),
    conda:
        study.environment
    threads: 1
    resources:
        **model.resources(DIRECTIONS),
    shell:
        MAKE


rule steer:
    """Add the directions to held-out decisions."""
    input:
        unpack(model.inputs(STEERED)),
    output:
        STEERED,
    log:
        model.log(STEERED),
    conda:
        study.environment
    threads: study.config.engine.threads
    resources:
        **model.resources(STEERED),
    shell:
        MAKE


rule play_clean:
    """Play the arm that every layer is compared with."""
    input:
        unpack(model.inputs(CLEAN)),
    output:
        CLEAN,
    log:
        model.log(CLEAN),
    conda:
        study.environment
    threads: study.config.engine.threads
    resources:
        **model.resources(CLEAN),
    shell:
        MAKE


rule ablate:
    """Play one layer's ablated arm and its controls."""
    input:
        unpack(model.inputs(ABLATED)),
    output:
        ABLATED,
    log:
        model.log(ABLATED),
    conda:
        study.environment
    threads: study.config.engine.threads
    resources:
        **model.resources(ABLATED),
    shell:
        MAKE


rule analyze_activations:
    input:
        study.products("activations"),
        study.analysis_settings("activations"),
        study.code("analysis/*.py", "reporting/latex.py"),
    output:
        study.tables("activations"),
    log:
        f"{RESULTS}/logs/analyze_activations.log",
    conda:
        study.environment
    resources:
        **study.analysis_resources(),
    shell:
        "job analyze activations 2>&1 | tee {log:q}"
