"""The console's addresses."""

import threading
from typing import Any, NamedTuple, Protocol

from flask import Flask, abort, redirect, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from schemas import InputError
from streams.registry.registry import Registry
from triagewatch.console.auth import Auth
from triagewatch.console.pages import CONTENT_POLICY, VIEWS, render, render_view
from triagewatch.console.snapshot import Snapshot
from triagewatch.output.errors import explain_fault

MAX_NAME_LENGTH, MAX_REASON_LENGTH = 200, 2000
MAX_REQUEST_BYTES = 100_000
HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Site(Protocol):
    registry: Registry

    def snapshot(self) -> Snapshot: ...

    def follow_decision(self) -> None: ...


class Form(NamedTuple):
    token: str
    user: str | None
    max_name: int = MAX_NAME_LENGTH
    max_reason: int = MAX_REASON_LENGTH


def console_app(site: Site, secret: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    auth, deciding = Auth(app, secret), threading.Lock()

    def page(snapshot: Snapshot, view: str, **context: Any) -> str:
        context = {"refusal": None, "just_decided": "decided" in request.args} | context
        return render_view(snapshot, view, form=Form(auth.form_token, auth.user), **context)

    @app.get("/")
    @app.get(f"/<any({', '.join(VIEWS)}):view>")
    def show(view: str = "overview") -> str:
        return page(site.snapshot(), view, only_latest="latest" in request.args)

    @app.get("/incident-<incident_id>")
    def show_incident(incident_id: str) -> str:
        snapshot = site.snapshot()
        found = {each.record.incident_id: each for each in snapshot.incidents}
        if incident_id not in found:
            abort(404, " ".join(snapshot.faults) or "The monitor has no record of that incident.")
        return page(snapshot, "incident", incident=found[incident_id])

    @app.post("/models")
    def decide() -> Response | tuple[str, int]:
        try:
            with deciding:
                _decide(site.registry, auth.user)
                site.follow_decision()
        except (InputError, OSError) as error:
            return page(site.snapshot(), "models", refusal=explain_fault(error)), 409
        return redirect("models?decided", 303)

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int]:
        return render("refusal", error=error), error.code or 500

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return app


def _decide(registry: Registry, user: str | None) -> None:
    form = request.form
    by, reason = user or form.get("by", "").strip(), form.get("reason", "").strip()
    if not (0 < len(by) <= MAX_NAME_LENGTH and 0 < len(reason) <= MAX_REASON_LENGTH):
        raise InputError(f"give your name, and a reason of up to {MAX_REASON_LENGTH:,} characters")
    # Or a second click on "roll back" would go back two models.
    if form.get("steps_seen") != str(len(registry.audit_log().steps)):
        raise InputError("the models have changed since you opened the page; look again")
    match form.get("action"):
        case "approve":
            registry.approve(form.get("version", ""), by, reason)
        case "reject":
            registry.reject(form.get("version", ""), by, reason)
        case "rollback":
            registry.roll_back(by, reason)
        case "suspend":
            registry.suspend(by, reason)
        case _:
            raise InputError("there is no such action")
