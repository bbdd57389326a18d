"""Reads a table of any model's predictions, with their labels, for the monitor."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from schemas import InputError, Scale
from schemas.limits import MAX_ID_LENGTH, MAX_MODEL_VERSIONS
from streams.monitoring.history import UNLABELLED, Log, ModelLog
from triagewatch.columns import UNVERSIONED, Columns, probabilities_in, refuse_rows, row_number_ids
from triagewatch.tables import Table


def read_log(table: Table, columns: Columns, urgency: Sequence[str]) -> tuple[Log, int]:
    """Also return how many rows repeat a referral and version. The first with a label counts."""
    classes, probabilities = probabilities_in(table)
    ids = columns.ids(table)
    labels = table.cells(columns.label)
    rows = pl.DataFrame({"version": _versions(table), "label": labels})
    rows = rows.with_row_index("row").filter(np.asarray(~np.isnan(probabilities).all(axis=1)))
    answered = len(rows)
    if ids is not None and len(set(ids)) < len(ids):
        rows = (
            rows.with_columns(id=pl.Series(ids).gather(rows["row"]))
            .sort(pl.col("label").is_null(), "row")
            .unique(["id", "version"], keep="first")
            .sort("row")
        )
    if rows["version"].n_unique() > MAX_MODEL_VERSIONS:
        raise InputError(f"the file has more than {MAX_MODEL_VERSIONS:,} model versions")

    unknown = (
        _class_indices(labels, Scale.of(classes)) == UNLABELLED
    ) & labels.is_not_null().to_numpy()
    fault = f"the label is not one of {', '.join(classes)}"
    refuse_rows(table, columns.label, unknown, fault)

    models = []
    for (version,), own in rows.group_by("version", maintain_order=True):
        places = own["row"].to_numpy().astype(np.intp)
        given = probabilities[places]
        known = ~np.isnan(given).all(axis=0)  # a version may lack a class that another has
        scale = Scale.of([name for name, has in zip(classes, known, strict=True) if has], urgency)
        indices = _class_indices(own["label"], scale)
        models.append(ModelLog(version, scale, places, np.nan_to_num(given[:, known]), indices))
    times = columns.times_to_order_by(table), columns.labelled_times(table)
    return Log(ids or row_number_ids(table), *times, models), answered - len(rows)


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
