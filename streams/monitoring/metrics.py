"""The monitor's state as Prometheus metrics. Every monitor of a site reports the same figures."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, get_args

import msgspec
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from streams.monitoring.answer import Answer, AnswerName
from streams.monitoring.detector_list import DETECTORS
from streams.monitoring.history.model_history import RECENT_OUTCOMES
from streams.monitoring.join.label_wait import DELAY_BANDS
from streams.monitoring.state.redis_store import RedisStore
from streams.monitoring.state.state import State

_SHARES = {
    "accuracy": ("right", "The share of recent outcomes in which the prediction was the label."),
    "expected_accuracy": ("expected_right", "What the model's probabilities forecast for that."),
    "under_triage": ("under", "The share that clinicians marked more urgent than predicted."),
    "expected_under_triage": ("expected_under", "What the model forecast for that."),
}


def answer_metrics(answer: Answer) -> Iterator[Metric]:
    names = {(name,): name == answer.name for name in get_args(AnswerName)}
    yield _gauge("answer", "1 for the answer to: is the model safe to rely on?", ["answer"], names)
    causes = {(answer.name, reason.cause): 1 for reason in answer.reasons + answer.doubts}
    yield _gauge("answer_reasons", "Why that is the answer.", ["answer", "cause"], causes)


def monitor_metrics(store: RedisStore, state: State) -> Iterator[Metric]:
    counts = {(name,): count for name, count in msgspec.structs.asdict(state.counts).items()}
    yield _gauge("referrals", "The counts that `status` shows.", ["count"], counts)

    kinds = Counter(event.kind for event in state.open_incidents)
    incidents = {(kind,): kinds[kind] for kind in ("real", "miscalibrated", "degraded")}
    incidents["test",] = store.has_test_alert()
    yield _gauge("open_incidents", "Of the models that serve.", ["kind"], incidents)
    warnings = Counter((event.kind, event.detector) for event in state.open_warnings)
    yield _gauge("open_warnings", "About labels, case mix or harm.", ["kind", "detector"], warnings)

    newest = {(): state.join.watermark.newest}
    yield _gauge("newest_referral_timestamp_seconds", "When it was received.", [], newest)

    bounds = map(floatToGoString, (*DELAY_BANDS, math.inf))
    yield HistogramMetricFamily(
        "triagewatch_label_delay_seconds",
        "From a referral to its label.",
        list(zip(bounds, accumulate(state.join.delays.labels_by_band), strict=True)),
        state.join.delays.total_delay,
    )

    timelines = {
        name: store.history(name).timeline.latest(RECENT_OUTCOMES)
        for name in state.serving
        if state.findings.of(name).judged
    }
    sizes = {(name,): timeline.outcomes for name, timeline in timelines.items()}
    yield _gauge("recent_outcomes", "How many the shares are of.", ["model_version"], sizes)
    for metric, (column, meaning) in _SHARES.items():
        shares = {(name,): timeline.share(column) for name, timeline in timelines.items()}
        yield _gauge(metric, meaning, ["model_version"], shares)
    evidence = {
        (name, detector): timeline.bins[-1][detector]
        for name, timeline in timelines.items()
        for detector in DETECTORS
    }
    labels = ["model_version", "detector"]
    yield _gauge("detector_evidence", "From 0 to 1, where it signals drift.", labels, evidence)


def _gauge(
    name: str, meaning: str, labels: list[str], values: Mapping[Any, float | None]
) -> Metric:
    gauge = GaugeMetricFamily(f"triagewatch_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        if value is not None:
            gauge.add_metric(label_values, value)
    return gauge
