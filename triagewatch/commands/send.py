import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from triagewatch.commands import options
from triagewatch.output import progress_bars, remarks

MESSAGES_AT_ONCE = 2000


def send(
    kind: Annotated[Literal["referrals", "labels", "predictions"], Argument(help="What to send.")],
    files: Annotated[list[Path], Argument(help="Tables, or messages as JSON lines.")],
    text: options.TextColumns = None,
    label: options.LabelColumn = "label",
    referral_id: options.IdColumn = None,
    received_at: options.ReceivedColumn = None,
    labelled_at: options.LabelledColumn = None,
    dates: options.DateOrder = None,
    attributes: Annotated[
        str | None,
        Option(metavar="A,B", help="Columns to send beside age, sex, site and model features."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the messages instead.")] = False,
) -> None:
    """Publish files to Kafka. If any row is bad, nothing is sent."""
    from streams.broker import Publisher
    from streams.cluster import Cluster
    from streams.registry import Registry
    from streams.topics import Outgoing
    from triagewatch.columns import Columns
    from triagewatch.sending import messages_in, usual_attributes
    from triagewatch.settings import load_settings

    settings = load_settings()
    broker = settings.broker
    topic = getattr(broker.topics, kind)
    columns = Columns(text, label, referral_id, received_at, labelled_at, dates)
    usual = (
        [*usual_attributes(Registry(settings.home)), *settings.subgroups]
        if kind == "referrals"
        else []
    )
    messages = [
        Outgoing.to(topic, message)
        for file in files
        for message in messages_in(file, kind, columns, options.comma_list(attributes), usual)
    ]
    if dry_run:
        sys.stdout.buffer.writelines(message.value + b"\n" for message in messages)
        return
    with closing(Cluster(broker)) as cluster:
        cluster.provide([topic], settings.join_retention)
    with closing(Publisher(broker)) as publisher, progress_bars() as progress:
        for start in range(0, len(messages), MESSAGES_AT_ONCE):
            progress("Sending", start, len(messages))
            publisher.publish(messages[start : start + MESSAGES_AT_ONCE])
    remarks.print(f"Sent {len(messages):,} {kind} to {topic}.")
