"""One self-contained HTML file that says what a study found."""

import base64
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from dyadlab.analysis.report import Report, write_tables
from dyadlab.analysis.tables.scorecard import differences, scorecard
from dyadlab.files import read, write
from dyadlab.reporting.browser import browser_data
from dyadlab.reporting.methods_file import write_methods
from dyadlab.reporting.opening import opening
from dyadlab.reporting.page_tables import packed, provenance_table, scorecard_table, shown
from dyadlab.reporting.section import EMPTY_FIGURE, Section
from dyadlab.reporting.wording import (
    baseline,
    control,
    in_sentence,
    with_names,
)

_NOTICE_PLACE = b"<!-- notice -->"
_NOTICE = b'<p class="notice">This page is out of date: the config or the results have changed.</p>'


def write_page(report: Report, sections: Sequence[Section], absent: Sequence[Section] = ()) -> None:
    card = scorecard(report, {table for section in sections for table in section.tables})
    write_tables(report.folder, {"scorecard": card})
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    played, design = "config" in report.about, opening(report)
    methods = [" ".join(section.methods(report)) for section in sections]
    page = environment.get_template("page.html").render(
        about=report.about,
        version=version("dyadlab"),
        measure=report.measure,
        meaning=in_sentence(report.measure.meaning),
        stages=[_section(report, section) for section in _as_read(report, sections)],
        methods=methods,
        absent=[section.title.lower() for section in absent if played],
        warnings=list({row: None for s in sections for row in report[f"{s.name}_warnings"].rows()}),
        opening=design,
        varied=report["arms"]["variant"].n_unique() > 1,
        first_variant=report.title("variant", baseline(report["arms"])["variant"][0]),
        scorecard=scorecard_table(report, card) if card["ours"].count() else None,
        differences=differences(report),
        browser=browser_data(report),
        # Imported turns have only the provenance of their play.
        provenance=provenance_table(report, sections if played else sections[:1]),
    )
    write(report.folder / "index.html", page)
    write_methods(report, design, methods)


def mark_outdated(folder: Path) -> None:
    write(folder / "index.html", read(folder / "index.html").replace(_NOTICE_PLACE, _NOTICE, 1))


def _as_read(report: Report, sections: Sequence[Section]) -> Sequence[Section]:
    """Put declared contrasts first where they are the point: under a plan, or with no control."""
    if "plan" in report.about or report.effects(report.measure).is_empty():
        return sorted(sections, key=lambda section: section.name != "contrasts")
    return sections


def _section(report: Report, section: Section) -> dict[str, Any]:
    def named(text: str) -> str:
        return with_names(text, report.measure, control(report))

    files = {name: report.folder / "figures" / f"{name}.svg" for name in section.figures}
    figures = [
        {
            "name": name,
            "title": named(entry.title),
            "caption": named(entry.caption),
            "png": base64.b64encode(read(files[name].with_suffix(".png"))).decode(),
            "svg": packed(files[name]),
        }
        for name, entry in section.figures.items()
        if f'<g id="{EMPTY_FIGURE}"'.encode() not in read(files[name])
    ]
    tables = (shown(report, name) for name in section.tables if not name.endswith("transcripts"))
    has_effects = section.name != "behaviour" or len(report.effects(report.measure))
    return {
        "title": section.title,
        "signs": named(section.signs) if has_effects else "",
        "findings": list(section.findings(report)),
        "figures": figures,
        "tables": [table for table in tables if table.total],
    }
