from collections.abc import Iterator

from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import counted, distinct, listing

STATUSES = {
    "planned": "Planned",
    "departed": "Planned, but with departures",
    "exploratory": "Exploratory",
    "dropped": "Planned, but not carried out",
}


def findings(report: Report) -> Iterator[str]:
    plan, count = report.about["plan"], len(report["departures"])
    kept = f"with {counted(count, 'departure')}" if count else "without departures"
    yield f"The study follows a plan that was frozen on {plan['date']}, {kept}."
    tests = report["plan"]
    for status, heading in STATUSES.items():
        names = []
        for contrast in distinct(tests.filter(status=status), "contrast"):
            rows = tests.filter(contrast=contrast)
            places = [
                "/".join(p) for p in distinct(rows.filter(status=status), "variant", "treatment")
            ]
            names.append(
                contrast if len(places) == len(rows) else f"{contrast} in {listing(places)}"
            )
        if names:
            yield f"{heading}: {listing(f'“{name}”' for name in names)}."
    yield "Every result other than these contrasts is exploratory."


def methods(report: Report) -> Iterator[str]:
    plan = report.about["plan"]
    yield (
        f"The design, size and planned contrasts were frozen on {plan['date']}, in a document with "
        f"the SHA-256 checksum {plan['sha256']}."
    )
    if len(report["departures"]):
        yield f"The study departs from it. {' '.join(report['departures']['departure'])}"
