"""Gives every referral an answer, from whichever model is live."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from classifier.cases import Note
from classifier.features import field_key
from classifier.serving.classifier import Classifier
from schemas import InputError, Prediction, Referral, time_at
from streams.inference.rules import InferenceRules
from streams.intake.history import RecordSource
from streams.intake.revisions import Revision, RevisionReader, Revisions
from streams.intake.visit import Content
from streams.kafka.topics import Record
from streams.registry.audit_log import AuditLog
from streams.registry.registry import Registry
from streams.registry.trust import UNTRUSTED

RELOAD_AFTER_SECONDS = 10.0

log = logging.getLogger(__name__)


class Response(NamedTuple):
    predictions: list[Prediction]
    read: Revisions


class Predictor:
    def __init__(
        self,
        registry: Registry,
        rules: InferenceRules,
        source: RecordSource | None = None,
        read_log: Callable[[], AuditLog | None] | None = None,
    ) -> None:
        """`read_log` gives None for a log that cannot be trusted."""
        self._registry, self._rules = registry, rules
        self._read_log = read_log or registry.audit_log
        self._reader = RevisionReader(rules.mapping, source)
        self._model: Classifier | None = None
        self._why_no_model = "no model is live"
        self._followed: AuditLog | None = AuditLog()
        self._retry_at: float | None = None

    def follow_registry(self) -> None:
        """Switch to the live model. Batches call this first, so a switch falls between two."""
        audit_log = self._read_log()
        retry = self._retry_at is not None and time.monotonic() >= self._retry_at
        if audit_log is self._followed and not retry:
            return
        live = audit_log.live if audit_log else None
        self._followed, self._retry_at = audit_log, None
        if self._model and self._model.manifest.version == live:
            return
        # The old model goes even if the new one is damaged: it may have been withdrawn as unsafe.
        self._model = None
        self._why_no_model = "no model is live" if audit_log else UNTRUSTED
        if live is None:
            log.info("%s, so every referral needs manual triage", self._why_no_model)
            return
        try:
            model = Classifier.load(self._registry.folder(live), self._rules.threads)
            self._registry.require_own(live, model.manifest)
            self._model = model
            log.info("serving model %s", live)
        except InputError as fault:
            self._why_no_model = "the live model cannot be loaded"
            self._retry_at = time.monotonic() + RELOAD_AFTER_SECONDS
            log.error("every referral needs manual triage: %s", fault)

    def answer(self, records: Sequence[Record]) -> Response:
        self.follow_registry()
        read = self._reader.read(records)
        revisions = [revision for revision in read.revisions if self._is_news(revision)]
        answers = iter(self._classify([r.referral for r in revisions if _is_for_model(r.referral)]))
        predictions = [
            Prediction(
                referral_id=referral.referral_id,
                received_at=referral.received_at or time_at(address.time),
                revised_at=time_at(revised_at),
                written_at=None if written_at is None else time_at(written_at),
                referral_offset=address.offset,
                filing=filing,
                groups=self._rules.groups_of(referral.attributes),
                blind=all(map(self._rules.is_blind, first_ids or [referral.referral_id])),
                **(next(answers) if _is_for_model(referral) else self._passed_on(referral)),
            )
            for referral, address, revised_at, written_at, _, filing, first_ids in revisions
        ]
        return Response(predictions, read)

    def _is_news(self, revision: Revision) -> bool:
        """Not if all that has changed is an attribute that nothing reads."""
        referral, before = revision.referral, revision.before
        if before is None or before._replace(attributes=referral.attributes) != Content.of(
            referral
        ):
            return True
        features = self._model.manifest.features if self._model else ()
        read = set(map(field_key, (*features, *self._rules.subgroups)))
        changed = (before.attributes or {}).items() ^ (referral.attributes or {}).items()
        return any(field_key(name) in read for name, _ in changed)

    def _passed_on(self, referral: Referral) -> dict[str, Any]:
        if referral.cancelled:
            return {"cancelled": True}
        version = self._model.manifest.version if self._model else None
        return {"model_version": version, "needs_manual_triage": referral.needs_manual_triage}

    def _classify(self, referrals: list[Referral]) -> list[dict[str, Any]]:
        """The fields of each prediction that come from the model."""
        if self._model is None or not referrals:
            return [{"needs_manual_triage": self._why_no_model}] * len(referrals)
        manifest = self._model.manifest
        classes = manifest.scale.classes
        answers = self._model.predict([Note(r.text or "", r.attributes or {}) for r in referrals])
        suggested = manifest.suggestions(answers.probabilities)
        rule, approval = manifest.operating_point, manifest.approval
        return [
            {
                "model_version": manifest.version,
                "needs_manual_triage": refusal,
                "text_cut": bool(cut),
            }
            if refusal
            else {
                "model_version": manifest.version,
                "probabilities": dict(zip(classes, row.tolist(), strict=True)),
                "predicted": classes[row.argmax()],
                "suggested": None if suggested is None else classes[suggested[number]],
                "urgency": manifest.scale.urgency,
                "calibration_cases": manifest.calibration_cases,
                "max_under_triage": rule and rule.max_under_triage,
                "when_approved": approval,
                "text_cut": bool(cut),
            }
            for number, (row, cut, refusal) in enumerate(
                zip(answers.probabilities, answers.cut, answers.refusals, strict=True)
            )
        ]


def _is_for_model(referral: Referral) -> bool:
    return not (referral.cancelled or referral.needs_manual_triage)
