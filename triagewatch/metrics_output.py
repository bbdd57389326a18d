"""Prints a model's metrics, and remarks on what they leave out."""

from classifier.metrics import Metrics
from schemas import Scale
from triagewatch.classifying import Tally
from triagewatch.output import percent, print_table, remarks


def print_metrics(metrics: Metrics, title: str) -> None:
    summary = [
        ("accuracy", percent(metrics.accuracy)),
        ("always the commonest label", percent(metrics.majority_rate)),
        ("f1, mean over classes", _decimal(metrics.f1)),
        ("calibration error", _decimal(metrics.calibration_error)),
        ("log loss", _decimal(metrics.log_loss)),
        ("under-triage", percent(metrics.under_triage_rate)),
        ("over-triage", percent(metrics.over_triage_rate)),
    ]
    print_table(("", ""), summary, title)
    print_table(
        ("class", "cases", "precision", "recall", "f1"),
        [
            (
                each.name,
                each.cases,
                percent(each.precision),
                percent(each.recall),
                _decimal(each.f1),
            )
            for each in metrics.classes
        ],
    )
    names = [each.name for each in metrics.classes]
    print_table(
        ("label \\ predicted", *names),
        [(name, *row) for name, row in zip(names, metrics.confusion_matrix, strict=True)],
    )


def remark_on_rows(tally: Tally) -> None:
    if tally.unlabelled:
        remarks.print(f"Left out {_rows(tally.unlabelled)} with no label.")
    for reason, count in tally.refusals.items():
        remarks.print(f"No answer for {_rows(count)}, left for manual triage: {reason}.")
    if tally.cut:
        remarks.print(f"Cut the middle out of a text that was too long in {_rows(tally.cut)}.")


def remark_on_urgency(scale: Scale, stated: bool) -> None:
    if scale.urgency is None:
        remarks.print("Under-triage needs --urgency, which lists the classes most urgent first.")
    elif scale.is_standard and not stated:
        remarks.print(f"Assumed that {scale.urgency[0]} is most urgent; --urgency changes that.")


def _decimal(value: float | None) -> str | None:
    return None if value is None else f"{value:.3f}"


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
