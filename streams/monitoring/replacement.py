"""Notices that an outside model has been replaced, or is back, from whose turns it is."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from streams.monitoring.state.state import KnownVersions, Version
from streams.times import DAY

# Nobody announces an outside model. It is gone once others have had this many turns without it,
REPLACED_AFTER_TURNS = 20
# and if it has often taken turns with them, as at a site that shuts at weekends, after a week too.
SIDE_BY_SIDE_RETURNS, SIDE_BY_SIDE_SILENCE = 10, 7 * DAY


def replacements_among(
    state: KnownVersions, names: Sequence[str], models: NDArray[np.intp], times: NDArray[np.float64]
) -> Iterator[tuple[int, str, str | None]]:
    """The turn before which each happens, the model, and its successor or else None if it is back.

    For each turn, `models` has a place in `names`. `times` never fall, and may be NaN.
    """
    times, numbers = np.nan_to_num(times), {name: number for number, name in enumerate(names)}
    for name, version in state.by_name.items():
        is_awaited = version.last_turn is not None and not version.retired
        if not version.is_ours and (is_awaited or name in numbers):
            own = np.flatnonzero(models == numbers.get(name, -1))
            for turn in _comings_and_goings(version, own, state.turns, times):
                version.retired = not version.retired
                yield turn, name, names[models[turn]] if version.retired else None
    state.turns += len(models)


def _comings_and_goings(
    version: Version, own: NDArray[np.intp], turns_before: int, times: NDArray[np.float64]
) -> Iterator[int]:
    """It looks at the gaps before, between and after the model's `own` turns."""
    previous = own[0] - 1 if version.last_turn is None else version.last_turn - turns_before
    starts, ends = np.append(previous, own), np.append(own, len(times))
    returns = version.returns + np.cumsum(np.append(0, (ends - starts > 1)[:-1]))
    for gap in np.flatnonzero(ends - starts > REPLACED_AFTER_TURNS).tolist():
        gone = max(0, int(starts[gap]) + REPLACED_AFTER_TURNS)
        if returns[gap] >= SIDE_BY_SIDE_RETURNS:
            since = times[starts[gap]] if gap else version.last_turn_at
            gone = max(gone, int(np.searchsorted(times, since + SIDE_BY_SIDE_SILENCE)))
        if gone < ends[gap] and not version.retired:
            yield gone
        if version.retired and ends[gap] < len(times):
            yield int(ends[gap])
    if len(own):
        version.last_turn, version.last_turn_at = turns_before + int(own[-1]), float(times[own[-1]])
        version.returns = int(returns[-1])
