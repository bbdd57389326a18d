"""Lays the queue's turns out in columns, for judging."""

from collections.abc import Sequence

import numpy as np

from detectors.betting import EVERYONE
from streams.monitoring.drift.missing_labels import UNLABELLED
from streams.monitoring.drift.model_monitor import Moment
from streams.monitoring.join.queue import Turn
from streams.monitoring.judging import Batch, Referrals
from streams.monitoring.versions import Versions


def batch_of(turns: Sequence[Turn], versions: Versions, now: float) -> Batch:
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
        forecasts = [kept[number].forecast for number, _ in own]
        model, rows = versions.model(name), np.array([each.probabilities for each in forecasts])
        width = max(len(each.groups) for each in forecasts)
        padded = [each.groups + [EVERYONE] * (width - len(each.groups)) for each in forecasts]
        groups = np.array(padded, np.int16)
        groups[groups > len(model.groups)] = EVERYONE  # the version was dropped, and has come again
        by_model.append(Referrals(model, numbers, rows, labels, groups))
    dated, late_from = np.array([[turn.dated for turn in kept], [turn.late_from for turn in kept]])
    return Batch(by_model, dated, late_from, lambda turn: Moment(kept[turn].referral_id, now))
