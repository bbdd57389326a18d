"""Gives every referral an answer, from whichever model is live."""

import logging
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from classifier.cases import Note
from classifier.serving.classifier import Classifier
from schemas import DeadLetter, InputError, Label, Prediction, Referral, time_at
from schemas.ehr import read_record
from streams.inference.rules import InferenceRules
from streams.kafka.topics import Record
from streams.registry.registry import Registry

RELOAD_AFTER_SECONDS = 10.0

log = logging.getLogger(__name__)


class Response(NamedTuple):
    predictions: list[Prediction]
    labels: list[tuple[Label, float]]  # that came in an EHR's message, with its record's time
    dead_letters: list[DeadLetter]


class Predictor:
    def __init__(self, registry: Registry, rules: InferenceRules) -> None:
        self._registry, self._rules = registry, rules
        self._model: Classifier | None = None
        self._why_no_model = "no model is live"
        self._revision: int | None = None
        self._retry_at: float | None = None

    def follow_registry(self) -> None:
        """Switch to the live model. Batches call this first, so a switch falls between two."""
        revision = self._registry.revision
        retry = self._retry_at is not None and time.monotonic() >= self._retry_at
        if revision == self._revision and not retry:
            return
        live = self._registry.audit_log().live
        self._revision, self._retry_at = revision, None
        if self._model and self._model.manifest.version == live:
            return
        # The old model goes even if the new one is damaged: it may have been withdrawn as unsafe.
        self._model, self._why_no_model = None, "no model is live"
        if live is None:
            log.info("no model is live, so every referral needs manual triage")
            return
        try:
            self._model = Classifier.load(self._registry.folder(live), self._rules.threads)
            log.info("serving model %s", live)
        except InputError as fault:
            self._why_no_model = "the live model cannot be loaded"
            self._retry_at = time.monotonic() + RELOAD_AFTER_SECONDS
            log.error("every referral needs manual triage: %s", fault)

    def answer(self, records: Sequence[Record]) -> Response:
        self.follow_registry()
        referrals, labels, dead_letters = [], [], []
        for record in records:
            intake = read_record(record.value, self._rules.mapping)
            referrals += [(referral, record) for referral in intake.referrals]
            labels += [(label, record.time) for label in intake.labels]
            if intake.why_unusable:
                dead_letters.append(record.dead_letter(intake.why_unusable))
        answers = iter(self._classify([r for r, _ in referrals if not r.cancelled]))
        predictions = [
            Prediction(
                referral_id=referral.referral_id,
                received_at=referral.received_at or time_at(record.time),
                revised_at=time_at(record.time),
                referral_offset=record.offset,
                groups=self._rules.groups_of(referral.attributes),
                blind=self._rules.is_blind(referral.referral_id),
                **({"cancelled": True} if referral.cancelled else next(answers)),
            )
            for referral, record in referrals
        ]
        return Response(predictions, labels, dead_letters)

    def _classify(self, referrals: list[Referral]) -> list[dict[str, Any]]:
        """The fields of each prediction that come from the model."""
        if self._model is None or not referrals:
            return [{"needs_manual_triage": self._why_no_model}] * len(referrals)
        manifest = self._model.manifest
        classes = manifest.scale.classes
        answers = self._model.predict([Note(r.text or "", r.attributes or {}) for r in referrals])
        suggested = manifest.suggestions(answers.probabilities)
        return [
            {"model_version": manifest.version, "needs_manual_triage": refusal}
            if refusal
            else {
                "model_version": manifest.version,
                "probabilities": dict(zip(classes, row.tolist(), strict=True)),
                "predicted": classes[row.argmax()],
                "suggested": None if suggested is None else classes[suggested[number]],
                "urgency": manifest.scale.urgency,
                "calibration_cases": manifest.calibration_cases,
                "text_cut": bool(cut),
            }
            for number, (row, cut, refusal) in enumerate(
                zip(answers.probabilities, answers.cut, answers.refusals, strict=True)
            )
        ]
