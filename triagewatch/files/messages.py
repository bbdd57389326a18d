"""Turns a table's rows into the messages that an EHR would send."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from schemas import InputError, Label, Message, Prediction, Referral, time_at
from schemas.groups import groups_in
from triagewatch.files.columns import UNVERSIONED, Columns, probabilities_in
from triagewatch.files.tables import Table, is_json_lines
from triagewatch.files.tables.json_lines import NESTED, first_fields


def holds_messages(path: Path, kind: type[Message], encoding: str | None = None) -> bool:
    """Not so for a table saved as JSON lines: read as messages, it would lose its other columns."""
    if not is_json_lines(path, encoding):
        return False
    fields = first_fields(path, encoding)
    return fields <= kind.model_fields.keys() or not fields.isdisjoint(["schema_version", *NESTED])


def referrals_in(
    table: Table, columns: Columns, ids: Sequence[str], attributes: Sequence[str]
) -> Iterator[Referral]:
    return _messages(
        Referral,
        table,
        referral_id=ids,
        text=table.texts(columns.text or ["text"]),
        received_at=_times(columns.received_times(table), len(table)),
        attributes=table.attributes(attributes),
        cancelled=_optional(table, "cancelled", "no"),
    )


def labels_in(table: Table, columns: Columns, ids: Sequence[str]) -> Iterator[Label]:
    """One a row. In a file an empty label means "not yet", so do not send those that are None."""
    return _messages(
        Label,
        table,
        referral_id=ids,
        label=table.cells(columns.label).to_list(),
        labelled_at=_times(columns.labelled_times(table), len(table)),
    )


def predictions_in(
    table: Table, columns: Columns, ids: Sequence[str], subgroups: Sequence[str]
) -> Iterator[Prediction]:
    classes, rows = probabilities_in(table)
    named = [
        {name: p for name, p in zip(classes, row, strict=True) if not math.isnan(p)}
        for row in rows.tolist()
    ]
    reasons = _optional(table, "needs_manual_triage", "the model gave no answer")
    return _messages(
        Prediction,
        table,
        referral_id=ids,
        model_version=_optional(table, "model_version", UNVERSIONED),
        blind=_optional(table, "blind", "no"),
        calibration_cases=_optional(table, "calibration_cases", None),
        probabilities=[row or None for row in named],
        predicted=[max(row, key=row.__getitem__, default=None) for row in named],
        needs_manual_triage=[None if row else why for row, why in zip(named, reasons, strict=True)],
        suggested=_optional(table, "suggested", None),
        groups=[groups_in(row, subgroups) or None for row in table.attributes(subgroups)],
        text_cut=_optional(table, "text_cut", "no"),
        received_at=_times(columns.received_times(table), len(table)),
    )


def _messages[Kind: Message](
    kind: type[Kind], table: Table, **fields: Sequence[object]
) -> Iterator[Kind]:
    for row, values in enumerate(zip(*fields.values(), strict=True)):
        try:
            yield kind.checked(**dict(zip(fields, values, strict=True)))
        except InputError as fault:
            raise InputError(f"row {table.row_numbers[row]}: {fault}") from None


def _optional(table: Table, name: str, default: str | None) -> list[str | None]:
    if (column := table.find(name)) is None:
        return [default] * len(table)
    return [cell or default for cell in table.cells(column)]


def _times(seconds: NDArray[np.float64] | None, rows: int) -> list[datetime | None]:
    if seconds is None:
        return [None] * rows
    return [None if math.isnan(time) else time_at(time) for time in seconds.tolist()]
