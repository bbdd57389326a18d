"""Whether a model serves patients worse than it did, even if it is still calibrated."""

from collections.abc import Callable

import msgspec
import numpy as np
from numpy.typing import NDArray

from detectors.harm.ranking import RIVALS, ranking_losses
from detectors.harm.risk import Margin, RiskTracker, Verdict
from schemas import Onset
from streams.monitoring.checks.warnings import CheckResult
from streams.monitoring.drift.model import Model
from streams.monitoring.drift.outcomes import Outcomes
from streams.monitoring.drift.summaries import since
from streams.wording import percent

# The risks. After them comes one for each class: that it has become scarce.
UNDER_TRIAGE, URGENT_MISSED, DISCRIMINATION, OVER_THE_LIMIT, SCARCE = range(5)

CLEARLY_WORSE = Margin(nats=12.0, odds=1.15, deviations=2.0)
# The error is worked out for a loss of 0 or 1. A share of rivals varies about half as much,
# but neighbours share their rivals, so their losses rise and fall together.
CLEARLY_WORSE_RANKING = CLEARLY_WORSE._replace(deviations=1.0, points=0.03)
# A breach is an incident, so it takes odds of 100,000 to 1.
PROVEN = Margin(nats=11.5, has_baseline=False)
# A rare class's baseline has few cases, so the model's own forecast stands in for some.
CLEARLY_SCARCE, FORECAST_STANDS_FOR = Margin(nats=9.0, odds=1.1, deviations=0.5), (700, 665, 665)
RARE = 0.08  # a commoner class that dwindles shows in the other detectors, or in `agreement`
MOST_APPROVAL_CASES = 500  # so that the first outcomes that are watched have a say too
LATELY = 1000  # outcomes
# No harm is over while further labels have gone missing: half of this share or of the limit, or
# where only overrides are labelled, a third of those.
MOST_MISSING, LEAST_OF_THE_OVERRIDES = 0.05, 2 / 3
NO_URGENCY = (
    "The limit on under-triage cannot be checked, as the model's classes have no order. List them, "
    "most urgent first, in the setting urgency."
)
_THEN = "when the model was approved or first watched"


class HarmMemory(msgspec.Struct):
    tracker: bytes = b""
    scarce: list[int] = []  # the classes that have been reported
    # By risk, the share that had labels when it became worse, or None if agreement was assumed.
    labelled_shares: dict[int, float | None] = {}


class Harm:
    def __init__(self, model: Model, site_limit: float | None, memory: HarmMemory) -> None:
        self._model, self._memory, classes = model, memory, len(model.scale.classes)
        self.limit = min(filter(None, [site_limit, model.max_under_triage]), default=None)
        self._tracker = RiskTracker(
            [CLEARLY_WORSE, CLEARLY_WORSE, CLEARLY_WORSE_RANKING, PROVEN]
            + [CLEARLY_SCARCE] * classes
        )
        if memory.tracker:
            self._tracker.restore(memory.tracker)
            return
        for risk in range(SCARCE, SCARCE + classes):
            self._tracker.assume(risk, *FORECAST_STANDS_FOR)
        if approved := model.approved:
            weight = min(1, MOST_APPROVAL_CASES / max(1, approved.cases))
            for risk, (cases, errors) in (
                (UNDER_TRIAGE, approved[:2]),
                (URGENT_MISSED, approved[2:]),
            ):
                self._tracker.assume(risk, weight * cases, weight * errors, weight * cases / 2)

    @property
    def can_check_limit(self) -> CheckResult:
        is_unchecked = self.limit and not self._model.scale.ranks
        return CheckResult("no_urgency", NO_URGENCY if is_unchecked else None)

    def follow(
        self,
        earlier: Outcomes,
        outcomes: Outcomes,
        troubled: NDArray[np.bool_],
        explained: NDArray[np.bool_],
        leading_to: Callable[[int, int], Outcomes],
    ) -> list[Verdict]:
        """While a model is `troubled`, its forecast says nothing of scarcity.

        Where a change of labels is `explained` by an incident, only the harm that the model itself
        expects is news. `leading_to` gives that many outcomes, up to a row.
        """
        scale, rows, labels = self._model.scale, outcomes.probabilities, outcomes.labels
        losses = np.full((len(outcomes), SCARCE + len(scale.classes)), np.nan)
        forecasts = np.full_like(losses, 0.5)
        losses[:, OVER_THE_LIMIT] = 0  # so that a breach ends if the limit is lifted
        if scale.ranks:
            under = losses[:, UNDER_TRIAGE] = outcomes.levels_under(scale) > 0
            losses[:, URGENT_MISSED] = np.where(labels == scale.ranks.index(0), under, np.nan)
            if self.limit:
                losses[:, OVER_THE_LIMIT], forecasts[:, OVER_THE_LIMIT] = under, self.limit
        if not self._model.confidence_only:
            before = earlier[-RIVALS:]
            known = np.vstack([before.probabilities, rows]), np.append(before.labels, labels)
            losses[:, DISCRIMINATION] = ranking_losses(*known)[len(before) :]
            is_other = labels[:, None] != np.arange(len(scale.classes))
            losses[:, SCARCE:] = np.where(troubled[:, None], np.nan, is_other)
            forecasts[:, SCARCE:] = 1 - rows
        news = losses.copy()
        news[explained, :OVER_THE_LIMIT] = np.nan
        if scale.ranks and explained.any():
            news[explained, UNDER_TRIAGE] = outcomes.chances_of_under_triage(scale)[explained]
        verdicts = []
        for verdict in self._tracker.scan(losses, forecasts, news):
            if verdict.is_worse:
                lately = leading_to(verdict.row, LATELY)
                share = None if lately.assumed.any() else lately.labelled_share
                self._memory.labelled_shares[verdict.risk] = share
            elif self._may_be_hidden(verdict, leading_to(verdict.row, verdict.span)):
                self._tracker.overrule(verdict)
                continue
            verdicts.append(verdict)
        self._memory.tracker = self._tracker.snapshot()
        return verdicts

    def warning(self, verdict: Verdict, onset: Onset, is_explained: bool) -> CheckResult | None:
        """For any risk but the limit."""
        if verdict.risk >= SCARCE:
            return self._scarcity(verdict, onset)
        cases, seen, usual = verdict.cases, verdict.observed, verdict.usual
        most_urgent = (self._model.scale.urgency or [""])[0]
        were = "were expected to be" if is_explained and verdict.is_worse else "were"
        name, what = {
            UNDER_TRIAGE: (
                "under_triage",
                f"{percent(seen / cases)} of {cases:,} referrals {were} under-triaged, against "
                f"{percent(usual)}",
            ),
            URGENT_MISSED: (
                "urgent_missed",
                f"the model has missed {seen:,.0f} of {cases:,} referrals that were marked "
                f"{most_urgent}, against {percent(usual)}",
            ),
            DISCRIMINATION: (
                "discrimination",
                f"the model tells patients apart with an AUC of {1 - seen / cases:.2f}, "
                f"against {1 - usual:.2f}",
            ),
        }[verdict.risk]
        summary = f"{since(onset)}, {what} {_THEN}."
        if not verdict.is_worse:
            return CheckResult(name, None, ending=summary)
        return CheckResult(name, summary, "degraded", onset=onset)

    def breach(self, under: float, cases: int, onset: Onset) -> str:
        if not self.limit:
            return "No limit on under-triage applies any more."
        return (
            f"{since(onset)}, {percent(under / cases)} of {cases:,} "
            f"referrals were under-triaged; the limit is {100 * self.limit:g}%."
        )

    def _may_be_hidden(self, recovery: Verdict, evidence: Outcomes) -> bool:
        """Whether the labels that showed the harm may have gone missing, rather than stopped."""
        if recovery.risk >= SCARCE or (recovery.risk == OVER_THE_LIMIT and not self.limit):
            return False
        if (then := self._memory.labelled_shares.get(recovery.risk)) is None:
            expected = (1 - evidence.probabilities.max(axis=1)).sum()
            return bool(evidence.wrong.sum() < LEAST_OF_THE_OVERRIDES * expected)
        harmful = self.limit if recovery.risk == OVER_THE_LIMIT and self.limit else MOST_MISSING
        return evidence.labelled_share < then * (1 - harmful / 2)

    def _scarcity(self, verdict: Verdict, onset: Onset) -> CheckResult | None:
        label, reported, cases = verdict.risk - SCARCE, self._memory.scarce, verdict.cases
        if not verdict.is_worse:
            reported[:] = [each for each in reported if each != label]
            return None if reported else CheckResult("rare_label", None)
        if cases - verdict.expected > RARE * cases:
            return None
        reported.append(label)
        summary = (
            f"{since(onset)}, {cases - verdict.observed:,.0f} of {cases:,} referrals were marked "
            f"{self._model.scale.classes[label]}; the model expected "
            f"{cases - verdict.expected:,.0f}. Either it has become rarer, and the model now "
            "overstates it, or those labels are not being sent."
        )
        return CheckResult("rare_label", summary, onset=onset)
