"""Text and numbers as a table shows them."""

import csv

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from dyadlab.analysis.report import Report, write_tables
from dyadlab.reporting.wording import q_value


@given(st.lists(st.text(st.sampled_from("=+-@'\t\r\n ,\"a1"), min_size=1), min_size=1))
def test_guarded_text_reads_back_unchanged(tmp_path_factory, messages):
    folder = tmp_path_factory.getbasetemp() / "guarded"
    write_tables(folder, {"t": pl.DataFrame({"message": messages, "effect": -1.5})})
    with (folder / "tables/t.csv").open(newline="") as file:
        assert not any(row["message"].lstrip()[:1] in set("=+-@") for row in csv.DictReader(file))
    assert Report(folder)["t"].rows() == [(message, -1.5) for message in messages]
    first, total = Report(folder).preview("t", 2)
    assert (first["message"].to_list(), total) == (messages[:2], len(messages))


def test_a_q_that_just_fails_is_not_printed_as_the_level():
    assert [q_value(q) for q in (0.0501, 0.05, 0.029, 0.0009)] == [
        "0.051",
        "0.050",
        "0.029",
        "<0.001",
    ]
