"""The audit: set each variant beside the baseline. Its cells are the behavioural stage's."""

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.measures import find_measure
from dyadlab.analysis.tables.audit import BASELINE, analyze_audit
from dyadlab.reporting.section import FigureEntry, LatexTable
from dyadlab.reporting.sections.audit.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR, played_turns
from dyadlab.stages.stage import Parts, Questions, Stage, Tables
from dyadlab.study.study import Study

_NO_VARIANTS = "`audit` compares variants with the baseline. Name some under `variants`."


def _arms(parts: Parts, estimator: Estimator) -> Arms:
    settings = estimator.settings
    return Arms.of(parts, [find_measure(settings.measure)], settings.failed_dyads)


def analyze_turns(parts: Parts, estimator: Estimator, _: Questions) -> Tables | None:
    arms = _arms(parts, estimator)
    suits = {cell.variant for cell in arms} > {BASELINE}
    return analyze_audit(arms, estimator) if suits else None


def analyze(study: Study, estimator: Estimator) -> Tables:
    arms = _arms(played_turns(study), estimator)
    return analyze_audit(arms, estimator)


AUDIT = Stage(
    name="audit",
    title="Audit",
    results=BEHAVIOUR.results,
    skip_reason=lambda study: _NO_VARIANTS if len(study.variants) == 1 else None,
    analyze=analyze,
    analyze_turns=analyze_turns,
    tables=("audit", "audit_levels"),
    latex={
        "audit": LatexTable(
            "variant model game context treatment variant_effect baseline_effect effect conclusion",
            "Treated minus {control} {measure} under each variant and in the baseline, and their "
            "difference with its 95% interval. Shares are in percentage points.",
            {"variant_effect": "Effect", "baseline_effect": "Baseline", "effect": "Difference"},
        )
    },
    figures={
        "variants": FigureEntry(
            "Each arm's {measure} under each variant",
            "Each variant (blue) beside the baseline on the same cells (grey), with 95% "
            "intervals. Each faint dot is a dyad. The words give the corrected test of their "
            "difference.",
        ),
        "audit": FigureEntry(
            "The effect under each variant",
            "Treated minus {control} {measure} under each variant (blue), beside the baseline on "
            "the same cells (grey), with 95% intervals. Filled marks pass the correction. An "
            "effect survives or is reversed if both pass; it appears or vanishes if one passes "
            "and so does their difference.",
        ),
        "sampler": FigureEntry(
            "Sampler × treatment",
            "Each treatment's {measure} under each sampler, with 95% intervals. Each faint dot is "
            "a dyad. The audit tests whether an effect differs between the samplers.",
        ),
    },
    signs="An effect is treated minus {control}, and a difference is variant minus baseline.",
    findings=findings,
    methods=methods,
)
