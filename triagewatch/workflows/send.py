"""Turns the files that `send` is given into messages, and publishes them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from xxhash import xxh64_hexdigest

from classifier.cases import Progress
from classifier.model_folder import read_manifest
from schemas import InputError, Label, Message, Prediction, Referral
from schemas.groups import USUAL_SUBGROUPS
from streams.kafka.timestamps import Timestamper
from streams.kafka.topics import Outgoing, Topics
from streams.registry.audit_log import AuditLog
from streams.registry.registry import Registry
from triagewatch.files.columns import Columns, row_number_ids
from triagewatch.files.hl7_and_fhir import ehr_format, ehr_messages
from triagewatch.files.messages import holds_messages, labels_in, predictions_in, referrals_in
from triagewatch.files.opening import read_lines
from triagewatch.files.tables import Table, read_table
from triagewatch.output.terminal import remarks
from triagewatch.settings import Settings

KINDS: dict[str, type[Message]] = {
    "referrals": Referral,
    "labels": Label,
    "predictions": Prediction,
}
MESSAGES_AT_ONCE = 2000


def outgoing_from(
    files: Sequence[Path],
    kind: str,
    columns: Columns,
    attributes: Sequence[str],
    settings: Settings,
) -> list[Outgoing]:
    topics = Topics.under(settings.prefix)
    formats = [(path, ehr_format(path, columns.encoding)) for path in files]
    usual = _usual_attributes(settings) if kind == "referrals" else settings.subgroups
    outgoing = [
        Outgoing.to(getattr(topics, kind), message)
        for path, form in formats
        if not form
        for message in _messages_in(path, kind, columns, attributes, usual)
    ]
    if from_ehr := [(path, form) for path, form in formats if form]:
        outgoing += Timestamper(topics).stamp(
            ehr_messages(from_ehr, kind, columns, settings.mapping)
        )
    return outgoing


def publish_all(messages: Sequence[Outgoing], settings: Settings, progress: Progress) -> None:
    from streams.kafka.admin import Cluster
    from streams.kafka.clients import Publisher  # a dry run needs no Kafka client

    with closing(Cluster(settings.broker)) as cluster:
        cluster.provide({message.topic for message in messages}, settings.join_retention)
    with closing(Publisher(settings.broker)) as publisher:
        for start in range(0, len(messages), MESSAGES_AT_ONCE):
            progress("Sending", start, len(messages))
            publisher.publish(messages[start : start + MESSAGES_AT_ONCE])


def _usual_attributes(settings: Settings) -> list[str]:
    """The fields to send where a table has them: the live model's features among them."""
    registry = Registry(settings.home)
    # Referrals must get through even while the log is not trusted to choose a model.
    version = AuditLog.of(registry.file.read().steps).current
    features = read_manifest(registry.folder(version)).features if version else ()
    # Other columns stay out of Kafka unless asked for: an export also has names, and the label.
    return [*features, *USUAL_SUBGROUPS, *settings.subgroups]


def _messages_in(
    path: Path, kind: str, columns: Columns, attributes: Sequence[str], usual: Sequence[str]
) -> Iterable[Message]:
    as_published = replace(columns, dates=None, encoding=None) == Columns() and not attributes
    if as_published and holds_messages(path, KINDS[kind], columns.encoding):
        return _decoded_lines(path, KINDS[kind], columns.encoding)
    table = read_table(path, columns.encoding)
    ids = columns.ids(table) or _made_up_ids(table)
    if kind == "predictions":
        return predictions_in(table, columns, ids, [name for name in usual if table.find(name)])
    if kind == "labels":
        return (label for label in labels_in(table, columns, ids) if label.label is not None)
    wanted = {table.column(name): name for name in attributes}
    for name in usual:
        if column := table.find(name):
            wanted.setdefault(column, name)
    return referrals_in(table, columns, ids, list(wanted.values()))


def _decoded_lines(path: Path, kind: type[Message], encoding: str | None) -> Iterator[Message]:
    for number, line in read_lines(path, encoding):
        try:
            yield kind.decode(line)
        except InputError as fault:
            raise InputError(f"{path}, line {number}: {fault}") from None


def _made_up_ids(table: Table) -> list[str]:
    """Bare row numbers would make the next file's rows amendments of this one's."""
    if len(table):
        remarks.print("There is no id column (--id), so ids are made from this file and its rows.")
    digest = xxh64_hexdigest(table.frame.write_csv(include_header=False).encode())[:8]
    return [f"{digest}-{number}" for number in row_number_ids(table)]
