import gc

from triagewatch.commands import options
from triagewatch.output import percent, print_table, remarks

RARELY = 1_000_000  # new objects


def monitor(
    file: options.File,
    label: options.LabelColumn = "label",
    referral_id: options.IdColumn = None,
    received_at: options.ReceivedColumn = None,
    labelled_at: options.LabelledColumn = None,
    dates: options.DateOrder = None,
    by: options.Subgroups = None,
    urgency: options.Urgency = None,
    signals: options.Signals = False,
    as_json: options.Json = False,
) -> None:
    """Look for drift in any model's logged predictions: a label and p_<class> columns."""
    # Most of a short run is imports, and searching them for cycles is a tenth of it.
    gc.set_threshold(RARELY)
    from streams.monitoring.history import judge_log
    from triagewatch.columns import Columns
    from triagewatch.event_output import print_event
    from triagewatch.prediction_log import read_log
    from triagewatch.settings import load_settings
    from triagewatch.tables import read_table

    settings = load_settings(urgency=urgency, subgroups=options.comma_list(*by or ()))
    columns = Columns(None, label, referral_id, received_at, labelled_at, dates)
    log, repeats = read_log(read_table(file), columns, settings.urgency, settings.subgroups)
    events, counts = judge_log(log, settings.monitor_rules, signals)

    for event in events:
        print_event(event, as_json)
    if not settings.urgency and any(each.model.scale.is_standard for each in log.models):
        remarks.print("Assumed that 1 is most urgent; --urgency changes that.")
    if repeats:
        remarks.print(f"{repeats:,} rows repeat a referral, which is judged once.")
    if counts.waiting:
        remarks.print(
            f"{counts.waiting:,} referrals were not judged: the file ends while they, or one "
            "before them, could still get a label. The setting label_wait limits that wait."
        )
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
