"""The API's operations. A referral goes by the topic, so there is one path to a prediction."""

import asyncio
import re
from codecs import BOM_UTF8

from aiohttp import web
from cachetools import LRUCache

from schemas import InputError, Label, Referral
from schemas.ehr import EhrMapping, Intake, is_fhir, is_hl7, read_record
from schemas.ehr.fhir.risk_assessment import links_in
from streams.api.openapi import ANSWER_SECONDS, RECORD_PATTERN
from streams.api.prediction_tail import PREDICTIONS_KEPT, PredictionTail, RecordPlace
from streams.api.responses import Responder
from streams.delivery.suggestions import Suggestions
from streams.intake.live_feed import LiveFeed, Published

BODY_SECONDS = 60
RESPONDER = web.RequestKey("responder", Responder)


class Routes:
    def __init__(
        self, feed: LiveFeed, tail: PredictionTail, suggestions: Suggestions, mapping: EhrMapping
    ) -> None:
        self._feed, self._tail, self._suggestions = feed, tail, suggestions
        self._mapping = mapping
        self._last_sent = LRUCache[str, RecordPlace](PREDICTIONS_KEPT)

    async def post_referral(self, request: web.Request) -> web.Response:
        body, responder = await _body_of(request), request[RESPONDER]
        if _is_from_an_ehr(body):
            intake = await self._read(body)
            published, left_out = await self._feed.relay(intake)
            referrals = [each for each in intake.referrals if not each.as_update.merged_into]
        else:
            referrals, left_out = [Referral.decode(body)], []
            published = await self._feed.publish(referrals)
        own = self._note_places(published)
        places = {
            each.key: own.get(each.key) or self._last_sent.get(each.key) for each in referrals
        }
        if len(places) > 1:
            return responder.pending(places)
        for referral_id, place in places.items():
            if is_fhir(body):
                responder.links = await self._feed.aside(links_in, body, referral_id, self._mapping)
            if response := await self._answer(referral_id, place, responder):
                return response
        usual = "it has only a label" if published and not places else "it opens no referral"
        return responder.nothing(next(iter(left_out), usual))

    async def post_label(self, request: web.Request) -> web.Response:
        body = await _body_of(request)
        if not _is_from_an_ehr(body):
            published = await self._feed.publish([Label.decode(body)])
        elif labels := (await self._read(body)).labels:
            published, _ = await self._feed.relay(Intake([*labels]))
        else:
            setting = "hl7_label" if is_hl7(body) else "fhir_label"
            raise InputError(f"it has no label at the place that the setting {setting} names")
        return request[RESPONDER].labels(len(published))

    async def get_prediction(self, request: web.Request) -> web.Response:
        referral_id, responder = request.match_info["referral_id"], request[RESPONDER]
        place = self._last_sent.get(referral_id)
        if (record := request.query.get("record")) is not None:
            if not re.fullmatch(RECORD_PATTERN, record):
                raise InputError("record: write it as the Location of a 202 has it")
            place = RecordPlace(*map(int, record.split("-")))
        unknown = f"none of the latest {PREDICTIONS_KEPT:,} predictions is for that referral"
        return await self._answer(referral_id, place, responder) or responder.refusal(404, unknown)

    async def _read(self, body: bytes) -> Intake:
        """All of it or none, so that a sender can mend it and send it again."""
        intake = await self._feed.aside(read_record, body, self._mapping)
        if intake.why_unusable:
            raise InputError(intake.why_unusable)
        return intake

    def _note_places(self, published: list[Published]) -> dict[str, RecordPlace]:
        places = {
            message.key: RecordPlace(partition.number, offset)
            for message, partition, offset in published
            if isinstance(message, Referral)
        }
        self._last_sent.update(places)
        return places

    async def _answer(
        self, referral_id: str, place: RecordPlace | None, responder: Responder
    ) -> web.Response | None:
        """None if there is no prediction, and none is to come."""
        if place and not await self._tail.wait_for(referral_id, place, ANSWER_SECONDS):
            return responder.pending({referral_id: place})
        prediction = self._tail.latest(referral_id)
        suggestion = self._suggestions.of(prediction) if prediction else None
        return responder.suggestion(suggestion) if suggestion else None


async def _body_of(request: web.Request) -> bytes:
    """Its content says which format it is, whatever its Content-Type does."""
    try:
        body = await asyncio.wait_for(request.read(), BODY_SECONDS)
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"the body took over {BODY_SECONDS} seconds") from None
    body = body.removeprefix(BOM_UTF8).removeprefix(b"\x0b")
    if body.lstrip().startswith(b"<"):
        raise InputError("XML is not read; send FHIR as JSON, and HL7 v2 with bars")
    request[RESPONDER].is_fhir |= is_fhir(body)
    return body


def _is_from_an_ehr(body: bytes) -> bool:
    return is_hl7(body) or is_fhir(body)
