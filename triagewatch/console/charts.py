"""Charts, as SVG images. They hold no user's text, and their keys are in the page."""

import base64
import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from streams.monitoring.history.tally import Tally
from triagewatch.console.chart_series import ChartSeries

INK, FAINT, RULE, ACTUAL, ALARM, MODEL = (
    "#3d4752",
    "#6b7683",
    "#e3e7ec",
    "#1259a7",
    "#b3261e",
    "#6a3fb5",
)
# Each differs in shape and line as well as in colour.
MARKS = {"onset": ("o", "--", "#8a5a00"), "alarm": ("v", "-", ALARM), "model": ("D", ":", MODEL)}
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 5.2, 0.62, 0.2, 0.16, 0.52  # inches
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


def shares_over_time(series: ChartSeries, actual: str, expected: str) -> str:
    with _axes(height=2.7) as axes:
        for x, bins in series.shares:
            x, outcomes = _plotted(series, x), bins["outcomes"]
            lone = len(x) == 1
            axes.plot(x, bins[expected] / outcomes, "--", color=FAINT, lw=1.6, marker="_" * lone)
            axes.plot(x, bins[actual] / outcomes, color=ACTUAL, lw=2, marker="." * (len(x) < 40))
        top = 1 if actual == "right" else max(0.1, min(1, 1.1 * axes.get_ylim()[1]))
        axes.set_ylim(0, 1.02 * top)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        _along(axes, series)
        return _image(axes)


def evidence_over_time(series: ChartSeries, detector: str) -> str:
    with _axes(height=1.7) as axes:
        for x, bins in series.evidence:
            axes.plot(
                _plotted(series, x), bins[detector], color=ACTUAL, lw=1.4, marker="." * (len(x) < 3)
            )
        axes.axhline(1, color=INK, lw=1, linestyle="-.")
        axes.set(ylim=(0, 1.2), yticks=[0, 1], yticklabels=["none", "limit"])
        _along(axes, series)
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


def _along(axes: Axes, series: ChartSeries) -> None:
    for kind, (marker, line, colour) in MARKS.items():
        if x := [_plotted(series, at) for each, at in series.marks if each == kind]:
            full_height = axes.get_xaxis_transform()
            axes.vlines(x, 0, 1, colour, line, lw=min(1.1, 3 / len(x)), transform=full_height)  # type: ignore[arg-type]
            height = [0 if kind == "onset" else 1] * len(x)  # an alarm may be right beside it
            axes.plot(x, height, marker, color=colour, transform=full_height, clip_on=False)
    ends = _plotted(series, [x for line in series.evidence for x in line.x[[0, -1]]])
    margin = 0.03 * (max(ends) - min(ends)) or 1
    axes.set_xlim(min(ends) - margin, max(ends) + margin)
    if series.is_dated:
        locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        formats = ["%Y", "%b", "%-d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
        firsts = ["", "%b %Y", "%-d %b", "%-d %b", "%H:%M", "%H:%M:%S"]
        formatter = ConciseDateFormatter(locator, None, formats, None, firsts, False)  # type: ignore[no-untyped-call]
        axes.xaxis.set(major_locator=locator, major_formatter=formatter)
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
