"""One self-contained HTML file that says what a study found."""

import base64
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from dyadlab.analysis.report import Report, write_tables
from dyadlab.analysis.tables.scorecard import differences, papers_models, scorecard
from dyadlab.files import read, write
from dyadlab.reporting.browser import browser_data
from dyadlab.reporting.section import Section
from dyadlab.reporting.wording import (
    baseline,
    in_sentence,
    name_measure,
    with_interval,
)

_MOST_ROWS = 600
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
    played = "config" in report.about
    page = environment.get_template("page.html").render(
        about=report.about,
        version=version("dyadlab"),
        measure=report.measure,
        meaning=in_sentence(report.measure.meaning),
        stages=[_section(report, section) for section in sections],
        absent=[section.title.lower() for section in absent if played],
        warnings=list({row: None for s in sections for row in report[f"{s.name}_warnings"].rows()}),
        scorecard=[_score(row) for row in card.iter_rows(named=True)],
        varied=report["arms"]["variant"].n_unique() > 1,
        first_variant=report.title("variant", baseline(report["arms"])["variant"][0]),
        replicates=card["ours"].count() > 0,
        has_papers_models=bool(papers_models(report)),
        labels=report.labels,
        differences=differences(report),
        browser=browser_data(report),
        methods=" ".join(text for section in sections for text in section.methods(report)),
        provenance=_table("provenance", _provenance(report, sections)) if played else None,
    )
    write(report.folder / "index.html", page)


def mark_outdated(folder: Path) -> None:
    write(folder / "index.html", read(folder / "index.html").replace(_NOTICE_PLACE, _NOTICE, 1))


def _section(report: Report, section: Section) -> dict[str, Any]:
    figures = {
        name: {
            "title": name_measure(entry.title, report.measure),
            "caption": name_measure(entry.caption, report.measure),
            "png": base64.b64encode(read(report.folder / "figures" / f"{name}.png")).decode(),
        }
        for name, entry in section.figures.items()
    }
    names = [name for name in section.tables if not name.endswith("transcripts")]
    tables = (_table(name, *report.preview(name, _MOST_ROWS)) for name in names)
    return {
        "title": section.title,
        "signs": name_measure(section.signs, report.measure),
        "findings": list(section.findings(report)),
        "figures": figures,
        "tables": [table for table in tables if table["total"]],
    }


def _table(name: str, table: pl.DataFrame, total: int | None = None) -> dict[str, Any]:
    rows = [[_text(value) for value in row] for row in table.iter_rows()]
    numeric = [dtype.is_numeric() for dtype in table.dtypes]
    return {
        "name": name,
        "columns": table.columns,
        "numeric": numeric,
        "rows": rows,
        "total": total or len(table),
    }


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or abs(value) >= 1e-4 else f"{value:.1e}"
    return "" if value is None else str(value)[:300]


def _score(row: dict[str, Any]) -> list[str]:
    digits = {"count": 0, "layer": 0, "payoff": 3}.get(row["unit"], 2)
    # With the digits that were published, and no more.
    value, low, high = (row[f"published{end}"] for end in ("", "_low", "_high"))
    published = f"{value:,g}" + (f" [{low:g}, {high:g}]" if low is not None else "")
    values = [published.replace("-", "−"), with_interval(row, "ours", 1, digits, signed=False)]
    if row["out_of"] is not None:
        values[1] += f" of {row['out_of']:,}"
    agrees = [
        {True: "yes", False: "no", None: "–"}[row[f"agrees_in_{what}"]] for what in ("sign", "size")
    ]
    return [row["finding"], row["unit"], *values, *agrees]


def _provenance(report: Report, sections: Sequence[Section]) -> pl.DataFrame:
    tables = [
        report[f"{section.name}_provenance"].select(pl.lit(section.name).alias("stage"), pl.all())
        for section in sections
    ]
    # Stages that read the same results say the same of them.
    table = pl.concat(tables, how="diagonal_relaxed")
    table = table.unique(table.columns[1:], keep="first", maintain_order=True)
    return table.select(column for column in table if column.count())
