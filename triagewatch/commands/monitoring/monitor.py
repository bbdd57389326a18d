from typing import Annotated, Any

from typer import Option

from triagewatch.commands import options
from triagewatch.output.terminal import percent, print_table, remarks

OTHER_LOGS = "Logs without a p_<class> column for each class"


def _column(meaning: str, default: str) -> Any:
    return Option(metavar="COL", help=meaning, show_default=default, rich_help_panel=OTHER_LOGS)


def monitor(
    file: options.File,
    label: options.LabelColumn = "label",
    text: Annotated[
        list[str] | None,
        Option(metavar="COL", help="The note, to find and name a change that touches a few."),
    ] = None,
    referral_id: options.IdColumn = None,
    received_at: options.ReceivedColumn = None,
    labelled_at: options.LabelledColumn = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    by: options.Subgroups = None,
    urgency: options.Urgency = None,
    max_under_triage: options.SiteLimit = None,
    score: Annotated[str | None, _column("The chance of one of two classes.", "score")] = None,
    positive: Annotated[
        str | None,
        Option(metavar="CLASS", help="That class.", show_default="1", rich_help_panel=OTHER_LOGS),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(
            metavar="X",
            callback=options.between_0_and_1,
            help="The score at which you act.",
            rich_help_panel=OTHER_LOGS,
        ),
    ] = None,
    predicted: Annotated[str | None, _column("The predicted class.", "predicted")] = None,
    confidence: Annotated[str | None, _column("Its probability.", "confidence")] = None,
    report: options.Report = None,
    signals: options.Signals = False,
    as_json: options.AsJson = False,
) -> None:
    """Look for drift in any model's logged predictions: a label and p_<class> columns."""
    from schemas import InputError
    from streams.monitoring.answer import answer_for
    from streams.monitoring.offline.log_monitor import judge_log
    from streams.monitoring.state.store import MemoryStore
    from streams.registry.audit_log import AuditLog
    from triagewatch.files.columns import Columns, subgroups_in
    from triagewatch.files.prediction_log import read_log
    from triagewatch.files.probability_columns import (
        ForecastColumns,
        forecasts_in,
        urgency_at_a_threshold,
    )
    from triagewatch.files.tables import read_table
    from triagewatch.output.events import print_event, remark_on_urgency
    from triagewatch.settings import load_settings

    settings = load_settings(urgency=urgency, max_under_triage=max_under_triage)
    columns = Columns(text, label, referral_id, received_at, labelled_at, dates)
    table = read_table(file, encoding)
    forecasts = forecasts_in(
        table,
        label,
        ForecastColumns(score, positive, predicted, confidence, threshold),
        settings.urgency,
    )
    order = urgency_at_a_threshold(forecasts, settings.urgency) if threshold else settings.urgency
    subgroups = subgroups_in(table, options.comma_list(*by or ()), settings.subgroups)
    log, repeats = read_log(table, columns, forecasts, order, subgroups, threshold)
    if settings.max_under_triage and not all(each.model.scale.ranks for each in log.models):
        raise InputError("a limit on under-triage needs each class's probability, and --urgency")
    store = MemoryStore() if report else None
    events, state = judge_log(log, settings.monitor_rules, signals, store)
    counts, answer = state.counts, answer_for(state, state.stepped_at, AuditLog(), None)

    for event in events:
        print_event(event, as_json)
    if forecasts.remark:
        remarks.print(forecasts.remark)
    elif log.models:
        remark_on_urgency(log.models[0].model.scale, stated=bool(order))
    if not text and (unread := table.find("text")):
        remarks.print(
            f"With --text {unread}, a change that touches a few patients is found sooner."
        )
    if repeats:
        remarks.print(f"{repeats:,} rows repeat a referral, which is judged once.")
    if counts.manual_triage:
        remarks.print(f"The model had no answer for {counts.manual_triage:,} of the referrals.")
    if counts.waiting:
        remarks.print(
            f"{counts.waiting:,} referrals were not judged: the file ends while they, or one "
            "before them, could still get a label. The setting label_wait limits that wait."
        )
    if counts.assumed_agreed or counts.set_aside:
        remarks.print(
            f"The labels are mostly overrides, so {counts.assumed_agreed:,} referrals without one "
            f"count as agreed, and {counts.set_aside:,} with one were set aside."
        )
    if counts.judged and answer.name in ("cannot_tell", "with_care"):
        reasons = " ".join(reason.text for reason in answer.reasons)
        remarks.print(f"The file does not end on a plain yes. {reasons}")
    if not counts.judged:
        remarks.print("No outcome was judged, so this says nothing about the model.")
    elif not as_json:
        ordered = any(each.model.scale.ranks for each in log.models)
        summary = {
            "judged": f"{counts.judged:,}",
            "accuracy": percent(1 - counts.errors / counts.judged),
            "under-triage": percent(counts.under_triaged / counts.judged) if ordered else None,
            "late labels": f"{counts.late_labels:,}",
            "incidents": sum(e.scope == "incident" and e.level == "drift" for e in events),
        }
        print_table(list(summary), [list(summary.values())])
    if report and store:
        from triagewatch.console.reports import write_report

        write_report(report, file, store)
