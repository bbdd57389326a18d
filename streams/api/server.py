"""Serves the API: who may call it, how much at once, and what a fault looks like."""

import asyncio
import hmac
import logging
import ssl
from typing import NoReturn

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import Counter

from schemas import InputError
from schemas.ehr import EhrMapping
from schemas.limits import MAX_RECORD_BYTES
from streams.api.openapi import MAX_REQUESTS, openapi
from streams.api.prediction_tail import PredictionTail
from streams.api.responses import FHIR_TYPE, Responder
from streams.api.routes import RESPONDER, Routes
from streams.delivery.suggestions import Suggestions
from streams.errors import OutageError
from streams.intake.live_feed import LiveFeed, TooLargeError
from streams.registry.registry import Registry
from streams.runtime.context import ServiceContext

DOCUMENT_PATH = "/openapi.json"
_SOON = {"Retry-After": "1"}

REQUESTS = Counter("triagewatch_api_requests", "By the status that answered them.", ["status"])

log = logging.getLogger(__name__)


class ApiServer:
    def __init__(
        self, context: ServiceContext, registry: Registry, mapping: EhrMapping, token: str
    ) -> None:
        context.require_own_home(registry)
        self._feed, self._tail = LiveFeed(context), PredictionTail(context)
        self._routes = Routes(self._feed, self._tail, Suggestions(registry), mapping)
        self._token, self._under_way = token.encode(), 0

    def run(self, host: str, port: int, tls: ssl.SSLContext | None) -> NoReturn:
        async def serve() -> None:
            await asyncio.gather(self._tail.follow(), self._listen(host, port, tls))

        self._feed.run(serve)

    async def _listen(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        document = openapi()

        async def describe(_: web.Request) -> web.Response:
            return web.json_response(document)

        app = web.Application(middlewares=[self._guard], client_max_size=MAX_RECORD_BYTES)
        app.router.add_get(DOCUMENT_PATH, describe)
        app.router.add_post("/referrals", self._routes.post_referral)
        app.router.add_post("/labels", self._routes.post_label)
        app.router.add_get("/predictions/{referral_id:.+}", self._routes.get_prediction)
        runner = web.AppRunner(app, access_log=None)  # a path has a referral's id
        await runner.setup()
        await self._tail.has_caught_up.wait()
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls, backlog=MAX_REQUESTS).start()
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        log.info("serving the API on %s:%d%s", host, port, " with TLS" if tls else "")

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        asked = request.query.get("_format", "") + request.headers.get("Accept", "")
        is_fhir = "fhir" in asked or request.content_type == FHIR_TYPE
        responder = request[RESPONDER] = Responder(is_fhir)
        self._under_way += 1
        try:
            response = self._refusal_of(request, responder) or await handler(request)
        except Exception as error:
            response = _explain(error, responder)
        finally:
            self._under_way -= 1
        REQUESTS.labels(response.status).inc()
        return response

    def _refusal_of(self, request: web.Request, responder: Responder) -> web.Response | None:
        """Before any of the body is read."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        is_right = hmac.compare_digest(token.strip().encode(errors="replace"), self._token)
        if request.path != DOCUMENT_PATH and not (is_right and scheme.lower() == "bearer"):
            wanted = "send the setting api_token as Authorization: Bearer TOKEN"
            return responder.refusal(401, wanted, {"WWW-Authenticate": "Bearer"})
        if self._under_way > MAX_REQUESTS:
            return responder.refusal(429, f"over {MAX_REQUESTS} requests are under way", _SOON)
        if (request.content_length or 0) > MAX_RECORD_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_RECORD_BYTES, request.content_length or 0)
        return None


def _explain(error: Exception, responder: Responder) -> web.Response:
    match error:
        case web.HTTPRequestEntityTooLarge():
            return responder.refusal(413, f"the body is larger than {MAX_RECORD_BYTES:,} bytes")
        case InputError():
            return responder.refusal(413 if isinstance(error, TooLargeError) else 400, str(error))
        case OutageError():
            return responder.refusal(503, str(error), _SOON)
        case web.HTTPException():
            allowed = {name: value for name, value in error.headers.items() if name == "Allow"}
            return responder.refusal(error.status, f"{error.text}; see {DOCUMENT_PATH}", allowed)
        case HttpProcessingError() | web.RequestPayloadError() | ConnectionError():
            return responder.refusal(400, "the body is cut short, or not encoded as it says")
    log.error("a request failed", exc_info=error)
    return responder.refusal(500, "Triagewatch met a fault of its own; its log has more")
