"""A table's rows as the classifier's notes and cases, and its answers as columns."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from classifier.cases import Case, Note
from schemas import Scale
from schemas.limits import MAX_LABEL_LENGTH
from triagewatch.files.columns import Columns, refuse_rows
from triagewatch.files.tables import Table

PROBABILITY_DECIMALS = 6  # the engine's single precision holds no more


def notes_in(table: Table, columns: Columns, features: Sequence[str]) -> list[Note]:
    texts = table.texts(columns.text or ["text"])
    return list(map(Note, texts, table.attributes(features), strict=True))


def cases_in(
    table: Table, columns: Columns, features: Sequence[str], scale: Scale | None = None
) -> list[Case]:
    """The rows that have a label. With a `scale`, each label must be one of its classes."""
    notes, labels = notes_in(table, columns, features), table.cells(columns.label)
    if scale:
        unknown = np.array([cell is not None and scale.index_of(cell) is None for cell in labels])
        fault = f"the label is not one of {', '.join(scale.classes)}"
        refuse_rows(table, columns.label, unknown, fault)
    too_long = (labels.str.len_chars() > MAX_LABEL_LENGTH).fill_null(False).to_numpy()
    fault = f"the label is longer than {MAX_LABEL_LENGTH} characters; is this the right column?"
    refuse_rows(table, columns.label, too_long, fault)
    return [Case(note, label) for note, label in zip(notes, labels, strict=True) if label]


def added_columns(
    probabilities: NDArray[np.float64],
    classes: Sequence[str],
    versions: Sequence[str | None],
    suggested: Sequence[str | None] | None,
    refusals: Sequence[str | None],
    cut: Sequence[bool],
) -> dict[str, Sequence[object]]:
    """What `predict` adds to a file. A refusal, which is a row of NaN, gets only its reason."""
    answered = np.asarray(~np.isnan(probabilities).all(axis=1))

    def where_answered(cells: Sequence[str | None]) -> list[str | None]:
        return [cell if has else None for cell, has in zip(cells, answered, strict=True)]

    likeliest = np.nan_to_num(probabilities).argmax(axis=1)
    rounded = probabilities.round(PROBABILITY_DECIMALS)
    return {
        "predicted": where_answered([classes[index] for index in likeliest]),
        "model_version": where_answered(versions),
        **{f"p_{name}": rounded[:, index].tolist() for index, name in enumerate(classes)},
        **({} if suggested is None else {"suggested": where_answered(suggested)}),
        "needs_manual_triage": refusals,
        "text_cut": ["true" if was_cut else "false" for was_cut in cut],
    }
