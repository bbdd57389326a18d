"""Who may come in, by the start-up link or a proxy with the secret, and who may also decide."""

import hashlib
import hmac
from collections.abc import Collection
from datetime import timedelta

from flask import Flask, abort, redirect, request, session
from werkzeug import Response

from streams.registry.author import own_login

SIGNED_IN_FOR = timedelta(hours=12)
USER_HEADER = "X-Forwarded-User"


class Auth:
    def __init__(self, app: Flask, secret: str, approvers: Collection[str] | None) -> None:
        """With no list of `approvers`, everyone who may come in may decide."""
        self._secret = secret
        self._approvers = None if approvers is None else {name.lower() for name in approvers}
        app.secret_key = self._signature("cookies")
        app.config.update(
            # A host's ports share their cookies, so two consoles need two names.
            SESSION_COOKIE_NAME=f"triagewatch-{self._signature('cookie name')[:8]}",
            SESSION_COOKIE_SAMESITE="Lax",
            PERMANENT_SESSION_LIFETIME=SIGNED_IN_FOR,
        )
        app.before_request(self._admit)

    @property
    def user(self) -> str | None:
        """The name that the hospital's proxy vouches for."""
        name = request.headers.get(USER_HEADER, "") if self._is_the_proxy() else ""
        return name.encode("latin-1").decode(errors="replace").strip() or None

    @property
    def may_decide(self) -> bool:
        """A typed name gives no right. The start-up link has those of the console's own login."""
        login = self.user if self._is_the_proxy() else own_login()
        return self._approvers is None or (login or "").lower() in self._approvers

    @property
    def form_token(self) -> str:
        return self._signature(f"forms of {self.user}")

    def _admit(self) -> Response | None:
        if request.method == "GET" and _same(request.args.get("token"), self._secret):
            session["admitted"] = True
            return redirect("overview")  # which takes the secret out of the address bar
        if not session.get("admitted") and not self._is_the_proxy():
            abort(401, "Open the link that `triagewatch console` printed when it started.")
        if request.method == "POST":
            if not self.may_decide:
                abort(403, "You may read these pages, but are not one of the approvers.")
            is_ours = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
            if not is_ours or not _same(request.form.get("form_token"), self.form_token):
                abort(403, "This did not come from the console's own form, so nothing was done.")
        return None

    def _is_the_proxy(self) -> bool:
        return _same(request.headers.get("Authorization"), f"Bearer {self._secret}")

    def _signature(self, purpose: str) -> str:
        return hmac.new(self._secret.encode(), purpose.encode(), hashlib.sha256).hexdigest()


def _same(given: str | None, wanted: str) -> bool:
    return hmac.compare_digest((given or "").encode(), wanted.encode())
