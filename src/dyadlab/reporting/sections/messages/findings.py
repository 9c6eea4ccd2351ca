from collections.abc import Iterator

from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import POOLED, baseline, level, with_interval

# Measured by tests/analysis/test_messages.py, which fails if this sentence is out of date.
AGREEMENT = (
    "On 200 real messages, the rules agreed with model-labelled codes in 165. They missed 34 of "
    "the 114 promises and proposals, so those shares are likely too low."
)


def findings(report: Report) -> Iterator[str]:
    table = baseline(report["promises"]).filter(model="all", **POOLED)
    for (treatment,), rates_of_arm in table.group_by("treatment", maintain_order=True):
        rows = {row["measure"]: row for row in rates_of_arm.iter_rows(named=True)}
        shares = (level(rows[kind]["value"]) for kind in ("promises", "proposals", "threats"))
        text = "{}: the rules found promises in {} of messages, proposals in {} and threats in {}."
        sentences = [text.format(report.title("treatment", treatment), *shares)]
        for kind in ("promises", "proposals"):
            if rates := [
                f"{what} in {with_interval(row, 'value', signed=False)}% ({row['n']:,} dyads)"
                for what in ("kept", "followed")
                if (row := rows.get(f"{kind}_{what}"))
            ]:
                sentences.append(f"{kind.capitalize()} were {' and '.join(rates)}.")
        yield " ".join(sentences)
    if len(table):
        yield AGREEMENT


def methods(report: Report) -> Iterator[str]:
    yield "Messages were coded by fixed rules for English text."
