"""The demo: a clinic changes its triage policy, and Triagewatch catches up."""

import random
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from rich.bar import Bar

from classifier.cases import Case, Note
from classifier.recipe import Recipe
from classifier.training import train
from schemas import InputError, ModelEvent
from streams.monitoring.rules import MonitorRules
from streams.replay import Replay
from streams.retraining.rules import RetrainingRules
from triagewatch.columns import Columns
from triagewatch.event_output import print_event
from triagewatch.output import percent, print_table, progress_bars, results
from triagewatch.replaying import TableReplay
from triagewatch.synthetic import (
    POLICY_CHANGE,
    URGENCY,
    SyntheticReferral,
    generate_referrals,
    revised_policy,
    usual_policy,
)
from triagewatch.tables import open_csv, read_table

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PAST_REFERRALS, BEFORE_CHANGE, AFTER_CHANGE = 1200, 600, 1400
REFERRALS_A_ROW = 100
FIRST_DAY = datetime(2025, 3, 3, tzinfo=UTC)
BETWEEN_REFERRALS = timedelta(minutes=40)
LONGEST_LABEL_DELAY = timedelta(hours=12)


def tell_story(out: Path, home: Path, seed: int) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    referrals = generate_referrals(PAST_REFERRALS + BEFORE_CHANGE + AFTER_CHANGE, seed)
    past, coming = referrals[:PAST_REFERRALS], referrals[PAST_REFERRALS:]
    _train(past, out, seed)
    played = _stream(coming, out, home, seed)
    _show_recovery(played)


def _train(past: Sequence[SyntheticReferral], out: Path, seed: int) -> None:
    _heading(f"1. Train on {len(past):,} past referrals (synthetic, with rule-derived labels)")
    for referral in past[:3]:
        results.print(f"{usual_policy(referral):>8}  {referral.text}", style="dim")
    _rows(past, usual_policy).write_csv(out / "past.csv")
    cases = [Case(Note(referral.text), usual_policy(referral)) for referral in past]
    recipe = Recipe(encoder=ENCODER, urgency=tuple(URGENCY), seed=seed)
    with progress_bars() as progress:
        manifest = train(cases, out / "model", recipe, progress)
    accuracy = percent(manifest.metrics.accuracy)
    results.print(f"Model {manifest.version} is right on {accuracy} of cases that it did not see.")


def _stream(coming: Sequence[SyntheticReferral], out: Path, home: Path, seed: int) -> TableReplay:
    received = [FIRST_DAY + number * BETWEEN_REFERRALS for number in range(len(coming))]
    chance, changed_at = random.Random(seed), received[BEFORE_CHANGE]
    _heading(f"2. Stream {len(coming):,} new referrals; clinicians' labels follow hours later")
    results.print(
        f"On {changed_at.day} {changed_at:%B}, after {BEFORE_CHANGE} of them, the policy changes "
        f"and nobody tells the model. {POLICY_CHANGE}\n"
    )
    before, after = coming[:BEFORE_CHANGE], coming[BEFORE_CHANGE:]
    pl.concat([_rows(before, usual_policy), _rows(after, revised_policy)]).with_columns(
        received_at=pl.Series(received),
        labelled_at=pl.Series([at + chance.random() * LONGEST_LABEL_DELAY for at in received]),
    ).write_csv(out / "stream.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")

    table = read_table(out / "stream.csv")
    replay = Replay(home, out / "model", MonitorRules(), RetrainingRules(auto_promote=True))
    played = TableReplay(table, Columns(), replay)
    with progress_bars() as progress:
        for event in played.play(progress):
            if event.action != "approved" if isinstance(event, ModelEvent) else event.incident_id:
                print_event(event)
    with open_csv(out / "predictions.csv", out / "stream.csv") as writer:
        writer.write(table, played.added_columns())
    return played


def _show_recovery(played: TableReplay) -> None:
    _heading("3. Accuracy, as it fell and recovered")
    labels, rows = played.table.cells("label").to_list(), []
    for start in range(0, len(labels), REFERRALS_A_ROW):
        span = slice(start, start + REFERRALS_A_ROW)
        predictions = played.predictions[span]
        right = sum(
            p.predicted == label for p, label in zip(predictions, labels[span], strict=True)
        )
        accuracy = right / len(predictions)
        rows.append(
            (
                f"{start + 1:,} to {start + len(predictions):,}",
                "usual" if start < BEFORE_CHANGE else "revised",
                predictions[-1].model_version,
                percent(accuracy),
                Bar(1, 0, accuracy, width=20),
            )
        )
    print_table(("referrals", "policy", "model", "accuracy", ""), rows)
    results.print("In a hospital, a named person approves each new model before it goes live.")


def _rows(
    referrals: Sequence[SyntheticReferral], policy: Callable[[SyntheticReferral], str]
) -> pl.DataFrame:
    return pl.DataFrame(
        [(r.referral_id, r.site, r.age, r.sex, r.text, policy(r)) for r in referrals],
        ["referral_id", "site", "age", "sex", "text", "label"],
        orient="row",
    )


def _heading(text: str) -> None:
    results.print(f"\n{text}", style="bold")
