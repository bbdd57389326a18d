from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from triagewatch.commands import options
from triagewatch.output.progress import progress_bars
from triagewatch.output.terminal import percent, print_table


def replay(
    file: options.File,
    model: options.ModelFolder,
    text: options.TextColumns = None,
    label: options.LabelColumn = "label",
    referral_id: options.IdColumn = None,
    received_at: options.ReceivedColumn = None,
    labelled_at: options.LabelledColumn = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the predictions here.")] = None,
    retrain: Annotated[bool, Option(help="Retrain, and promote what passes the gate.")] = True,
    by: options.Subgroups = None,
    urgency: options.Urgency = None,
    max_under_triage: options.SiteLimit = None,
    threads: options.Threads = None,
    report: options.Report = None,
    signals: options.Signals = False,
    as_json: options.AsJson = False,
) -> None:
    """Run the live loop over a file, with no servers: predict, monitor, retrain."""
    from schemas import ModelEvent
    from streams.replay import Replay
    from triagewatch.files.columns import Columns, subgroups_in
    from triagewatch.files.tables import open_csv, read_table
    from triagewatch.output.events import print_event
    from triagewatch.output.metrics import remark_on_rows
    from triagewatch.settings import load_settings
    from triagewatch.workflows.replay import TableReplay

    settings = load_settings(
        urgency=urgency, threads=threads, promotion="auto", max_under_triage=max_under_triage
    )
    table = read_table(file, encoding)
    columns = Columns(text, label, referral_id, received_at, labelled_at, dates)
    subgroups = subgroups_in(table, options.comma_list(*by or ()), settings.subgroups)
    rules = settings.monitor_rules, settings.retraining_rules
    with TemporaryDirectory() as home, open_csv(out, file) if out else nullcontext() as writer:
        played = TableReplay(table, columns, Replay(Path(home), model, *rules, retrain, subgroups))
        with progress_bars() as progress:
            for event in played.play(progress):
                if isinstance(event, ModelEvent) or signals or event.scope == "incident":
                    print_event(event, as_json)
        if writer:
            writer.write(table, played.added_columns())
        if report:
            from triagewatch.console.reports import write_report

            write_report(report, file, played.replay.store, played.replay.registry)
    remark_on_rows(played.problems)
    if not as_json:
        counts = played.replay.counts
        accuracy = percent(1 - counts.errors / counts.judged) if counts.judged else None
        row = (len(table), counts.judged, accuracy, counts.waiting, counts.unknown_labels)
        print_table(("referrals", "judged", "accuracy", "waiting", "unknown labels"), [row])
