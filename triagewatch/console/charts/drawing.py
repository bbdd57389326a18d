"""Charts, as SVG images. They hold no user's text, and their keys are in the page."""

import base64
import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from string import ascii_uppercase
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter
from more_itertools import split_when

from streams.monitoring.history.tally import Tally
from triagewatch.console.charts.series import ChartSeries, Line, Mark

INK, FAINT, RULE, ACTUAL = "#3d4752", "#6b7683", "#e3e7ec", "#1259a7"
# Each differs in shape and line as well as in colour.
MARKS = {
    "onset": ("o", "--", "#8a5a00"),
    "alarm": ("v", "-", "#b3261e"),
    "warning": ("^", "--", "#8a5a00"),
    "resolved": ("s", "--", "#17663a"),
    "model": ("D", ":", INK),
}
# A line has its model's letter too, so the colours may repeat.
MODEL_COLOURS = ACTUAL, "#c25400", "#007a6c", "#8a3ab9", "#a3195b", "#5c6b00"
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 5.2, 0.66, 0.36, 0.36, 0.56  # inches
SHARE_A_NUMBER = 0.07  # of the axis. Marks that are closer share a label.
LOOKS_AHEAD = 0.15  # of the axis, for a decision that came after the last label
MIN_OUTCOMES_A_BAND = 5
SECONDS_A_DAY = 86_400

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.family": "DejaVu Sans",
    "font.size": 11.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": FAINT,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": RULE,
    "ytick.left": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's style is global


def letter_of(model: int) -> str:
    rounds, place = divmod(model, len(ascii_uppercase))
    return ascii_uppercase[place] + str(rounds or "")


def colour_of(model: int) -> str:
    return MODEL_COLOURS[model % len(MODEL_COLOURS)]


def shares_over_time(series: ChartSeries, actual: str, expected: str) -> str:
    with _axes(height=2.9) as axes:
        for line in series.shares:
            x, outcomes = _plotted(series, line.x), line.bins["outcomes"]
            style = {"lw": 1.6, "alpha": 0.6, "marker": "_" * (len(x) == 1)}
            axes.plot(x, line.bins[expected] / outcomes, "--", color=colour_of(line.model), **style)  # type: ignore[arg-type]
            _draw(axes, series, line, line.bins[actual] / outcomes, width=2, dots_below=40)
        top = 1 if actual == "right" else max(0.01, min(1, 1.15 * axes.get_ylim()[1]))
        axes.set_ylim(0, 1.02 * top)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        _along(axes, series, list(enumerate(series.marks, 1)))
        return _image(axes)


def evidence_over_time(series: ChartSeries, detector: str) -> str:
    with _axes(height=2.0) as axes:
        for line in series.evidence:
            _draw(axes, series, line, line.bins[detector], width=1.4, dots_below=3)
        axes.axhline(1, color=INK, lw=1, linestyle="-.")
        axes.set(ylim=(0, 1.3), yticks=[0, 1], yticklabels=["none", "limit"])
        _along(
            axes, series, [(n, m) for n, m in enumerate(series.marks, 1) if m.detector == detector]
        )
        return _image(axes)


def calibration(tallies: Sequence[Tally]) -> str:
    """The last is drawn boldly, and one before it faintly."""
    styles: list[dict[str, Any]] = [
        {"color": ACTUAL, "marker": "o", "lw": 2},
        {"color": FAINT, "marker": "s", "linestyle": "--", "markerfacecolor": "white"},
    ]
    with _axes(height=3.5, left=0.85) as axes:
        axes.plot([0, 1], [0, 1], ":", color=INK, lw=1)
        for tally, style in zip(reversed(tallies), styles, strict=False):
            bands = [
                s
                for _, s in sorted(tally.by_confidence.items())
                if s.outcomes >= MIN_OUTCOMES_A_BAND
            ]
            axes.plot([s.expected_accuracy for s in bands], [s.accuracy for s in bands], **style)
        axes.set(xlim=(0, 1.03), ylim=(-0.03, 1.03))
        axes.set(xlabel="How sure the model was", ylabel="How often it was right")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
        return _image(axes)


@contextmanager
def _axes(height: float, left: float = LEFT) -> Iterator[Axes]:
    """With fixed margins: fitting them to the text would double the time."""
    with _ONE_AT_A_TIME, mpl.rc_context(_STYLE):
        box = left / WIDTH, BOTTOM / height, 1 - (left + RIGHT) / WIDTH, 1 - (BOTTOM + TOP) / height
        yield Figure((WIDTH, height)).add_axes(box)


def _plotted(series: ChartSeries, x: Any) -> Any:
    return np.divide(x, SECONDS_A_DAY) if series.is_dated else x


def _draw(
    axes: Axes, series: ChartSeries, line: Line, y: Any, width: float, dots_below: int
) -> None:
    x, colour = _plotted(series, line.x), colour_of(line.model)
    axes.plot(x, y, color=colour, lw=width, marker="." * (len(x) < dots_below))
    if series.models[1:] and np.isfinite(y[middle := len(x) // 2]):
        place: dict[str, Any] = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
        axes.annotate(
            letter_of(line.model), (x[middle], y[middle]), color=colour, weight="bold", **place
        )


def _along(axes: Axes, series: ChartSeries, marks: Sequence[tuple[int, Mark]]) -> None:
    start, end = series.span
    end = max([end, *(m.x for m in series.marks if m.x <= end + LOOKS_AHEAD * (end - start))])
    marks, full_height = [each for each in marks if each[1].x <= end], axes.get_xaxis_transform()
    for kind, (marker, line, colour) in MARKS.items():
        if x := [_plotted(series, mark.x) for _, mark in marks if mark.kind == kind]:
            axes.vlines(x, 0, 1, colour, line, lw=min(1.1, 3 / len(x)), transform=full_height)  # type: ignore[arg-type]
            height = [0 if kind == "onset" else 1] * len(x)  # an alarm may be right beside it
            axes.plot(x, height, marker, color=colour, transform=full_height, clip_on=False)
    for close in split_when(marks, lambda a, b: b[1].x - a[1].x > SHARE_A_NUMBER * (end - start)):
        (first, mark), (last, other) = close[0], close[-1]
        label = (
            str(first) if first == last else f"{first}{', ' if len(close) == 2 else ' to '}{last}"
        )
        above = _plotted(series, (mark.x + other.x) / 2), 1
        axes.annotate(label, above, (0, 8), full_height, "offset points", ha="center", size=10.5)
    margin = _plotted(series, 0.03 * (end - start)) or 1
    axes.set_xlim(_plotted(series, start) - margin, _plotted(series, end) + margin)
    if series.is_dated:
        locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        day = "\n%-d %b %Y"
        formats = ["%Y", "%b\n%Y", "%-d %b\n%Y", f"%H:%M{day}", f"%H:%M{day}", f"%H:%M:%S{day}"]
        formatter = ConciseDateFormatter(locator, None, formats, None, formats, False)  # type: ignore[no-untyped-call]
        axes.xaxis.set(major_locator=locator, major_formatter=formatter)
        axes.tick_params("x", labelsize=10.5)
    else:
        axes.xaxis.set(
            major_locator=MaxNLocator(4, integer=True), major_formatter=EngFormatter(sep="")
        )
        axes.set_xlabel("Referrals checked", labelpad=2)


def _image(axes: Axes) -> str:
    svg = io.StringIO()
    figure: Any = axes.figure
    figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None})
    in_page_font = svg.getvalue().replace("'DejaVu Sans'", "system-ui, sans-serif")
    return "data:image/svg+xml;base64," + base64.b64encode(in_page_font.encode()).decode()
