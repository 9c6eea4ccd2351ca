for stage in STAGES.values():

    rule:
        name:
            stage.name
        input:
            study.reports.paths(stage.files),

    rule:
        name:
            f"analyze_{stage.name}"
        input:
            study.reports.analysis_inputs(stage),
        output:
            study.reports.paths(stage.table_files),
        log:
            f"{RESULTS}/logs/analyze_{stage.name}.log",
        conda:
            study.environment
        resources:
            **study.reports.analysis_resources(),
        params:
            stage=stage.name,
            dyadlab=DYADLAB,
            study=SNAPSHOT,
        shell:
            "{params.dyadlab} job analyze {params.study} {params.stage}"
            " 2>&1 | tee {log:q}"


rule figures:
    input:
        study.reports.figures,


for figure, stage in FIGURES.items():
    png, *others = study.reports.paths(figure_files(figure))
    title, caption = study.caption(figure)

    rule:
        name:
            f"figure_{figure}"
        input:
            study.reports.figure_inputs(figure),
        output:
            report(
                png,
                caption="../report/figure.rst",
                category=stage.title,
                labels={"Figure": title},
            ),
            others,
        log:
            f"{RESULTS}/logs/figure_{figure}.log",
        localrule: True
        conda:
            study.environment
        params:
            name=figure,
            caption=caption,
            dyadlab=DYADLAB,
            report=REPORT,
        shell:
            "{params.dyadlab} job figure {params.report} {params.name}"
            " 2>&1 | tee {log:q}"


rule report:
    """The page, the methods section and the scorecard."""
    input:
        study.reports.page_inputs,
    output:
        report(f"{REPORT}/index.html", category="Summary"),
        f"{REPORT}/methods.md",
        f"{REPORT}/tables/scorecard.csv",
    log:
        f"{RESULTS}/logs/report.log",
    localrule: True
    conda:
        study.environment
    params:
        stages=lambda _: [stage.name for stage in study.reports.stages],
        dyadlab=DYADLAB,
        report=REPORT,
    shell:
        "{params.dyadlab} job page {params.report} {params.stages}"
        " 2>&1 | tee {log:q}"
