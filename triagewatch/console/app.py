"""The console's addresses."""

import threading
from collections.abc import Collection, Mapping
from datetime import tzinfo
from typing import Any, NamedTuple, Protocol, cast, get_args

from flask import Flask, abort, redirect, request
from redis import RedisError
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from schemas import InputError
from streams.decisions.incident_list import IncidentView
from streams.decisions.proposal import Proposal, Verb, decide
from streams.monitoring.rules import MonitorRules
from streams.registry.author import MAX_NAME_LENGTH, MAX_REASON_LENGTH, Author
from streams.registry.registry import Registry
from streams.wording import is_blank
from triagewatch.console.auth import Auth
from triagewatch.console.pages import CONTENT_POLICY, VIEWS, render, render_view
from triagewatch.console.safety_report import Period, SafetyReport
from triagewatch.console.snapshot import Snapshot
from triagewatch.output.errors import explain_fault

MAX_REQUEST_BYTES = 100_000
HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Site(Protocol):
    registry: Registry
    rules: MonitorRules
    zone: tzinfo

    def snapshot(self) -> Snapshot: ...

    def follow_decision(self) -> None: ...


class Form(NamedTuple):
    token: str
    user: str | None
    may_decide: bool
    typed: Mapping[str, str]  # into one that has just been refused
    max_name: int = MAX_NAME_LENGTH
    max_reason: int = MAX_REASON_LENGTH


def console_app(site: Site, secret: str, approvers: Collection[str] | None = None) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    auth, deciding = Auth(app, secret, approvers), threading.Lock()

    def page(snapshot: Snapshot, view: str, refusal: str | None = None, **context: Any) -> str:
        asked = request.args.get("decided")
        decided = next((s for s in snapshot.audit_log.steps if s.event_id == asked), None)
        form = Form(auth.form_token, auth.user, auth.may_decide, request.form)
        return render_view(snapshot, view, form=form, refusal=refusal, decided=decided, **context)

    def take_decision() -> Response:
        with deciding:
            snapshot, proposal = site.snapshot(), _proposal(auth.user)
            if snapshot.home.faults:
                raise InputError("the audit log cannot be trusted")
            openings = [incident.opening for incident in snapshot.incidents]
            step = decide(proposal, site.registry, snapshot.findings, openings)
            if step not in snapshot.audit_log.steps and step.action != "acknowledged":
                site.follow_decision()
        return redirect(f"{request.path[1:]}?decided={step.event_id}", 303)

    @app.get("/")
    @app.get(f"/<any({', '.join(VIEWS)}):view>")
    def show(view: str = "overview") -> str:
        return page(site.snapshot(), view, only_latest="latest" in request.args)

    @app.post("/models")
    def decide_on_a_model() -> Response | tuple[str, int]:
        try:
            return take_decision()
        except (InputError, OSError) as error:
            return page(site.snapshot(), "models", explain_fault(error)), 409

    @app.route("/incident-<incident_id>", methods=["GET", "POST"])
    def show_incident(incident_id: str) -> Response | tuple[str, int]:
        refusal = None
        try:
            if request.method == "POST":
                return take_decision()
        except (InputError, OSError) as error:
            refusal = explain_fault(error)
        snapshot = site.snapshot()
        incident = _incident(snapshot, incident_id)
        return page(snapshot, "incident", refusal, incident=incident), 409 if refusal else 200

    @app.get("/safety")
    def show_safety_report() -> str:
        snapshot, asked, report, fault = site.snapshot(), request.args, None, None
        try:
            typed = asked.get("month"), asked.get("from"), asked.get("to")
            period = Period.of(*typed, snapshot.at, site.zone)
            report = SafetyReport.of(snapshot, period, site.rules)
        except (InputError, RedisError) as error:
            fault = explain_fault(error)
        return page(snapshot, "safety", report=report, fault=fault)

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int]:
        typed = request.form.get("reason") if error.code in (401, 403, 404) else None
        return render("refusal", error=error, typed=typed), error.code or 500

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return app


def _incident(snapshot: Snapshot, incident_id: str) -> IncidentView:
    found = next((each for each in snapshot.incidents if each.id == incident_id), None)
    unknown = "The monitor has no record of that incident."
    return found or abort(404, snapshot.monitor_fault or unknown)


def _proposal(user: str | None) -> Proposal:
    form = request.form
    name, reason = form.get("by", "").strip(), form.get("reason", "").strip().replace("\r\n", "\n")
    if not (user or name) or is_blank(reason):
        raise InputError("give a reason" if user or name else "give your name and a reason")
    verb, seen = form.get("action"), form.get("steps_seen", type=int)
    if verb not in get_args(Verb) or seen is None or seen < 0:
        raise InputError("there is no such action")
    author = Author.person(name or None, reason, user)
    return Proposal(
        cast(Verb, verb), author, form.get("subject", ""), seen, form.getlist("confirm")
    )
