import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from triagewatch.commands import options
from triagewatch.output.progress import progress_bars
from triagewatch.output.terminal import remarks


def send(
    kind: Annotated[Literal["referrals", "labels", "predictions"], Argument(help="What to send.")],
    files: Annotated[list[Path], Argument(help="Tables, JSON lines, HL7 v2 or FHIR.")],
    text: options.TextColumns = None,
    label: options.LabelColumn = "label",
    referral_id: options.IdColumn = None,
    received_at: options.ReceivedColumn = None,
    labelled_at: options.LabelledColumn = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    attributes: Annotated[
        str | None,
        Option(metavar="A,B", help="Columns to send beside age, sex, site and model features."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the messages instead.")] = False,
) -> None:
    """Publish files to Kafka. If any row is bad, nothing is sent."""
    from triagewatch.files.columns import Columns
    from triagewatch.settings import load_settings
    from triagewatch.workflows.send import outgoing_from, publish_all

    settings = load_settings()
    columns = Columns(text, label, referral_id, received_at, labelled_at, dates, encoding)
    messages = outgoing_from(files, kind, columns, options.comma_list(attributes), settings)
    if dry_run:
        sys.stdout.buffer.writelines(message.value + b"\n" for message in messages)
        return
    with progress_bars() as progress:
        publish_all(messages, settings, progress)
    for topic, count in Counter(message.topic for message in messages).items():
        remarks.print(f"Sent {count:,} to {topic}.")
    if not messages:
        remarks.print("There was nothing to send.")
