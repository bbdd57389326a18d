"""A hospital's months, drawn from one seed: its referrals, its label habits and its mishaps."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from schemas import time_at
from streams.times import DAY, HOUR

START = 1_735_689_600.0  # 1 January 2025
YEAR = 365 * DAY
# Referrals a day, with the days simulated and how often that volume is drawn.
VOLUMES = {5: (120, 0.25), 20: (70, 0.32), 50: (50, 0.32), 500: (14, 0.105), 5000: (10, 0.005)}
QUICK_HABITS = ("prompt", "a few slow or missing", "nightly")
FULL_HABITS = (*QUICK_HABITS, "slow overrides", "weekly overrides")
HABITS = (*FULL_HABITS, "a sample", "only overrides", "half of the rest", "follow-up")
# A healthy site has the first kind. The second are faults that it should be told of.
HARMLESS = ("crashes", "backfill", "strays", "mistyped year", "time zone", "daily sender")
HARMLESS += ("new model", "ids reused", "Redis lost")
OUTAGES = ("monitor stopped", "inference stopped", "labels paused", "labels lost", "feed stops")
OUTAGES += ("class gained", "habit changes")
MISHAP_CHANCE = 0.15
CHANGED_SHARE = 0.6


@dataclass(frozen=True)
class Message:
    at: float
    referral_id: str
    fields: dict

    @property
    def value(self):
        return json.dumps({"referral_id": self.referral_id, **self.fields}).encode()


class Hospital:
    """Its arrays have one item a referral. The model is calibrated, except during the change."""

    def __init__(self, seed):
        self.seed, chance = seed, np.random.default_rng(seed)
        self.chance = chance
        self.volume = int(chance.choice(list(VOLUMES), p=[p for _, p in VOLUMES.values()]))
        self.end = START + VOLUMES[self.volume][0] * DAY
        self.habit = str(chance.choice(HABITS + QUICK_HABITS))
        self.is_ours, self.by_site = chance.random(2) < 0.5
        self.partitions, self.sites = chance.integers(1, [5, 4]).tolist()
        self.mishaps = {
            name: self._time(0.3, 0.8)
            for name in HARMLESS + OUTAGES
            if chance.random() < MISHAP_CHANCE
        }
        if not self.is_ours:
            self.mishaps.pop("inference stopped", None)
        else:  # the registry announces ours, and `replay` has the tests of that
            self.mishaps.pop("new model", None)
        self.outage = chance.uniform(0.5, 5) * DAY
        self.changed_at = self._time(0.3, 0.6) if chance.random() < 0.5 else np.inf
        self.mended_at = self._time(0.75, 0.85) if chance.random() < 0.3 else np.inf
        self.mended_at = min(self.mended_at, self.when("new model"))

    def __str__(self):
        def day(at):
            return round((at - START) / DAY, 1)

        mishaps = {name: day(at) for name, at in self.mishaps.items()}
        return (
            f"seed {self.seed}: {self.volume} a day at {self.sites} sites, labels: {self.habit}, "
            f"changed from day {day(self.changed_at)} to {day(self.mended_at)}, {mishaps}"
        )

    def when(self, mishap):
        return self.mishaps.get(mishap, np.inf)

    def during(self, mishap, at):
        return (self.when(mishap) <= at) & (at < self.when(mishap) + self.outage)

    @cached_property
    def messages(self):
        """Predictions and labels, each in the order of sending."""
        chance, size = self.chance, self.chance.poisson(self.volume * (self.end - START) / DAY)
        at = self.received_at = np.sort(chance.uniform(START, self.end, size)).round(3)
        self.site = chance.integers(self.sites, size=size)
        self.is_changed = (self.changed_at <= at) & (at < self.mended_at)
        self.rows, self.labels = self._outcomes(self.is_changed)
        self.is_override = self.labels != self.rows.argmax(axis=1)
        self.versions = np.where(at < self.when("new model"), "v1", "v2")
        self.ids = [f"r{number}" for number in range(size)]
        reuse = (at > self.when("ids reused")) & (self.when("ids reused") > START + 20 * DAY)
        for number, row in enumerate(np.flatnonzero(reuse)):
            if at[row] > at[number] + 20 * DAY and not reuse[number]:
                self.ids[row] = f"r{number}"
        self.is_daily = (self.site == 0) & ("daily sender" in self.mishaps)
        self.sent_at = np.where(self.is_daily, _next(at, DAY), at)
        self.sent_at[at > self.when("feed stops")] = np.inf
        self.labelled_at = np.where(np.isinf(self.sent_at), np.inf, self._label_times())
        self.label_sent_at = np.maximum(self.labelled_at, self.sent_at)
        paused = self.during("labels paused", self.label_sent_at)
        self.label_sent_at[paused] = self.when("labels paused") + self.outage
        self.label_sent_at[self.during("labels lost", self.label_sent_at)] = np.inf
        return tuple(
            sorted((each for each in own if each.at < self.end), key=lambda each: each.at)
            for own in self._written()
        )

    def _time(self, earliest, latest):
        return START + self.chance.uniform(earliest, latest) * (self.end - START)

    def _outcomes(self, is_changed):
        chance, size = self.chance, len(is_changed)
        if self.habit == "follow-up":  # a rare condition: the first class
            scores = 1 / (1 + np.exp(4.3 - 1.5 * chance.normal(size=size)))
            rows = np.column_stack([scores, 1 - scores])
        else:
            rows = chance.dirichlet([0.08 if self.seed % 2 else 0.25] * 3, size)
        rows = (0.998 * rows + 0.002 / rows.shape[1]).round(4)
        labels = (chance.random(size)[:, None] > rows.cumsum(axis=1)[:, :-1]).sum(axis=1)
        moved = is_changed & (chance.random(size) < CHANGED_SHARE)
        return rows, np.where(moved, (rows.argmax(axis=1) + 1) % rows.shape[1], labels)

    def _label_times(self):
        chance, at, overrides = self.chance, self.received_at, self.is_override
        soon, lot = at + chance.exponential(HOUR, len(at)), chance.random(len(at))
        times = {
            "prompt": soon,
            "a few slow or missing": np.select(
                [lot < 0.02, lot < 0.04], [at + 21 * DAY, np.inf], soon
            ),
            "nightly": _next(at, DAY),
            "slow overrides": soon + 2 * DAY * overrides,
            "weekly overrides": np.where(overrides, _next(at, 7 * DAY), soon),
            "a sample": np.where(lot < chance.choice([0.3, 0.6]), soon, np.inf),
            "only overrides": np.where(overrides, soon, np.inf),
            "half of the rest": np.where(overrides | (lot < 0.5), soon, np.inf),
            "follow-up": np.where(self.labels == 0, soon, at + chance.choice([21, 35, 60]) * DAY),
        }
        gives_up = (at > self.when("habit changes")) & (self.habit in FULL_HABITS)
        return np.where(gives_up, times["only overrides"], times[self.habit]).round(3)

    def _written(self):
        predictions, labels = [], []
        stated = self.received_at + 10 * HOUR * (self.site == 1) * ("time zone" in self.mishaps)
        stated[np.flatnonzero(self.received_at > self.when("mistyped year"))[:1]] += 37 * YEAR
        for row, referral_id in enumerate(self.ids):
            fields = self._prediction(
                self.rows[row], stated[row], self.versions[row], self.site[row]
            )
            if self.sent_at[row] > self.when("class gained"):
                fields["probabilities"]["new"] = 0.0
            predictions.append(Message(self.sent_at[row], referral_id, fields))
            if self.label_sent_at[row] < self.end:
                label = _label(self.labels[row], self.labelled_at[row])
                labels.append(Message(self.label_sent_at[row], referral_id, label))
        for number, at in enumerate(
            np.arange(START, self.end, DAY) if "strays" in self.mishaps else ()
        ):
            age = self.chance.choice([0.5, 3, 30, 400]) * DAY
            fields = self._prediction(
                self.rows[0], at - age, "v1" if at < self.when("new model") else "v2", 0
            )
            predictions.append(Message(at + 60, f"stray{number}", fields))
        # Last year's cases would resolve an incident, or else open one.
        sent_at, size = self.when("backfill"), 400 * ("backfill" in self.mishaps)
        rows, decisions = self._outcomes(np.full(size, self.changed_at > sent_at))
        for row, at in enumerate(np.linspace(START - YEAR, START - 9 * DAY, size)):
            predictions.append(
                Message(sent_at, f"old{row}", self._prediction(rows[row], at, "v1", 0))
            )
            labels.append(Message(sent_at, f"old{row}", _label(decisions[row], at + HOUR)))
        return predictions, labels

    def _prediction(self, row, received_at, version, site):
        return {
            "model_version": str(version),
            "probabilities": dict(zip("123", row.tolist(), strict=False)),
            "received_at": time_at(received_at).isoformat(),
            "groups": {"site": f"s{site}"} if self.by_site else None,
        }


def _label(index, labelled_at):
    return {"label": str(index + 1), "labelled_at": time_at(labelled_at).isoformat()}


def _next(times, period):
    return START + ((times - START) // period + 1) * period
