"""What the outcomes of one cohort show of one override, in sums that can be added up."""

from operator import add
from typing import Self

import msgspec
import numpy as np

from detectors.cohorts.affected import Cohort
from detectors.overrides import TO_CLASS, OverrideTable, chances_and_facts
from schemas import Scale
from streams.monitoring.drift.outcomes import Outcomes, labelled_share


class Totals(msgspec.Struct, frozen=True):
    predicted: list[int]  # by likeliest class
    by_levels: list[int]  # under-triaged by one level, by two, and so on
    overridden: int
    expected: float
    expected_under: float
    # For an override to one class: those that were given it, whatever had been predicted.
    marked: int
    expected_marked: float
    assumed: int
    # Of all the model's referrals, in the cohort or not; see `Outcomes.labelled_share`.
    labelled: int
    unjudged: tuple[int, int]

    @classmethod
    def of(
        cls, outcomes: Outcomes, cohort: Cohort, override: int, scale: Scale, table: OverrideTable
    ) -> Self:
        own, classes = outcomes.of(cohort), len(scale.classes)
        rows, levels, label = own.probabilities, own.levels_under(scale), override - TO_CLASS
        chances, happened = chances_and_facts(table[override], rows, own.labels)
        return cls(
            predicted=np.bincount(rows.argmax(axis=1), minlength=classes).tolist(),
            by_levels=np.bincount(levels[levels > 0], minlength=classes)[1:].tolist(),
            overridden=int(happened.sum()),
            expected=float(chances.sum()),
            expected_under=float(own.chances_of_under_triage(scale).sum()),
            marked=int((own.labels == label).sum()),
            expected_marked=float(rows[:, label].sum()) if label >= 0 else 0.0,
            assumed=int(own.assumed.sum()),
            labelled=int((~outcomes.assumed).sum()),
            unjudged=(int(outcomes.unjudged[0]), int(outcomes.unjudged[-1])),
        )

    @property
    def outcomes(self) -> int:
        return sum(self.predicted)

    @property
    def under(self) -> int:
        return sum(self.by_levels)

    @property
    def labelled_share(self) -> float:
        return labelled_share(self.labelled, self.unjudged[1] - self.unjudged[0])

    def __add__(self, later: Totals) -> Totals:
        return Totals(
            list(map(add, self.predicted, later.predicted, strict=True)),
            list(map(add, self.by_levels, later.by_levels, strict=True)),
            self.overridden + later.overridden,
            self.expected + later.expected,
            self.expected_under + later.expected_under,
            self.marked + later.marked,
            self.expected_marked + later.expected_marked,
            self.assumed + later.assumed,
            self.labelled + later.labelled,
            (self.unjudged[0], later.unjudged[1]),
        )
