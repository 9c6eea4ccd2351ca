from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.report import Report
from dyadlab.analysis.tables.strategies import POOR_FIT, RESAMPLES
from dyadlab.reporting.wording import Row, baseline, in_sentence, level, listing, with_interval
from dyadlab.results import CELL

_MOST_ARMS, _LEAST_SHARE = 12, 0.1


def findings(report: Report) -> Iterator[str]:
    table = baseline(report["strategies"]).drop_nulls("share")
    arms = table.partition_by(CELL)
    varied = [axis for axis in CELL[1:] if table[axis].n_unique() > 1] or ["treatment"]
    if len(arms) <= _MOST_ARMS:
        for arm in arms:
            yield f"{report.titles(arm.row(0, named=True), varied)}: {_of_arm(report, arm)}"
        return
    played = report.without_imported(table)
    for (treatment,), of_treatment in played.group_by("treatment", maintain_order=True):
        leaders = [_leader(report, arm) for arm in of_treatment.partition_by(CELL)]
        counts = pl.Series("name", leaders).value_counts().sort("count", "name", descending=True)
        each = listing(f"{name} in {count}" for name, count in counts.head(4).iter_rows())
        name = report.title("treatment", treatment)
        yield f"{name}: of {len(leaders)} arms, the commonest strategy was {each}."


def _names(report: Report, row: Row) -> str:
    names = [row["strategy"], *filter(None, (row["same_as"] or "").split(", "))]
    return " or ".join(sorted(in_sentence(report.title("model", name)) for name in names))


def _leader(report: Report, arm: pl.DataFrame) -> str:
    row = arm.sort("joint_share", maintain_order=True).row(-1, named=True)
    return "none that fits" if row["tremble"] >= POOR_FIT else _names(report, row)


def _of_arm(report: Report, arm: pl.DataFrame) -> str:
    tremble = f"a tremble of {level(arm['tremble'][0])}"
    if arm["tremble"][0] >= POOR_FIT:
        return f"no candidate fits well; the best mixture needs {tremble}."
    common = arm.filter(pl.col("joint_share") >= _LEAST_SHARE).sort(
        "joint_share", descending=True, maintain_order=True
    )
    shares = {
        _names(report, row): with_interval(row, "joint_share", digits=0, signed=False)
        for row in common.iter_rows(named=True)
    }
    text = "; ".join(f"{names}, {share}%" for names, share in shares.items())
    return f"{text}; with {tremble}, among {arm['subjects'][0]:,} subjects."


def methods(report: Report) -> Iterator[str]:
    yield (
        "Shares of strategies and a common tremble are fitted to each arm by maximum likelihood "
        "(Dal Bó and Fréchette, 2011). Each interval holds both Wilson's and those from "
        f"{min(RESAMPLES, report.about['analysis']['resamples']):,} bootstrap resamples."
    )
