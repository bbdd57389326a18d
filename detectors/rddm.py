"""The reactive drift detection method."""

import math

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import compiled
from detectors.detector import Detector
from detectors.outcomes import Labels, Rows
from detectors.status import Evidence, Readings, Spans, Status, Statuses

_REGISTERS = np.dtype(
    [(field, "<i8") for field in ("newest", "stored", "count", "warnings")]
    + [(field, "<f8") for field in ("p", "p_min", "s_min")]
)


class RDDM(Detector):
    """Detects a rise in the error rate above the lowest that it has been.

    With p the error rate over n outcomes and s = sqrt(p (1 - p) / n), it saves the pair with the
    lowest p + s, and signals when p + s passes the saved p by a multiple of the saved s. The onset
    is the start of the current run of warnings, and after a drift the statistics are rebuilt from
    the outcomes since then. So that a long stable stretch does not make it slow to react, it also
    rebuilds them from the latest outcomes from time to time.

    Parameters
    ----------
    warning_level
        The multiple of s that makes a warning.
    drift_level
        The multiple of s that makes a drift.
    warm_up
        The count at which testing starts.
    warning_limit
        A run of warnings that outlasts this becomes a drift, and only the last outcome is kept.
    rebuild_at
        The count at which a stable stretch is cut back to the stored outcomes.
    memory
        How many of the latest outcomes are stored.

    References
    ----------
    Barros, Cabral, Gonçalves and Santos (2017). RDDM: Reactive Drift Detection Method. Expert
    Systems with Applications 90. The defaults are those of MOA.

    Examples
    --------
    >>> labels = [0] * 200 + [1] * 200
    >>> statuses = RDDM().update_many([[0.9, 0.1]] * 400, labels)
    >>> np.flatnonzero(statuses == Status.DRIFT).tolist()
    [200]
    """

    name = "rddm"

    def __init__(
        self,
        warning_level: float = 1.773,
        drift_level: float = 2.258,
        warm_up: int = 129,
        warning_limit: int = 1400,
        rebuild_at: int = 40_000,
        memory: int = 7000,
    ) -> None:
        if not 1 <= warning_level <= drift_level < math.inf:
            raise ValueError("the levels must satisfy 1 <= warning_level <= drift_level")
        if warm_up < 1:
            raise ValueError("warm_up must be at least 1")
        if not 0 < warning_limit < memory < rebuild_at:
            raise ValueError("the sizes must satisfy 0 < warning_limit < memory < rebuild_at")
        self._registers = np.zeros(1, _REGISTERS)
        self._registers["p_min"] = self._registers["s_min"] = math.inf
        # One bit an outcome keeps the snapshot under a kilobyte.
        self._error_bits = np.zeros(math.ceil(memory / 8), np.uint8)
        settings = (warning_level, drift_level, warm_up, warning_limit, rebuild_at, memory)
        super().__init__(settings, (self._registers, self._error_bits))

    def _advance(self, rows: Rows, labels: Labels, readings: Readings) -> None:
        _kernel(self._registers, self._error_bits, self._settings, rows, labels, *readings)


@compiled
def _kernel(
    registers: NDArray[np.void],
    error_bits: NDArray[np.uint8],
    settings: tuple[float, ...],
    rows: Rows,
    labels: Labels,
    statuses: Statuses,
    spans: Spans,
    evidence: Evidence,
) -> None:
    state = registers[0]
    warning_level, drift_level, warm_up, warning_limit, rebuild_at = settings[:5]
    memory = int(settings[5])

    def include(error: int, may_be_minimum: bool) -> float:
        """Add an outcome to the statistics and return p + s."""
        state["count"] += 1
        # The running form, as in MOA, so that ties round the same way.
        state["p"] += (error - state["p"]) / state["count"]
        p = float(state["p"])
        s = math.sqrt(p * (1 - p) / state["count"])
        if may_be_minimum and p + s < state["p_min"] + state["s_min"]:
            state["p_min"], state["s_min"] = p, s
        return p + s

    for i in range(len(rows)):
        error = 1 if rows[i].argmax() != labels[i] else 0
        slot = state["newest"] + 1 if state["newest"] + 1 < memory else 0
        error_bits[slot // 8] = error_bits[slot // 8] & ~(1 << slot % 8) | error << slot % 8
        state["newest"] = slot
        state["stored"] = min(state["stored"] + 1, memory)
        warm = state["count"] + 1 >= warm_up
        upper = include(error, warm)

        status = Status.STABLE
        if warm and upper > state["p_min"] + drift_level * state["s_min"]:
            status = Status.DRIFT
            state["stored"] = state["warnings"] + 1
        elif warm and upper > state["p_min"] + warning_level * state["s_min"]:
            status = Status.WARNING
            if state["warnings"] >= warning_limit:
                status = Status.DRIFT
                state["stored"] = 1

        statuses[i] = status.value
        spans[i] = 0 if status == Status.STABLE else state["warnings"] + 1
        state["warnings"] = spans[i] if status == Status.WARNING else 0

        drifted = status == Status.DRIFT
        if len(evidence) and warm and upper > state["p_min"] + state["s_min"]:
            rise = (upper - state["p_min"]) / state["s_min"]  # 1 at the lowest point
            evidence[i] = 1.0 if drifted else (rise - 1) / (drift_level - 1)
        if drifted:
            state["p_min"] = state["s_min"] = math.inf
        if drifted or (warm and status == Status.STABLE and state["count"] >= rebuild_at):
            state["count"], state["p"] = 0, 0.0
            for age in range(state["stored"] - 1, -1, -1):
                kept = (slot - age) % memory
                relearning = drifted and state["count"] >= warm_up
                include(error_bits[kept // 8] >> kept % 8 & 1, relearning)
