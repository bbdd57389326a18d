"""Lays the queue's turns out in columns, for judging."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from classifier.cases import Note
from detectors.cohorts.memberships import EVERYONE
from streams.monitoring.drift.missing_labels import UNLABELLED
from streams.monitoring.drift.model import Model, Moment
from streams.monitoring.drift.outcomes import NOT_SUGGESTED, objects
from streams.monitoring.drift.subgroups import BLIND
from streams.monitoring.join.entry import Forecast
from streams.monitoring.join.queue import Turn
from streams.monitoring.judging import Batch, Referrals
from streams.monitoring.notes.notes import Notes
from streams.monitoring.versions import Versions


def batch_of(turns: Sequence[Turn], versions: Versions, notes: Notes, now: float) -> Batch:
    """Less those whose label is no class, or whose version has been dropped."""
    kept: list[Turn] = []
    by_version: dict[str | None, list[tuple[int, int]]] = {}
    for turn in turns:
        scale = versions.scale(turn.forecast.version)
        if scale and len(scale.classes) == len(turn.forecast.probabilities or ()):
            label = scale.find(turn.label) if turn.label else UNLABELLED
            if label is not None:
                by_version.setdefault(turn.forecast.version, []).append((len(kept), label))
                kept.append(turn)
    by_model = []
    for name, own in by_version.items():
        numbers, labels = np.array(own).T
        forecasts, model = [kept[number].forecast for number, _ in own], versions.model(name)
        ids = [kept[number].referral_id for number, _ in own]
        revised_at = [each.revised_at for each in forecasts]
        found = notes.look_up(ids, revised_at)
        referrals = Referrals(
            model,
            numbers,
            np.array([each.probabilities for each in forecasts]),
            labels,
            _groups_of(forecasts, found, model, versions),
            np.array([NOT_SUGGESTED if f.suggested is None else f.suggested for f in forecasts]),
            objects(ids),
            np.array(revised_at),
            objects(notes.terms_of(found)),
        )
        by_model.append(referrals)
    dated, late_from = np.array([[turn.dated for turn in kept], [turn.late_from for turn in kept]])

    def moment_of(turn: int) -> Moment:
        return Moment(kept[turn].referral_id, now, kept[turn].dated)

    return Batch(by_model, dated, late_from, moment_of)


def _groups_of(
    forecasts: Sequence[Forecast], notes: Sequence[Note | None], model: Model, versions: Versions
) -> NDArray[np.int16]:
    """An outside model's prediction may name no groups, though its referral has attributes."""
    known, rows = len(model.groups), []
    blind = [model.groups.index(BLIND) + 1] if BLIND in model.groups else []
    for forecast, note in zip(forecasts, notes, strict=True):
        # A number is unknown if the version was dropped, and has come again.
        own = [number for number in forecast.groups if number <= known]
        if note and note.attributes and not forecast.is_ours and own in ([], blind):
            own += versions.groups_among(model.version, note.attributes)
        rows.append(own)
    width = max(map(len, rows))
    return np.array([own + [EVERYONE] * (width - len(own)) for own in rows], np.int16)
