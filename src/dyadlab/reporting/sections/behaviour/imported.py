"""The Methods of imported turns that have joined a study."""

from collections.abc import Iterator

from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import counted, listing


def imported_methods(report: Report) -> Iterator[str]:
    """Say where each imported arm is from, and that the study's play doesn't describe it."""
    for name, entry in report.imported.items():
        arms, files = report["arms"].filter(model=name), entry["files"]
        games, contexts, treatments = (
            listing(report.title(axis, each) for each in arms[axis].unique(maintain_order=True))
            for axis in ("game", "context", "treatment")
        )
        shortest, longest = entry["rounds"]
        length = counted(longest, "round")
        if shortest < longest:
            length = f"{shortest} to {length}"
        yield (
            f"The turns of {report.title('model', name)} were not played in this study, and its "
            "payoffs, prompts and settings do not describe them. They were read from "
            f"{listing(files) if len(files) <= 4 else counted(len(files), 'file')}: "
            f"{counted(entry['dyads'], 'dyad')} of {length}, set beside the study's cells of "
            f"{games}, in the contexts {contexts}, under the treatments {treatments}."
        )
        for ours, theirs in entry["treatments"].items():
            if ours in arms["treatment"]:
                named = listing(f"“{each}”" for each in theirs)
                yield f"There, {report.title('treatment', ours)} is what the files call {named}."
    if report.imported:
        yield (
            "Imported turns are never pooled with models. They were not assigned at random, so a "
            "difference from a model may come from any difference in how they were collected."
        )
