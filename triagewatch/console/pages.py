"""Renders the views, one a page or all in a file."""

import time
from collections.abc import Callable
from typing import Any

from humanize import naturaldelta
from jinja2 import Environment, PackageLoader, StrictUndefined

from classifier.evaluation.under_triage import levels_under
from streams.monitoring.detector_list import DETECTORS
from streams.monitoring.history.misses import Misses
from streams.monitoring.join.label_wait import DELAY_BANDS
from streams.wording import day, moment, plural, visible
from triagewatch.console import comparisons, safety_report, wording
from triagewatch.console.charts import drawing
from triagewatch.console.charts.series import LATEST_OUTCOMES, ChartSeries
from triagewatch.console.snapshot import Snapshot
from triagewatch.console.tasks import tasks_in
from triagewatch.output import steps

VIEWS = {
    "overview": "Now",
    "timeline": "Timeline",
    "incidents": "Incidents",
    "models": "Models",
    "pipeline": "Pipeline",
}
# A screen that is left open must not go on looking healthy. A page with a form would lose its text.
REFRESH_SECONDS = {"overview": 60, "timeline": 300, "incidents": 60, "pipeline": 10}
INCIDENTS_IN_A_REPORT = 30  # in full; the rest are listed
# With no script and nothing from elsewhere, a slip in escaping could do little.
CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; base-uri 'none'"
)

_IN_A_FILE = {"form": None, "refusal": None, "decided": None, "only_latest": False}

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: visible(value) if type(value) is str else value,
)
_TEMPLATES.filters |= {
    name: getattr(wording, name) for name in ("share", "chance", "count", "decimal")
} | {"plural": plural, "duration": naturaldelta, "day": day, "moment": moment}
_TEMPLATES.globals |= {
    "charts": drawing,
    "levels_under": levels_under,
    "safety_report": safety_report,
    "steps": steps,
    "Misses": Misses,
    "REFRESH_SECONDS": REFRESH_SECONDS,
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
    return render("report", detailed=detailed, **_IN_A_FILE, **_about(snapshot, "#{}".format))


def render_safety_report(report: safety_report.SafetyReport) -> str:
    return render("safety_file", report=report, **_IN_A_FILE, **_about(report.snapshot, str))


def _about(snapshot: Snapshot, link: Callable[[str], str]) -> dict[str, Any]:
    return {"snapshot": snapshot, "tasks": tasks_in(snapshot), "link": link}
