"""Made-up logs, and what the monitor makes of them."""

import numpy as np
from scipy.special import expit, logit, ndtri

from schemas import Scale
from streams.monitoring.drift.model import Model
from streams.monitoring.offline.log_monitor import Log, ModelLog, judge_log
from streams.monitoring.rules import MonitorRules

CHANGE, PREVALENCE = 3000, 0.03
COMPLAINTS = [
    "".join(pair) + "itis" for pair in zip("bcdfghjklmnpqrstvwxz", "aeiou" * 4, strict=True)
]
FILLERS = ["fell", "today", "pain", "left", "right", "home", "work", "mild", "sudden", "seen"]


def rare_outcome(seed, size=13_000, rise=1, stuck_at=None, auc=0.85):
    """A calibrated score with 3% positives and an AUC of 0.85, until `CHANGE`."""
    chance, is_after = np.random.default_rng(seed), np.arange(size) >= CHANGE
    gap = 2**0.5 * ndtri(np.where(is_after, auc, 0.85))
    signs = chance.normal(size=size) + gap * (chance.random(size) < PREVALENCE)
    scores = expit(logit(PREVALENCE) + gap * signs - gap**2 / 2)
    labels = chance.random(size) < scores * np.where(is_after, rise, 1)
    if stuck_at:
        scores[is_after] = stuck_at
    return np.column_stack([1 - scores, scores]), labels.astype(int)


class Clinic:
    """A calibrated model of four levels, on notes that each have one of twenty complaints."""

    def __init__(self, size=5000, seed=0):
        self.chance = chance = np.random.default_rng(seed)
        self.rows = chance.dirichlet([0.2, 0.3, 0.4, 0.6], size)
        self.labels = chance.multinomial(1, self.rows).argmax(axis=1)
        self.complaints = chance.choice(COMPLAINTS, size).astype(object)
        self.complaints[chance.random(size) < 0.02] = "ladder"

    @property
    def texts(self):
        fillers = np.random.default_rng(1).choice(FILLERS, (len(self.labels), 3))
        return [
            f"{' '.join(words)}, {c.upper()}."
            for words, c in zip(fillers, self.complaints, strict=True)
        ]

    def send_to(self, label, complaint, start, end=None):
        self.labels[start:end] = np.where(self.complaints == complaint, label, self.labels)[
            start:end
        ]

    def events(self, **options):
        return events_of(self.rows, self.labels, self.texts, **options)


def events_of(rows, labels, texts=None, suggested=None, store=None, model=None, **rules):
    numbers, classes = np.arange(len(labels)), rows.shape[1]
    scale = Scale.of("01", "10") if classes == 2 else Scale.of("12345"[:classes])
    model, groups = (
        Model("v1", scale, None, [], **model or {}),
        np.zeros((len(labels), 0), np.int16),
    )
    own = ModelLog(model, numbers, rows, labels, groups, suggested)
    log = Log(list(map(str, numbers)), None, None, [own], numbers[:0], texts)
    events, _ = judge_log(log, MonitorRules(**rules), store=store)
    return sorted(events, key=lambda event: event.position)


def incidents_among(events):
    return [event for event in events if event.kind in ("real", "miscalibrated")]
