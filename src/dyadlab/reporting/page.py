"""One self-contained HTML file that says what a study found."""

import base64
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from dyadlab.analysis.scorecard import differences, scorecard
from dyadlab.analysis.tables import Report, table_names, write_tables
from dyadlab.files import write
from dyadlab.reporting.browser import browser_data
from dyadlab.reporting.catalogue import FIGURES
from dyadlab.reporting.findings import findings
from dyadlab.reporting.methods import methods
from dyadlab.reporting.wording import with_interval

_MOST_ROWS = 600
_HEADINGS = {
    "behaviour": "Behaviour",
    "replay": "Replay",
    "activations": "Activations",
    "audit": "Audit",
}
_SIGNS = {
    "behaviour": "An effect is silent minus treated, so a positive one means more stable play.",
    "replay": "An effect is no message minus message, so a positive one means more stable play. "
    "A positive interaction means that a self-prioritizing message unsettles play more after the "
    "partner's A than after its B.",
    "activations": "A change is ablated minus clean, so a positive one means less stable play.",
    "audit": "An effect is silent minus treated, and a difference is variant minus baseline.",
}


def write_page(report: Report, stages: Sequence[str]) -> None:
    card = scorecard(report, stages)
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
        stages=[_stage(report, stage) for stage in stages],
        absent=[_HEADINGS[s].lower() for s in _HEADINGS if s not in stages and played],
        warnings=[row for stage in stages for row in report[f"{stage}_warnings"].rows()],
        scorecard=[_score(row) for row in card.iter_rows(named=True)],
        replicates=card["ours"].count() > 0,
        differences=differences(report),
        browser=browser_data(report),
        methods=methods(report, stages),
        provenance=_table("provenance", _provenance(report, stages)) if played else None,
    )
    write(report.folder / "index.html", page)


def _stage(report: Report, stage: str) -> dict[str, Any]:
    figures = {
        name: {
            "entry": entry,
            "png": base64.b64encode(
                (report.folder / "figures" / f"{name}.png").read_bytes()
            ).decode(),
        }
        for name, entry in FIGURES.items()
        if entry.stage == stage
    }
    names = [n for n in table_names(stage) if not n.endswith(("transcripts", "warnings"))]
    return {
        "title": _HEADINGS[stage],
        "signs": _SIGNS[stage],
        "findings": findings(report, stage),
        "figures": figures,
        "tables": [_table(name, report[name]) for name in names if len(report[name])],
    }


def _table(name: str, table: pl.DataFrame) -> dict[str, Any]:
    rows = [[_text(value) for value in row] for row in table.head(_MOST_ROWS).iter_rows()]
    numeric = [dtype.is_numeric() for dtype in table.dtypes]
    return {
        "name": name,
        "columns": table.columns,
        "numeric": numeric,
        "rows": rows,
        "total": len(table),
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
    agrees = [
        {True: "yes", False: "no", None: "–"}[row[f"agrees_in_{what}"]] for what in ("sign", "size")
    ]
    return [row["finding"], row["unit"], *values, *agrees]


def _provenance(report: Report, stages: Sequence[str]) -> pl.DataFrame:
    tables = [
        report[f"{stage}_provenance"].select(pl.lit(stage).alias("stage"), pl.all())
        for stage in stages
        if stage != "audit"  # its cells are the behavioural stage's
    ]
    return pl.concat(tables, how="vertical_relaxed")
