"""The drift detection method based on Hoeffding's bounds, with the A-test."""

import math

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import compiled
from detectors.detector import Detector
from detectors.outcomes import Labels, Rows
from detectors.status import Evidence, Readings, Spans, Status, Statuses

_REGISTERS = np.dtype(
    [(field, "<i8") for field in ("count", "errors", "prefix_count", "prefix_errors", "warnings")]
)


class HDDMA(Detector):
    """Detects a rise in the error rate, by comparing averages.

    Of all the outcomes since the last restart, it saves the prefix whose error rate has the lowest
    upper confidence bound, and tests by Hoeffding's inequality whether the rate over all of them
    is higher. The test is one-sided: a fall in errors does nothing. The onset is the start of the
    current run of warnings. A drift clears everything.

    Parameters
    ----------
    warning_alpha
        The level of a warning.
    drift_alpha
        The level of a drift, and of the prefix's confidence bound.

    References
    ----------
    Frías-Blanco, del Campo-Ávila, Ramos-Jiménez, Morales-Bueno, Ortiz-Díaz and Caballero-Mota
    (2014). Online and Non-Parametric Drift Detection Methods Based on Hoeffding's Bounds. IEEE
    Transactions on Knowledge and Data Engineering 27(3). The defaults are those of MOA.

    Examples
    --------
    >>> labels = [0] * 200 + [1] * 200
    >>> statuses = HDDMA().update_many([[0.9, 0.1]] * 400, labels)
    >>> np.flatnonzero(statuses == Status.DRIFT).tolist()
    [203]
    """

    name = "hddm_a"

    def __init__(self, warning_alpha: float = 0.005, drift_alpha: float = 0.001) -> None:
        if not 0 < drift_alpha <= warning_alpha < 1:
            raise ValueError("the levels must satisfy 0 < drift_alpha <= warning_alpha < 1")
        self._registers = np.zeros(1, _REGISTERS)
        super().__init__((warning_alpha, drift_alpha), (self._registers,))

    def _advance(self, rows: Rows, labels: Labels, readings: Readings) -> None:
        warning_alpha, drift_alpha = self._settings
        _kernel(self._registers, warning_alpha, drift_alpha, rows, labels, *readings)


@compiled
def _kernel(
    registers: NDArray[np.void],
    warning_alpha: float,
    drift_alpha: float,
    rows: Rows,
    labels: Labels,
    statuses: Statuses,
    spans: Spans,
    evidence: Evidence,
) -> None:
    state = registers[0]
    prefix_log = math.log(1 / drift_alpha)
    warning_log = math.log(2 / warning_alpha)
    drift_log = math.log(2 / drift_alpha)

    for i in range(len(rows)):
        state["count"] += 1
        state["errors"] += rows[i].argmax() != labels[i]
        count, prefix = float(state["count"]), float(state["prefix_count"])
        mean = state["errors"] / count
        prefix_mean = state["prefix_errors"] / prefix if prefix else 0.0

        status = Status.STABLE
        upper = mean + math.sqrt(prefix_log / (2 * count))
        if not prefix or upper <= prefix_mean + math.sqrt(prefix_log / (2 * prefix)):
            state["prefix_count"] = state["count"]
            state["prefix_errors"] = state["errors"]
        else:
            spread = (count - prefix) / (2 * prefix * count)
            if len(evidence):
                evidence[i] = min(max(mean - prefix_mean, 0) / math.sqrt(spread * drift_log), 1)
            if mean - prefix_mean >= math.sqrt(spread * drift_log):
                status = Status.DRIFT
            elif mean - prefix_mean >= math.sqrt(spread * warning_log):
                status = Status.WARNING

        statuses[i] = status.value
        spans[i] = 0 if status == Status.STABLE else state["warnings"] + 1
        state["warnings"] = spans[i] if status == Status.WARNING else 0
        if status == Status.DRIFT:
            state["count"] = state["errors"] = state["prefix_count"] = state["prefix_errors"] = 0
