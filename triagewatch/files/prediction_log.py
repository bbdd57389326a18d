"""Reads a table of any model's predictions, with their labels, for the monitor."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detectors.cohorts.memberships import EVERYONE
from schemas import InputError, Scale
from schemas.groups import USUAL_SUBGROUPS, group_of
from schemas.limits import MAX_ID_LENGTH, MAX_MODEL_VERSIONS, MAX_SUBGROUPS
from streams.monitoring.drift.missing_labels import UNLABELLED
from streams.monitoring.drift.model import Model
from streams.monitoring.drift.outcomes import NOT_SUGGESTED
from streams.monitoring.drift.subgroups import BLIND, group_name, number_of
from streams.monitoring.offline.log_monitor import Log, ModelLog
from streams.ordering import NEW_REFERRAL_AFTER
from triagewatch.files.columns import UNVERSIONED, Columns, refuse_rows, row_number_ids
from triagewatch.files.probability_columns import Forecasts
from triagewatch.files.tables import Table
from triagewatch.output.terminal import remarks

_YES, _NO = ["true", "t", "yes", "y", "1", "1.0"], ["false", "f", "no", "n", "0", "0.0"]


def read_log(
    table: Table,
    columns: Columns,
    forecasts: Forecasts,
    urgency: Sequence[str],
    by: Sequence[str],
    threshold: float | None = None,
) -> tuple[Log, int]:
    """Also return how many rows repeat a referral and version. The first with a label counts."""
    classes, probabilities, labels, _, confidence_only, _ = forecasts
    ids, received_at = columns.ids(table), columns.times_to_order_by(table)
    rows = pl.DataFrame({"version": _versions(table), "label": labels})
    unanswered = np.asarray(np.isnan(probabilities).all(axis=1))
    rows = rows.with_row_index("row").filter(~unanswered)
    answered = len(rows)
    if ids is not None and len(set(ids)) < len(ids):
        dated = pl.Series(np.zeros(len(ids)) if received_at is None else received_at)
        is_another = (pl.col("at").diff() > NEW_REFERRAL_AFTER).fill_null(False)
        rows = (
            rows.with_columns(id=pl.Series(ids).gather(rows["row"]), at=dated.gather(rows["row"]))
            .with_columns(use=is_another.cum_sum().over("id", order_by="at"))
            .sort(pl.col("label").is_null(), "row")
            .unique(["id", "use", "version"], keep="first")
            .sort("row")
        )
    if rows["version"].n_unique() > MAX_MODEL_VERSIONS:
        raise InputError(f"the file has more than {MAX_MODEL_VERSIONS:,} model versions")

    # A version that lacks one of the file's classes gives it no chance, and is judged on that.
    scale = Scale(tuple(classes)) if confidence_only else Scale.of(classes, urgency)
    indices = _class_indices(labels, scale)
    unknown = (indices == UNLABELLED) & labels.is_not_null().to_numpy()
    fault = f"the label is not one of {', '.join(classes)}"
    refuse_rows(table, columns.label, unknown, fault)

    suggested = _suggestions(table, forecasts, scale, threshold)
    subgroups, calibrated_on, models = _subgroups(table, by), _calibration_cases(table), []
    for (version,), own in rows.group_by("version", maintain_order=True):
        places = own["row"].to_numpy().astype(np.intp)
        names: list[str] = []
        groups = _group_numbers([column.gather(places) for column in subgroups], len(places), names)
        cases = calibrated_on[places[0]]
        model = Model(
            version, scale, None if np.isnan(cases) else int(cases), names, confidence_only
        )
        own_rows = np.nan_to_num(probabilities[places]), indices[places], groups, suggested[places]
        models.append(ModelLog(model, places, *own_rows))
    times = received_at, columns.labelled_times(table)
    texts = table.texts(columns.text) if columns.text else None
    log = Log(ids or row_number_ids(table), *times, models, np.flatnonzero(unanswered), texts)
    return log, answered - len(rows)


def _suggestions(
    table: Table, forecasts: Forecasts, scale: Scale, threshold: float | None
) -> NDArray[np.int64]:
    """The level that clinicians were shown, where it need not be the likeliest."""
    if threshold is not None:
        positive = scale.classes.index(forecasts.positive or "")
        return np.where(forecasts.probabilities[:, positive] >= threshold, positive, 1 - positive)
    if forecasts.confidence_only or (column := table.find("suggested")) is None:
        return np.full(len(table), NOT_SUGGESTED)
    cells = table.cells(column)
    indices = _class_indices(cells, scale)
    unknown = (indices == UNLABELLED) & cells.is_not_null().to_numpy()
    refuse_rows(table, column, unknown, f"it is not one of {', '.join(scale.classes)}")
    return np.where(indices == UNLABELLED, NOT_SUGGESTED, indices)


def _versions(table: Table) -> pl.Series:
    if (column := table.find("model_version")) is None:
        return pl.repeat(UNVERSIONED, len(table), eager=True)
    versions = table.cells(column).fill_null(UNVERSIONED)
    too_long = (versions.str.len_chars() > MAX_ID_LENGTH).to_numpy()
    refuse_rows(table, column, too_long, f"it is longer than {MAX_ID_LENGTH} characters")
    return versions


def _class_indices(labels: pl.Series, scale: Scale) -> NDArray[np.int64]:
    spellings = {label: scale.index_of(label) for label in labels.drop_nulls().unique()}
    indices = labels.replace_strict(spellings, default=None, return_dtype=pl.Int64)
    return indices.fill_null(UNLABELLED).to_numpy()


def _calibration_cases(table: Table) -> NDArray[np.float64]:
    column = table.find("calibration_cases")
    if column is None:
        return np.full(len(table), np.nan)
    cases = table.numbers(column)
    refuse_rows(table, column, cases < 0, "it is negative")
    return cases


def _subgroups(table: Table, by: Sequence[str]) -> list[pl.Series]:
    """For each attribute, and for being blind, the name of each row's group."""
    named, blind = [], table.find(BLIND)
    if blind:
        cells = table.cells(blind).str.to_lowercase()
        odd = (~cells.is_in(_YES + _NO)).fill_null(False).to_numpy()
        refuse_rows(table, blind, odd, "it is neither true nor false")
        named.append(cells.replace_strict(dict.fromkeys(_YES, BLIND), default=None))
    for column, attribute in {table.column(name): name for name in by}.items():
        if column == blind:
            continue
        cells = table.cells(attribute)
        groups = {value: group_of(attribute, value) for value in cells.drop_nulls().unique()}
        if len(set(groups.values())) > MAX_SUBGROUPS:
            fault = f'"{attribute}" has over {MAX_SUBGROUPS} values'
            if attribute not in USUAL_SUBGROUPS:
                raise InputError(f"{fault}; put it in bands")
            remarks.print(f"{fault}, so it is not watched as a subgroup.")
            continue
        names = {value: group and group_name(attribute, group) for value, group in groups.items()}
        named.append(cells.replace_strict(names, default=None, return_dtype=pl.String))
    return named


def _group_numbers(columns: list[pl.Series], rows: int, known: list[str]) -> NDArray[np.int16]:
    numbers = np.zeros((rows, len(columns)), np.int16)
    for place, names in enumerate(columns):
        found = {
            name: number_of(name, known) for name in names.drop_nulls().unique(maintain_order=True)
        }
        if found:
            numbers[:, place] = names.replace_strict(found, default=EVERYONE).to_numpy()
    return numbers
