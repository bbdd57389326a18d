"""Outcomes for tests that go round the join."""

from dataclasses import replace

import numpy as np

from streams.monitoring.drift.outcomes import Outcomes


def outcomes_of(rows, labels, **columns):
    blank = Outcomes.restore(rows.shape[1], {"labels": (labels.shape, labels.tobytes())})
    blank.terms.fill(())
    ids = np.arange(len(rows)).astype(str).astype(object)
    return replace(blank, probabilities=rows, referral_ids=ids, **columns)
