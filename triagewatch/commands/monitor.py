from triagewatch.commands import options
from triagewatch.output import percent, print_table, remarks


def monitor(
    file: options.File,
    label: options.LabelColumn = "label",
    referral_id: options.IdColumn = None,
    received_at: options.ReceivedColumn = None,
    labelled_at: options.LabelledColumn = None,
    dates: options.DateOrder = None,
    urgency: options.Urgency = None,
    signals: options.Signals = False,
    as_json: options.Json = False,
) -> None:
    """Look for drift in any model's logged predictions: a label and p_<class> columns."""
    from streams.monitoring.history import judge_log
    from triagewatch.columns import Columns
    from triagewatch.event_output import print_event
    from triagewatch.prediction_log import read_log
    from triagewatch.settings import load_settings
    from triagewatch.tables import read_table

    settings = load_settings(urgency=urgency)
    columns = Columns(None, label, referral_id, received_at, labelled_at, dates)
    log, repeats = read_log(read_table(file), columns, settings.urgency)
    findings = judge_log(log, settings.monitor_rules)

    for event in findings.events:
        if signals or event.scope == "incident":
            print_event(event, as_json)
    if repeats:
        remarks.print(f"{repeats:,} rows repeat a referral, which is judged once.")
    if findings.waiting:
        remarks.print(
            f"{findings.waiting:,} referrals were not judged: the file ends while they, or one "
            "before them, could still get a label. The setting label_wait limits that wait."
        )
    if not findings.judged:
        remarks.print("No outcome was judged, so this says nothing about the model.")
    elif not as_json:
        incidents = sum(e.scope == "incident" and e.level == "drift" for e in findings.events)
        accuracy = percent(1 - findings.errors / findings.judged)
        row = (f"{findings.judged:,}", accuracy, f"{findings.late_labels:,}", incidents)
        print_table(("judged", "accuracy", "late labels", "incidents"), [row])
