"""methods.md: a methods section for a manuscript, with an appendix of the study's prompts."""

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from dyadlab.analysis.report import Report
from dyadlab.files import write
from dyadlab.reporting.opening import Opening


def write_methods(report: Report, played: Opening, paragraphs: Sequence[str]) -> None:
    blocks = ["# Methods", *(["**Synthetic data.**"] if report.about["synthetic"] else [])]
    blocks += _design(played)
    blocks += map(_text, paragraphs)
    blocks.append(f"The analysis was made with dyadlab {version('dyadlab')}.")
    blocks += _appendix(played)
    write(report.folder / "methods.md", "\n\n".join(filter(None, blocks)) + "\n")


def _design(played: Opening) -> Iterator[str]:
    yield _text(played.summary)
    for title, game in played.games.items():
        if "rules" in game:
            yield f"The rules of {_text(title)}, as seat 0 read them:\n\n{_verbatim(game['rules'])}"
        else:
            paid = (f"{outcome} {a:g} and {b:g}" for outcome, (a, b) in game["payoffs"].items())
            name = _text(title) or "the game"
            yield f"In {name}, the two seats' payoffs by outcome were: {'; '.join(paid)}."
    for kind, entries in {"arms": played.arms, "variants": played.variants}.items():
        if entries:
            items = (f"- {_text(title)}: {_text(text)}" for title, text in entries.items())
            yield f"The {kind} were:\n\n" + "\n".join(items)


def _appendix(played: Opening) -> Iterator[str]:
    if played.prompts:
        yield "## Appendix: prompts"
        yield (
            "Each is what a model read before it chose, with a made-up history. A variant has "
            "those of its first game and context. `dyadlab prompt` prints any other."
        )
    for prompt in played.prompts:
        yield f"### {_text(prompt['title'])}"
        yield _verbatim("\n\n".join(f"[{role}]\n{content}" for role, content in prompt["chat"]))


def _text(text: str) -> str:
    """Write text so that Markdown reads no markup in it."""
    return re.sub(r"[\\`*\[\]<>$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def _verbatim(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
