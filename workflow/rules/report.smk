rule figures:
    input:
        lambda _: study.figures(*study.stages),


for figure, entry in FIGURES.items():

    rule:
        name:
            f"figure_{figure}"
        input:
            study.figure_inputs(figure),
        output:
            report(
                f"{REPORT}/figures/{figure}.png",
                caption="../report/figure.rst",
                category=entry.stage.capitalize(),
                labels={"Figure": entry.title},
            ),
            f"{REPORT}/figures/{figure}.pdf",
        log:
            f"{RESULTS}/logs/figure_{figure}.log",
        localrule: True
        conda:
            study.environment
        params:
            folder=lambda _: str(REPORT),
            name=figure,
            caption=entry.caption,
        shell:
            "job figure {params.folder:q} {params.name} 2>&1 | tee {log:q}"


rule report:
    """The page, with the scorecard."""
    input:
        lambda _: study.outputs(*study.stages),
        study.code("reporting/*.py", "reporting/templates/*"),
    output:
        report(f"{REPORT}/index.html", category="Summary"),
        f"{REPORT}/tables/scorecard.csv",
    log:
        f"{RESULTS}/logs/report.log",
    localrule: True
    conda:
        study.environment
    params:
        folder=lambda _: str(REPORT),
        stages=lambda _: study.stages,
    shell:
        "job page {params.folder:q} {params.stages} 2>&1 | tee {log:q}"
