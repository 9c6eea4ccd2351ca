"""Actions by agent and round, for the two figures that show them."""

from collections.abc import Collection

import matplotlib as mpl
import numpy as np
import polars as pl
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dyadlab.analysis.measuring.turns import as_number, with_columns
from dyadlab.reporting.plotting.labels import legend
from dyadlab.study.games.moves import LETTERS
from dyadlab.study.games.shape import Shape

_MOST_AGENTS = 24
_LINES_PER_AGENT = 3  # and one between dyads
# An image holds a code for each turn: its letter's, the unusable answer's, or a shade's.
_LETTER_COLOURS = ["#0b4f8a", "#f2b134", "#3a9e78", "#c4457b", *sns.color_palette("husl", 22)]
UNUSABLE, _FIRST_SHADE, _SHADES = len(LETTERS), len(LETTERS) + 1, 100
_OF_NUMBERS = ListedColormap(mpl.colormaps["RdPu"](np.linspace(0.12, 1, _SHADES + 1)))
_COLOURS = ListedColormap(
    [*_LETTER_COLOURS, "#999999", *_OF_NUMBERS(np.linspace(0, 1, _SHADES + 1))]
)
_TWO_BY_TWO = Shape()


def draw_raster(axes: Axes, turns: pl.DataFrame, shape: Shape = _TWO_BY_TWO) -> None:
    """Draw a strip for each of the first dyads, taken from the contexts in turn."""
    turns = with_columns(turns, {"error": pl.String, "move": pl.String, "target": pl.Int64})
    turns = _with_partners(turns)
    moves = {span.move: number for number, span in enumerate(shape.spans)}
    order = pl.struct(pl.col("move").replace_strict(moves, default=0), "seat", "target")
    turns = turns.with_columns(line=order.rank("dense") - 1, code=_code(shape))
    agents = turns["line"].n_unique()
    dyads = turns.select("context", "dyad").unique(maintain_order=True)
    dyads = dyads.sort(pl.int_range(pl.len()).over("context"), maintain_order=True)
    first = dyads.head(max(2, _MOST_AGENTS // agents)).with_row_index("strip")
    shown = turns.join(first, ["context", "dyad"])
    strip, line = (shown[name].cast(pl.Int64).to_numpy() for name in ("strip", "line"))
    rounds, column = np.unique(shown["round"].to_numpy(), return_inverse=True)
    height = agents * _LINES_PER_AGENT + 1
    image = np.full((height * (strip.max() + 1), len(rounds)), np.nan)
    for offset in range(_LINES_PER_AGENT):
        image[strip * height + line * _LINES_PER_AGENT + offset, column] = shown["code"].to_numpy()
    extent = (0.5, len(rounds) + 0.5, len(image), 0)
    codes = Normalize(-0.5, _COLOURS.N - 0.5)
    axes.imshow(image, _COLOURS, codes, aspect="auto", interpolation="none", extent=extent)
    ticks = MaxNLocator(4, integer=True, min_n_ticks=1).tick_values(0.6, len(rounds) + 0.4)
    places = [int(tick) for tick in ticks if 1 <= tick <= len(rounds)]
    axes.set_xticks(places, [str(rounds[place - 1]) for place in places])
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _with_partners(turns: pl.DataFrame) -> pl.DataFrame:
    """Give a row of its own to a partner who is known only by its actions."""
    if "partner_action" not in turns:
        return turns
    alone = turns.filter(pl.col("seat").n_unique().over("context", "dyad") == 1)
    partners = alone.drop_nulls("partner_action").with_columns(
        seat=1 - pl.col("seat"), action="partner_action", error=None
    )
    return pl.concat([turns, partners], how="vertical_relaxed")


def _code(shape: Shape) -> pl.Expr:
    code = number = as_number("action")
    for span in (span for span in shape.spans if not span.letters):
        low, high = int(span.first), int(span.last)
        shade = _FIRST_SHADE + (_SHADES * (number - low) / max(1, high - low)).round()
        code = pl.when(pl.col("move").fill_null(span.move) == span.move).then(shade).otherwise(code)
    # An unusable answer is stored as an action, but was no choice.
    return pl.when(pl.col("error").is_null()).then(code).otherwise(UNUSABLE)


def explain_rasters(figure: Figure, shapes: Collection[Shape] = (_TWO_BY_TWO,)) -> None:
    """Add the legend, the scale and the label that all of a figure's rasters share."""
    spans = [span for shape in shapes for span in shape.spans]
    letters = max((span.letters for span in spans), key=len)
    colours = {f"Action {letter}": colour for letter, colour in zip(letters, _LETTER_COLOURS)}
    if any(np.any(image.get_array() == UNUSABLE) for axes in figure.axes for image in axes.images):
        colours["Unusable answer"] = _COLOURS(UNUSABLE)
    if colours:
        legend(
            figure, {label: {"color": colour, "marker": "s"} for label, colour in colours.items()}
        )
    if ranges := {(int(span.first), int(span.last)) for span in spans if not span.letters}:
        _add_scale(figure, ranges)
    figure.supxlabel("Round (a strip is a dyad, a row in it a player)", size="medium")


def _add_scale(figure: Figure, ranges: Collection[tuple[int, int]]) -> None:
    ends, label = (0, 100), "Number chosen\n(% of its range)"
    if len(ranges) == 1:
        (ends,), label = ranges, "Number chosen"
    scale = ScalarMappable(Normalize(*ends), _OF_NUMBERS)
    figure.colorbar(scale, ax=figure.axes, label=label, ticks=MaxNLocator(5, integer=True))
