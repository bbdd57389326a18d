"""Hands one live batch's predictions and outcomes to the checks of their model versions."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from schemas import DriftEvent
from schemas.events import NO_MODEL
from streams.monitoring.checks.warnings import Occasion
from streams.monitoring.drift.model_monitor import Model, ModelMonitor, Moment
from streams.monitoring.drift.outcomes import EVERYONE, Outcomes
from streams.monitoring.drift.subgroups import blind_among
from streams.monitoring.join.entry import Forecast
from streams.monitoring.join.join import Outcome
from streams.monitoring.rules import MonitorRules
from streams.monitoring.state.store import Changes, Store
from streams.monitoring.versions import Versions


class Judging:
    def __init__(
        self, store: Store, changes: Changes, versions: Versions, rules: MonitorRules, now: float
    ) -> None:
        self._store, self._changes, self._versions = store, changes, versions
        self._state, self._rules, self._now = changes.state, rules, now

    def events(
        self, forecasts: Sequence[Forecast], outcomes: Sequence[Outcome]
    ) -> Iterator[DriftEvent]:
        for name in dict.fromkeys(forecast.version for forecast in forecasts):
            own = [forecast for forecast in forecasts if forecast.version == name]
            yield from filter(self._versions.record, self._note(self._versions.model(name), own))
        for name in dict.fromkeys(outcome.forecast.version for outcome in outcomes):
            joined = [outcome for outcome in outcomes if outcome.forecast.version == name]
            yield from filter(
                self._versions.record, self._judge(self._versions.model(name), joined)
            )
        yield from self._check_supply()

    def _note(self, model: Model, forecasts: Sequence[Forecast]) -> Iterator[DriftEvent]:
        version = self._state.versions[model.version]
        rows = np.array([forecast.probabilities for forecast in forecasts])
        occasion = Occasion(model.version, version.judged, self._now)
        return version.vitals.note_predictions(rows, model.scale, lambda _: occasion)

    def _judge(self, model: Model, joined: Sequence[Outcome]) -> Iterator[DriftEvent]:
        version = self._state.versions[model.version]
        groups = [outcome.forecast.groups for outcome in joined]
        width = max(map(len, groups))
        outcomes = Outcomes(
            np.array([outcome.forecast.probabilities for outcome in joined]),
            np.array([outcome.label for outcome in joined]),
            np.array([outcome.received_at for outcome in joined]),
            np.array([outcome.unjudged for outcome in joined]),
            np.array([own + [EVERYONE] * (width - len(own)) for own in groups], np.int16),
        )
        chronicle = self._changes.chronicle(model.version, self._store)
        watch = ModelMonitor(model, self._rules, self._store.watch(model.version), chronicle)
        yield from watch.judge(outcomes, lambda row: Moment(joined[row].referral_id, self._now))
        self._changes.watches[model.version] = watch.snapshot()
        yield from version.vitals.note_outcomes(
            outcomes,
            blind_among(outcomes, model.groups),
            lambda row: Occasion(model.version, version.judged + row + 1, self._now),
        )
        version.judged += len(outcomes)
        self._state.counts.add(outcomes, model.scale.ranks)

    def _check_supply(self) -> Iterator[DriftEvent]:
        state, latest = self._state, self._state.latest_version
        position = state.versions[latest].judged if latest else 0
        for result in chain(
            state.supply.read_shares(state.counts),
            state.supply.read_waits(
                state.counts, state.patience, self._rules.label_wait, state.clock
            ),
        ):
            yield from state.notices.update(
                result, Occasion(latest or NO_MODEL, position, self._now)
            )
