"""Works out whom a change touches: everyone, some groups, or the notes that share some words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.betting import Slack
from detectors.cohorts.memberships import EVERYONE, Memberships
from detectors.compiled import compiled
from detectors.outcomes import Labels, Rows
from detectors.overrides import (
    OverrideTable,
    chances_and_facts,
    distinct_overrides,
    log_ratios,
)

_CHANGES = np.array(
    [(odds, 0.0) for odds in (1.5, 2.5, 5.0)]
    + [(1.0, share) for share in (0.025, 0.07, 0.2, 0.5, 0.8, 0.95)]
)
_USUAL_SLACK, _NO_SLACK = Slack(0.005, 1.3), Slack(0.002, 1.0)
# All in nats. The best of many cohorts explains much by chance, so it must beat everyone by this.
COHORT_LEAD = 7.0
# What a cohort must show by itself, and what the rest must show to make it everyone's change.
CONVINCING, TO_BE_EVERYONES = 9.0, 5.0
MAX_NAMED = 4


class Cohort(NamedTuple):
    """The outcomes that are in any of these, by their keys. With none, it is everyone."""

    groups: tuple[int, ...] = ()
    terms: tuple[int, ...] = ()

    @property
    def is_everyone(self) -> bool:
        return not (self.groups or self.terms)

    def joined(self, other: Cohort) -> Cohort:
        if self.is_everyone or other.is_everyone:
            return Cohort()
        return Cohort(*(tuple(dict.fromkeys(a + b)) for a, b in zip(self, other, strict=True)))

    def among(self, groups: Memberships, terms: Memberships) -> NDArray[np.bool_]:
        return groups.within(self.groups) | terms.within(self.terms) | self.is_everyone


class Explanation(NamedTuple):
    """From the row `start` on, this cohort has had this override too often."""

    evidence: float  # in nats
    start: int
    override: int
    cohort: Cohort


@dataclass(frozen=True)
class Stretch:
    """Consecutive outcomes, at whose end a change may be under way.

    An override counts only as far as it exceeds each of the `forecasts`. Rows that are not
    `counted` say nothing. No term is named that fewer than `min_cases` since the start share.
    """

    table: OverrideTable
    predicted: NDArray[np.intp]
    labels: Labels
    forecasts: Sequence[Rows]
    counted: NDArray[np.bool_]
    groups: Memberships
    terms: Memberships
    min_cases: int

    def explain(self, suspect: Cohort | None = None) -> Explanation:
        """The likeliest change. A `suspect` has the last outcome, and has raised an alarm."""
        everyone, groups, terms = self.everyones, self.groups, self.terms
        if suspect:
            groups, terms = (each.of_keys(each[-1:].keys) for each in (groups, terms))
        own = self._best_of(groups, self._steps, False), self._best_of(terms, self._steps, True)
        best, lead = max(own, key=lambda each: each.evidence), COHORT_LEAD / (2 if suspect else 1)
        if suspect and max(best.evidence, everyone.evidence) < CONVINCING:
            within = suspect.among(self.groups, self.terms)[:, None, None]
            return self._everyones(self._steps * within)._replace(cohort=suspect)
        if best.evidence < CONVINCING or best.evidence - lead <= everyone.evidence:
            return everyone
        return self._widened(best) or everyone

    @property
    def everyones(self) -> Explanation:
        return self._everyones(self._steps)

    def can_name(self, found: Explanation) -> bool:
        own = found.cohort.among(self.groups, self.terms) & self.counted
        return found.evidence >= CONVINCING and int(own[found.start :].sum()) >= self.min_cases

    def evidence_of_a_start(self, found: Explanation, since: int) -> float:
        """How much better its own start explains its cohort than a misfit from the row `since`."""
        own = found.cohort.among(self.groups, self.terms)[since:]
        steps = self._log_ratios(found.override, _NO_SLACK)[since:][own]
        totals = steps[::-1].cumsum(axis=0)
        return float(totals.max() - max(totals[-1].max(), 0)) if len(totals) else 0.0

    @cached_property
    def _overrides(self) -> list[int]:
        return distinct_overrides(self.table)

    @cached_property
    def _steps(self) -> NDArray[np.float64]:
        """By outcome, override and change."""
        return np.stack([self._log_ratios(each, _USUAL_SLACK) for each in self._overrides], axis=1)

    def _log_ratios(self, override: int, slack: Slack) -> NDArray[np.float64]:
        table = self.table[override]
        each = [chances_and_facts(table, f, self.labels, self.predicted) for f in self.forecasts]
        chances = slack.allow(np.max([chances for chances, _ in each], axis=0).clip(max=1))
        counts = self.counted & table.any(axis=1)[self.predicted]
        return np.asarray(log_ratios(chances, each[0][1], _CHANGES) * counts[:, None])

    def _everyones(self, steps: NDArray[np.float64]) -> Explanation:
        rows = np.arange(len(steps))
        evidence, start, override, _ = _kernel(steps, rows, np.full_like(rows, EVERYONE), 0)
        return Explanation(evidence, start, self._overrides[override], Cohort())

    def _best_of(
        self, cohorts: Memberships, steps: NDArray[np.float64], is_terms: bool
    ) -> Explanation:
        cohorts = cohorts.only(self.counted)
        order = np.argsort(cohorts.keys, kind="stable")
        evidence, start, override, key = _kernel(
            steps, cohorts.rows[order], cohorts.keys[order], self.min_cases * is_terms
        )
        cohort = Cohort(terms=(key,)) if is_terms else Cohort(groups=(key,))
        return Explanation(evidence, start, self._overrides[override], cohort)

    def _widened(self, found: Explanation) -> Explanation | None:
        """With the cohorts that have changed in the same way, or None if the rest have too."""
        first = max(0, found.start - (len(self.labels) - found.start) // 2)
        override, is_terms = self._overrides.index(found.override), bool(found.cohort.terms)
        kind = self.terms if is_terms else self.groups
        while True:
            rest = ~found.cohort.among(self.groups, self.terms)
            rest[:first] = False
            further = self._best_of(kind.only(rest), self._steps[:, [override]], is_terms)
            others = self._steps[found.start :][rest[found.start :]].sum(axis=0).max(axis=1)
            is_full = sum(map(len, found.cohort)) == MAX_NAMED
            if is_full or further.evidence < max(CONVINCING, others[override]):
                is_confined = others[override] < TO_BE_EVERYONES and others.max() < CONVINCING
                return found if is_confined else None
            found = found._replace(
                start=min(found.start, further.start), cohort=found.cohort.joined(further.cohort)
            )


@compiled
def _kernel(
    steps: NDArray[np.float64], rows: NDArray[np.int64], keys: NDArray[np.int64], min_cases: int
) -> tuple[float, int, int, int]:
    """The largest sum of one cohort's latest steps, with its first row, override and key.

    The pairs are sorted by key, and then by row.
    """
    best, start, lead, key = 0.0, len(steps) - 1, 0, EVERYONE
    totals, cases = np.zeros(steps.shape[1:]), 0
    for pair in range(len(keys) - 1, -1, -1):
        if pair + 1 < len(keys) and keys[pair] != keys[pair + 1]:
            totals[:], cases = 0, 0
        cases += 1
        for override in range(steps.shape[1]):
            for change in range(steps.shape[2]):
                totals[override, change] += steps[rows[pair], override, change]
                if totals[override, change] > best and cases >= min_cases:
                    best, start, lead, key = (
                        totals[override, change],
                        rows[pair],
                        override,
                        keys[pair],
                    )
    return best, start, lead, key
