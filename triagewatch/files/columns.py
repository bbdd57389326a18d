"""The columns that a user names on the command line, and the values in them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from schemas import InputError
from schemas.groups import USUAL_SUBGROUPS
from schemas.limits import MAX_SUBGROUP_ATTRIBUTES, sum_tolerance
from streams.times import CLOCK_SKEW_SECONDS
from triagewatch.files.tables import Table
from triagewatch.files.tables.header import PROBABILITY_COLUMN
from triagewatch.files.tables.times import DateOrder
from triagewatch.output.terminal import remarks

UNVERSIONED = "unversioned"


@dataclass(frozen=True)
class Columns:
    """None stands for the message's field name, which a file need not have."""

    text: Sequence[str] | None = None
    label: str = "label"
    referral_id: str | None = None
    received_at: str | None = None
    labelled_at: str | None = None
    dates: DateOrder | None = None
    encoding: str | None = None

    def ids(self, table: Table) -> list[str] | None:
        if (column := table.optional(self.referral_id, "referral_id")) is None:
            return None
        ids = table.cells(column)
        refuse_rows(table, column, ids.is_null().to_numpy(), "the id is empty")
        return ids.to_list()

    def received_times(self, table: Table) -> NDArray[np.float64] | None:
        column = table.optional(self.received_at, "received_at")
        return None if column is None else table.times(column, self.dates)

    def labelled_times(self, table: Table) -> NDArray[np.float64] | None:
        """One in the future is as good as none."""
        if (column := table.optional(self.labelled_at, "labelled_at")) is None:
            return None
        times = table.times(column, self.dates)
        return np.where(times > time.time() + CLOCK_SKEW_SECONDS, np.nan, times)

    def times_to_order_by(self, table: Table) -> NDArray[np.float64] | None:
        """`received_at`, which every row or no row must have."""
        times = self.received_times(table)
        if times is None or np.isnan(times).all():
            return None
        fault = "the time is empty, so the referral's place in the order is unknown"
        refuse_rows(table, self.received_at or "received_at", np.isnan(times), fault)
        is_future = times > time.time() + CLOCK_SKEW_SECONDS
        if not is_future.any() or is_future.all():
            return times
        first = table.where(int(is_future.argmax()), self.received_at or "received_at")
        remarks.print(
            f"Rows with a time in the future: {is_future.sum():,}. Each is taken to follow the row "
            f"before it. The first is {first}."
        )
        rows = np.arange(len(times))
        believed = np.maximum.accumulate(np.where(is_future, is_future.argmin(), rows))
        return np.asarray(times[believed] + (rows - believed) / 1000)


def subgroups_in(table: Table, named: Sequence[str], settings: Sequence[str]) -> tuple[str, ...]:
    """Those that are `named` must be there. The usual ones are watched where the table has them."""
    present = (name for name in settings if name not in USUAL_SUBGROUPS or table.find(name))
    by_column = {table.column(name): name for name in (*present, *named)}
    if len(by_column) > MAX_SUBGROUP_ATTRIBUTES:
        raise InputError(f"at most {MAX_SUBGROUP_ATTRIBUTES} columns can be watched as subgroups")
    return tuple(by_column.values())


def row_number_ids(table: Table) -> list[str]:
    return list(map(str, range(1, len(table) + 1)))


def refuse_rows(table: Table, column: str, bad: NDArray[np.bool_], fault: str) -> None:
    if bad.any():
        raise InputError(f"{table.where(int(bad.argmax()), column)}: {fault}")


def probability_columns(table: Table) -> list[tuple[str, str]]:
    """Each one's class and name, sorted."""
    matches = filter(None, map(PROBABILITY_COLUMN.fullmatch, table.columns))
    return sorted((match[1], match[0]) for match in matches)


def probabilities_in(table: Table) -> tuple[list[str], NDArray[np.float64]]:
    """The classes, sorted, and one row of probabilities a row. Empty cells are NaN."""
    named = probability_columns(table)
    if len(named) < 2:
        raise InputError("the file needs a probability column for each class, named p_<class>")
    classes, columns = zip(*named, strict=True)
    probabilities = np.stack([table.numbers(column) for column in columns], axis=1)
    empty = np.isnan(probabilities)
    answered = ~empty.all(axis=1)
    sums = probabilities.sum(axis=1, where=~empty)
    tolerance = sum_tolerance(len(classes))
    if (abs(sums[answered] / 100 - 1) <= tolerance).all():  # percentages without their sign
        probabilities, sums = probabilities / 100, sums / 100
    for column, values in zip(columns, probabilities.T, strict=True):
        refuse_rows(table, column, (values < 0) | (values > 1), "it is not between 0 and 1")
    fault = f"the row's {len(classes)} probabilities do not sum to 1"
    refuse_rows(table, columns[0], answered & (abs(sums - 1) > tolerance), fault)
    return list(classes), probabilities
