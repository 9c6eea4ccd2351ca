"""What a stage puts into a report."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from dyadlab.analysis.report import Report

FIGURE_FORMATS = ("png", "pdf", "svg")
EMPTY_FIGURE = "nothing-to-draw"  # the id, in its SVG, of a figure that the page leaves out


class FigureEntry(NamedTuple):
    """A figure's words. Its code is the function of its name in the section's figures.py."""

    title: str
    caption: str


class LatexTable(NamedTuple):
    columns: str  # of the table of its name, with spaces between them
    caption: str
    headings: Mapping[str, str] = {}
    rows: Callable[[Report], pl.DataFrame] | None = None  # if not those of that table


@dataclass(frozen=True, kw_only=True)
class Section:
    """In its texts, {measure} stands for the lead measure, and {control} for the silent arm."""

    name: str
    title: str
    tables: tuple[str, ...]  # besides its warnings and provenance
    latex: Mapping[str, LatexTable]
    figures: Mapping[str, FigureEntry]
    signs: str  # what a positive number means
    findings: Callable[[Report], Iterator[str]]
    methods: Callable[[Report], Iterator[str]]
    other_files: tuple[str, ...] = field(default=())

    @property
    def table_files(self) -> list[str]:
        """The files that its analysis writes, named from the report's folder."""
        tables = [*self.tables, f"{self.name}_warnings", f"{self.name}_provenance"]
        names = [*(f"{t}.csv" for t in tables), *(f"{t}.tex" for t in self.latex)]
        return [f"tables/{name}" for name in (*names, *self.other_files)]

    @property
    def files(self) -> list[str]:
        return [*self.table_files, *(file for name in self.figures for file in figure_files(name))]


def figure_files(name: str) -> list[str]:
    return [f"figures/{name}.{kind}" for kind in FIGURE_FORMATS]
