"""The console's pages and the report, with a million outcomes behind them."""

import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from benchmarks.harness import report
from benchmarks.harness.commands import triagewatch
from benchmarks.harness.live_site import LiveSite, servers
from streams.monitoring.offline.log_monitor import judge_log
from streams.monitoring.rules import MonitorRules
from tests.servers.ports import free_port
from tests.servers.programs import chromium
from triagewatch.console.pages import VIEWS
from triagewatch.files.columns import Columns
from triagewatch.files.prediction_log import read_log
from triagewatch.files.probability_columns import ForecastColumns, forecasts_in
from triagewatch.files.tables import read_table

OUTCOMES, VERSIONS = 1_000_000, 10


def write_log(path: Path) -> Path:
    """Each model in turn meets a change, a tenth before its end."""
    chance, numbers = np.random.default_rng(0), np.arange(OUTCOMES)
    rows = chance.dirichlet([0.3] * 5, OUTCOMES)
    labels = chance.multinomial(1, rows).argmax(axis=1)
    versions, ages = np.divmod(numbers, OUTCOMES // VERSIONS)
    raised = (ages > 0.9 * OUTCOMES / VERSIONS) & (chance.random(OUTCOMES) < 0.3)
    received_at = int(time.time()) - 60 * (OUTCOMES - numbers)
    columns = {
        "referral_id": numbers,
        "model_version": versions,
        "site": chance.integers(20, size=OUTCOMES),
        "received_at": received_at,
        "labelled_at": received_at + chance.integers(3600, size=OUTCOMES),
        "label": np.maximum(labels - raised, 0) + 1,
    }
    pl.DataFrame(columns | {f"p_{n + 1}": rows[:, n].round(5) for n in range(5)}).write_csv(path)
    return path


def page_loads(site: LiveSite, log: Path) -> dict[str, float]:
    """The monitor's logic judges the log into a real Redis, which the real console then reads."""
    table = read_table(log)
    forecasts = forecasts_in(table, "label", ForecastColumns())
    judge_log(
        read_log(table, Columns(), forecasts, (), ["site"])[0], MonitorRules(), store=site.store
    )
    command = [sys.executable, "-m", "triagewatch", "console", "--port", str(free_port())]
    with (
        subprocess.Popen(
            command, env=site.environment(), stdout=subprocess.PIPE, text=True
        ) as console,
        sync_playwright() as playwright,
    ):
        try:
            link = console.stdout.readline().strip()
            page, seconds = playwright.chromium.launch(executable_path=chromium()).new_page(), {}
            page.goto(link)
            incident = re.findall(r'href="(incident-\w+)"', page.content())[0]
            for view in (*VIEWS, incident):
                started = time.perf_counter()
                page.goto(link.partition("?")[0] + view)
                seconds[view.partition("-")[0]] = time.perf_counter() - started
        finally:
            console.terminate()
    return seconds


def main() -> None:
    with TemporaryDirectory() as folder, servers() as new_stage:
        log, page = write_log(Path(folder) / "log.csv"), Path(folder) / "report.html"
        cost = triagewatch("monitor", log, "--by", "site", "--report", page)
        size, loads = page.stat().st_size / 1e6, page_loads(new_stage(), log)
    rows = [(view, f"{seconds:.2f}") for view, seconds in loads.items()]
    report.table(f"{OUTCOMES:,} outcomes of {VERSIONS} models", ("page", "seconds to load"), rows)
    report.target(
        "a page in under a second", f"{max(loads.values()):.2f} s", max(loads.values()) < 1
    )
    report.target("the report under 5 MB", f"{size:.2f} MB, in {cost.seconds:.1f} s", size < 5)


if __name__ == "__main__":
    main()
