"""Writes self-contained HTML files."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from classifier.manifest import Manifest
from schemas import Scale
from streams.archive.archived_notes import ArchivedNotes
from streams.monitoring.notes.notes import Notes
from streams.monitoring.state.store import Store
from streams.registry.registry import Registry
from triagewatch.console.pages import render, render_report, render_safety_report
from triagewatch.console.safety_report import Period, SafetyReport
from triagewatch.console.snapshot import Snapshot
from triagewatch.files.opening import name_of
from triagewatch.files.tables.writing import open_output
from triagewatch.output.terminal import remarks

if TYPE_CHECKING:
    from triagewatch.console.live_site import LiveSite
    from triagewatch.workflows.evaluate import Evaluation
    from triagewatch.workflows.train_and_predict import FileJob

KAFKA_PATIENCE_SECONDS = 15


def snapshot_of_file(source: str, store: Store, registry: Registry | None = None) -> Snapshot:
    snapshot = Snapshot(store.state().stepped_at, source)
    snapshot.read_monitor(store, ArchivedNotes(registry.home) if registry else Notes())
    if registry:
        snapshot.read_registry(registry)
    return snapshot


def write_report(out: Path, source: Path, store: Store, registry: Registry | None = None) -> None:
    _write(
        out, source, render_report(snapshot_of_file(Path(name_of(source)).name, store, registry))
    )


def write_safety_report(
    out: Path, site: LiveSite, month: str | None, first: str | None, last: str | None
) -> None:
    period = Period.of(month, first, last, time.time(), site.zone)
    report = SafetyReport.of(site.snapshot(KAFKA_PATIENCE_SECONDS), period, site.rules)
    _write(out, site.registry.file.path, render_safety_report(report))


def write_evidence(
    out: Path, job: FileJob, model: Manifest, scale: Scale, found: Evaluation, other: str | None
) -> None:
    """`other` is the column that the model was compared with."""
    from classifier.evaluation.significance import interval  # scipy.stats is slow to import

    facts = {
        "model": model,
        "scale": scale,
        "found": found,
        "left_out": job.problems,
        "other": other,
    }
    source = Path(name_of(job.file)).name
    _write(out, job.file, render("evidence", source=source, interval=interval, **facts))


def _write(out: Path, source: Path, page: str) -> None:
    with open_output(out, source) as file:
        file.write(page.encode())
    remarks.print(f"The report is in {out}.")
