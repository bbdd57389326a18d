"""Reads the files that `send` is given."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from xxhash import xxh64_hexdigest

from classifier.folder import read_manifest
from schemas import InputError, Label, Message, Prediction, Referral
from streams.registry import Registry
from triagewatch.columns import Columns, row_number_ids
from triagewatch.messages import labels_in, predictions_in, referrals_in
from triagewatch.output import remarks
from triagewatch.tables import Table, is_json_lines, read_lines, read_table

KINDS: dict[str, type[Message]] = {
    "referrals": Referral,
    "labels": Label,
    "predictions": Prediction,
}
# Other columns stay out of Kafka unless asked for: an export also has names, and the label.
USUAL_ATTRIBUTES = ("age", "sex", "site")


def usual_attributes(registry: Registry) -> list[str]:
    """The fields to send where a table has them: the live model's features among them."""
    version = registry.ledger().current
    features = read_manifest(registry.folder(version)).features if version else ()
    return [*features, *USUAL_ATTRIBUTES]


def messages_in(
    path: Path, kind: str, columns: Columns, attributes: Sequence[str], usual: Sequence[str]
) -> Iterable[Message]:
    as_published = replace(columns, dates=None) == Columns() and not attributes
    if as_published and is_json_lines(path):
        return _decoded_lines(path, KINDS[kind])
    table = read_table(path)
    ids = columns.ids(table) or _made_up_ids(table)
    if kind == "predictions":
        return predictions_in(table, columns, ids)
    if kind == "labels":
        return (label for label in labels_in(table, columns, ids) if label.label is not None)
    wanted = {table.column(name): name for name in attributes}
    for name in usual:
        if column := table.find(name):
            wanted.setdefault(column, name)
    return referrals_in(table, columns, ids, list(wanted.values()))


def _decoded_lines(path: Path, kind: type[Message]) -> Iterator[Message]:
    for number, line in enumerate(read_lines(path), start=1):
        try:
            if line.strip():
                yield kind.decode(line)
        except InputError as fault:
            raise InputError(f"{path}, line {number}: {fault}") from None


def _made_up_ids(table: Table) -> list[str]:
    """Bare row numbers would make the next file's rows amendments of this one's."""
    if len(table):
        remarks.print("There is no id column (--id), so ids are made from this file and its rows.")
    digest = xxh64_hexdigest(table.frame.write_csv(include_header=False).encode())[:8]
    return [f"{digest}-{number}" for number in row_number_ids(table)]
