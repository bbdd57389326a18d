"""Turns a column of dates and times into Unix seconds."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import polars as pl
from dateutil import parser

from schemas.base import EARLIEST, LATEST
from schemas.limits import MAX_YEAR, MIN_YEAR
from triagewatch.files.tables.cell_errors import refuse_first

DateOrder = Literal["day-first", "month-first"]

_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_DAY_AND_MONTH = r"^(?:\p{L}+,? +)?([0-9]{1,2})[-/. ]+([0-9]{1,2})[-/. ]+[0-9]{2}"
_DATE_AND_CLOCK = r"^(.*?[0-9])[ T,]+([0-9]{1,2}:[0-9:.,]+[A-Za-z ]*(?:[+-][0-9:]+)?)$"
# A column of bare numbers: their pattern, the seconds in a unit, and the number for 1970.
_COUNTS = (
    (r"^1[0-9]{9}(\.[0-9]+)?$", 1, 0),  # Unix seconds, 2001 to 2033
    (r"^1[0-9]{12}$", 0.001, 0),  # Unix milliseconds
    (r"^[3-5][0-9]{4}([.,][0-9]+)?$", 86_400, 25_569),  # a spreadsheet's days, 1982 to 2064
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ANOTHER_DAY = datetime(1972, 3, 3, tzinfo=UTC)


def to_times(cells: pl.Series, order: DateOrder | None) -> tuple[pl.Series, DateOrder | None]:
    """The seconds, and the order of day and month if that was given or the column shows it."""
    seconds = _iso_times(cells)
    if seconds.null_count() > cells.null_count():
        if (counted := _counted_times(cells)) is not None:
            return counted, order
        others = cells.set(seconds.is_not_null(), None).str.normalize("NFKC")
        order = _settle(others, order)
        seconds = seconds.fill_null(_spelt_times(others, day_first=order == "day-first"))
    refuse_first(
        cells.is_not_null() & seconds.is_null(),
        "it is not a whole date, or names its time zone without an offset; "
        "write it like 2024-04-13 or 2024-04-13T09:30:00+01:00",
    )
    refuse_first(
        (seconds < EARLIEST.timestamp()) | (seconds >= LATEST.timestamp()),
        f"the year is not between {MIN_YEAR} and {MAX_YEAR}",
    )
    return seconds, order


def _iso_times(cells: pl.Series) -> pl.Series:
    """The fast way. Polars takes its format from the first cell, and leaves others null."""
    others = ~cells.str.contains(_ISO).fill_null(True)
    iso = cells.set(others, None) if others.any() else cells
    try:
        times = iso.str.to_datetime(time_unit="us", time_zone="UTC", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        return cells.clear(len(cells)).cast(pl.Float64)
    return times.dt.epoch("us") / 1e6


def _counted_times(cells: pl.Series) -> pl.Series | None:
    for pattern, unit, epoch in _COUNTS:
        if cells.str.contains(pattern).all():
            return ((cells.str.replace(",", ".").cast(pl.Float64) - epoch) * unit).round(3)
    return None


def _settle(cells: pl.Series, order: DateOrder | None) -> DateOrder | None:
    first, second = cells.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int8)
    shown: dict[DateOrder, pl.Series] = {
        "day-first": (first > 12) & (second <= 12),
        "month-first": (second > 12) & (first <= 12),
    }
    if order is None and any(rows.any() for rows in shown.values()):
        order = max(shown, key=lambda name: shown[name].sum())
    if order is None:
        refuse_first(
            (first != second) & (first <= 12),
            "no row shows whether the day or the month comes first; "
            "give --dates day-first or --dates month-first",
        )
    for name, rows in shown.items():
        if name != order:
            refuse_first(rows, f"this date is {name}, but other rows or --dates say {order}")
    return order


def _spelt_times(cells: pl.Series, day_first: bool) -> pl.Series:
    # Dates and clock times repeat far more than their pairs do, and dateutil is slow.
    dates, clocks = cells.str.extract_groups(_DATE_AND_CLOCK).struct.unnest()
    days = _once_each(dates.fill_null(cells), partial(_date, day_first=day_first))
    return days + _once_each(clocks.fill_null("00:00"), partial(_parse, default=_EPOCH))


def _once_each(cells: pl.Series, parse: Callable[[str], float | None]) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    seconds = pl.Series([parse(cell) for cell in distinct], dtype=pl.Float64)
    return cells.replace_strict(distinct, seconds, default=None, return_dtype=pl.Float64)


def _date(cell: str, day_first: bool) -> float | None:
    # Told that days come first, dateutil would also swap them in 2024/04/03.
    day_first = day_first and not re.match(r"[0-9]{4}", cell)
    if re.fullmatch(r"[0-9]{1,7}", cell):
        return None
    # It fills in what is missing, so a whole date is one that the default does not change.
    one, other = (_parse(cell, default, day_first) for default in (_EPOCH, _ANOTHER_DAY))
    return one if one == other else None


def _parse(cell: str, default: datetime, day_first: bool = False) -> float | None:
    cell = re.sub(r"(GMT|UTC)(?=[+-])", "", cell)  # dateutil reads GMT+1 as an hour behind
    try:
        return parser.parse(cell, default=default, dayfirst=day_first, tzinfos=_zone).timestamp()
    except ValueError, ArithmeticError:
        return None


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError("names such as IST and BST each stand for several zones")
    return offset or 0
