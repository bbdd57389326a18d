"""The demo: a clinic changes its triage policy, and Triagewatch catches up."""

import random
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

import polars as pl
from rich.bar import Bar

from classifier.cases import Case, Note
from classifier.training.config import TrainingConfig
from classifier.training.train import train
from schemas import DriftEvent, InputError, Label, ModelEvent, Prediction, Referral, time_at
from schemas.groups import USUAL_SUBGROUPS
from streams.monitoring.rules import MonitorRules
from streams.replay import Delivery, Replay
from streams.retraining.rules import RetrainingRules
from triagewatch.console.reports import snapshot_of_file, write_report
from triagewatch.console.snapshot import Snapshot
from triagewatch.demo.synthetic import (
    POLICY_CHANGE,
    URGENCY,
    SyntheticReferral,
    generate_referrals,
    revised_policy,
    usual_policy,
)
from triagewatch.files.columns import Columns
from triagewatch.files.tables import Table, open_csv, read_table
from triagewatch.output.events import print_event
from triagewatch.output.progress import progress_bars
from triagewatch.output.terminal import percent, print_table, results
from triagewatch.workflows.replay import TableReplay

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PAST_REFERRALS, BEFORE_CHANGE, AFTER_CHANGE = 1200, 600, 1400
REFERRALS_A_ROW = 100
BEFORE_DECISION, AFTER_A_DECISION = 1200, 400
BETWEEN_REFERRALS = timedelta(minutes=40)
LONGEST_LABEL_DELAY = timedelta(hours=12)


class Demo:
    """With `decide_by_hand`, it pauses with a candidate waiting, and is a site for the console."""

    def __init__(self, out: Path, home: Path, seed: int, decide_by_hand: bool) -> None:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from None
        referrals = generate_referrals(PAST_REFERRALS + BEFORE_CHANGE + AFTER_CHANGE, seed)
        _train(referrals[:PAST_REFERRALS], out, seed)
        self._stream = out / "stream.csv"
        table = _write_stream(referrals[PAST_REFERRALS:], self._stream, seed)
        retraining = RetrainingRules(auto_promote=not decide_by_hand)
        self._replay = Replay(
            home, out / "model", MonitorRules(), retraining, subgroups=USUAL_SUBGROUPS
        )
        self.registry, self.rules, self._seed = self._replay.registry, MonitorRules(), seed
        self.zone: tzinfo = UTC
        told, _ = table.split(BEFORE_DECISION if decide_by_hand else len(table))
        played = TableReplay(told, Columns(), self._replay)
        with progress_bars() as progress:
            _tell(played.play(progress))
        if not decide_by_hand:
            with open_csv(out / "predictions.csv", self._stream) as writer:
                writer.write(table, played.added_columns())
            _show_recovery(played)

    def snapshot(self) -> Snapshot:
        snapshot = snapshot_of_file("the demo's story", self._replay.store, self.registry)
        snapshot.job = None  # it trains no more once it has paused
        return snapshot

    def write_report(self, out: Path) -> None:
        write_report(out, self._stream, self._replay.store, self.registry)

    def follow_decision(self) -> None:
        """Some days go by, however many decisions there are."""
        self._seed += 1
        at, chance, deliveries = self._replay.now, random.Random(self._seed), []
        for each in generate_referrals(AFTER_A_DECISION, self._seed):
            at += BETWEEN_REFERRALS.total_seconds()
            referral = Referral(
                referral_id=each.referral_id,
                text=each.text,
                received_at=time_at(at),
                attributes={name: getattr(each, name) for name in USUAL_SUBGROUPS},
            )
            label = Label(referral_id=each.referral_id, label=revised_policy(each))
            delay = chance.random() * LONGEST_LABEL_DELAY.total_seconds()
            deliveries += [Delivery(at, referral), Delivery(at + delay, label)]
        _tell(self._replay.run(deliveries))


def _tell(published: Iterable[Prediction | DriftEvent | ModelEvent]) -> None:
    for event in published:
        match event:
            case ModelEvent() if event.action != "approved":
                print_event(event)
            case DriftEvent() if event.incident_id:
                print_event(event)


def _train(past: Sequence[SyntheticReferral], out: Path, seed: int) -> None:
    _heading(f"1. Train on {len(past):,} past referrals (synthetic, with rule-derived labels)")
    for referral in past[:3]:
        results.print(f"{usual_policy(referral):>8}  {referral.text}", style="dim")
    _rows(past, usual_policy).write_csv(out / "past.csv")
    cases = [Case(Note(referral.text), usual_policy(referral)) for referral in past]
    config = TrainingConfig(encoder=ENCODER, urgency=tuple(URGENCY), seed=seed)
    with progress_bars() as progress:
        manifest = train(cases, out / "model", config, progress)
    accuracy = percent(manifest.metrics.accuracy)
    results.print(f"Model {manifest.version} is right on {accuracy} of cases that it did not see.")


def _write_stream(coming: Sequence[SyntheticReferral], file: Path, seed: int) -> Table:
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    received = [
        today - LONGEST_LABEL_DELAY - ago * BETWEEN_REFERRALS for ago in range(len(coming), 0, -1)
    ]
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
    ).write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return read_table(file)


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
