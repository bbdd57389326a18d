"""The calibrated drift detection method."""

import math

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import compiled
from detectors.detector import Detector
from detectors.outcomes import Labels, Rows
from detectors.status import Evidence, Readings, Spans, Status, Statuses

_REGISTERS = np.dtype([("newest", "<i8"), ("stored", "<i8"), ("cusum", "<f8")])


class CDDM(Detector):
    """Detects that a classifier is wrong more often than its own confidence predicts.

    With q the highest probability and y 1 for a right prediction, the residual q - y of a
    calibrated model has mean 0, however hard the cases are. For each T up to N, let k be the mean
    of the latest T residuals. If k > 0, Hoeffding's inequality bounds the chance of it by
    p = exp(-T k² / 2). The onset is the longest T whose p is under the warning level. A drift
    clears the window.

    This follows the paper's prose and equations 1 to 3, where its Algorithm 1 differs from them.

    Parameters
    ----------
    window
        N, the most outcomes that a test looks back on. The authors' code uses 100.
    warning_alpha
        The level of a warning, before it is divided by N (Bonferroni's correction).
    drift_alpha
        The level of a drift, likewise.

    References
    ----------
    Huggard, Koh, Dobbie and Zhang (2020). Detecting Concept Drift in Medical Triage. SIGIR '20.

    Examples
    --------
    >>> detector = CDDM()
    >>> statuses = [detector.update([0.9, 0.1], label=1) for _ in range(30)]
    >>> statuses.index(Status.WARNING), statuses.index(Status.DRIFT)
    (18, 22)
    """

    name = "cddm"

    def __init__(
        self, window: int = 100, warning_alpha: float = 0.05, drift_alpha: float = 0.01
    ) -> None:
        if window < 1:
            raise ValueError("window must be at least 1")
        if not 0 < drift_alpha <= warning_alpha < 1:
            raise ValueError("the levels must satisfy 0 < drift_alpha <= warning_alpha < 1")
        self._registers = np.zeros(1, _REGISTERS)
        self._residuals = np.zeros(window, "<f8")
        # With S = T k, the test p <= alpha / N is S² >= T * 2 ln(N / alpha): no exp, no root.
        self._warning_bound = 2 * math.log(window / warning_alpha)
        self._drift_bound = 2 * math.log(window / drift_alpha)
        super().__init__((window, warning_alpha, drift_alpha), (self._registers, self._residuals))

    def _advance(self, rows: Rows, labels: Labels, readings: Readings) -> None:
        warning, drift = self._warning_bound, self._drift_bound
        _kernel(self._registers, self._residuals, warning, drift, rows, labels, *readings)


@compiled
def _kernel(
    registers: NDArray[np.void],
    residuals: NDArray[np.float64],
    warning_bound: float,
    drift_bound: float,
    rows: Rows,
    labels: Labels,
    statuses: Statuses,
    spans: Spans,
    evidence: Evidence,
) -> None:
    state = registers[0]
    window = len(residuals)
    # A warning needs S >= sqrt(T * bound), and so T >= bound, as S <= T. From there to N that curve
    # lies above its chord, gate + slope * T. A CUSUM holds the highest S - slope * T over all T,
    # so while it is under the gate no T can signal and the loop over T is skipped.
    slope = 1 / (1 + math.sqrt(window / warning_bound))
    gate = warning_bound * (1 - slope) - 1e-6

    for i in range(len(rows)):
        predicted = rows[i].argmax()
        residual = rows[i, predicted] - (1.0 if predicted == labels[i] else 0.0)
        slot = state["newest"] + 1 if state["newest"] + 1 < window else 0
        residuals[slot] = residual
        state["newest"] = slot
        state["stored"] = min(state["stored"] + 1, window)
        state["cusum"] = max(state["cusum"], 0.0) + residual - slope

        status, span = Status.STABLE, 0
        if state["cusum"] >= gate or len(evidence):
            total = nearest = 0.0
            for t in range(1, state["stored"] + 1):
                total += residuals[slot - t + 1]  # A negative index wraps round the ring.
                nearest = max(nearest, total * abs(total) / (t * drift_bound))
                if total > 0 and total * total >= t * warning_bound:
                    span = t
                    if total * total >= t * drift_bound:
                        status = Status.DRIFT
            if len(evidence):
                evidence[i] = math.sqrt(min(nearest, 1.0))
            if status == Status.DRIFT:
                state["stored"] = 0
                state["cusum"] = 0.0
            elif span:
                status = Status.WARNING
        statuses[i] = status.value
        spans[i] = span
