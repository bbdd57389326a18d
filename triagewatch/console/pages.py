"""Renders the views, one a page or all in a file."""

import time
from collections.abc import Callable
from typing import Any

from humanize import naturaldelta
from jinja2 import Environment, PackageLoader, StrictUndefined

from streams.monitoring.answer import plural
from streams.monitoring.detector_list import DETECTORS
from streams.monitoring.join.label_wait import DELAY_BANDS
from triagewatch.console import charts, comparisons, wording
from triagewatch.console.chart_series import LATEST_OUTCOMES, ChartSeries
from triagewatch.console.snapshot import Snapshot
from triagewatch.console.tasks import tasks_in

VIEWS = {
    "overview": "Now",
    "timeline": "Timeline",
    "incidents": "Incidents",
    "models": "Models",
    "pipeline": "Pipeline",
}
INCIDENTS_IN_A_REPORT = 30  # in full; the rest are listed
# With no script and nothing from elsewhere, a slip in escaping could do little.
CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; base-uri 'none'"
)

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    name: getattr(wording, name)
    for name in ("share", "chance", "count", "decimal", "day", "moment")
} | {"plural": plural, "duration": naturaldelta}
_TEMPLATES.globals |= {
    "charts": charts,
    "comparisons": comparisons,
    "wording": wording,
    "ChartSeries": ChartSeries,
    "CONTENT_POLICY": CONTENT_POLICY,
    "DELAY_BANDS": DELAY_BANDS,
    "DETECTORS": DETECTORS,
    "LATEST_OUTCOMES": LATEST_OUTCOMES,
    "VIEWS": VIEWS,
}


def render(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(written_at=time.time(), **context)


def render_view(snapshot: Snapshot, view: str, **context: Any) -> str:
    """Links are relative, so that a proxy may serve the pages under any path."""
    return render("page", view=view, **_about(snapshot, str), **context)


def render_report(snapshot: Snapshot) -> str:
    detailed = snapshot.incidents[:INCIDENTS_IN_A_REPORT]
    return render("report", detailed=detailed, form=None, **_about(snapshot, "#{}".format))


def _about(snapshot: Snapshot, link: Callable[[str], str]) -> dict[str, Any]:
    return {"snapshot": snapshot, "tasks": tasks_in(snapshot), "link": link}
