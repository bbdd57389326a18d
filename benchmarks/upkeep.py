"""The safety report, `doctor` and `archive rebuild`, on a month's referrals and ten times that."""

from datetime import UTC, datetime, timedelta

from benchmarks.harness import report
from benchmarks.harness.commands import triagewatch
from benchmarks.harness.live_site import LiveSite, servers, wait_until
from benchmarks.inputs import data
from classifier.cases import Note

SIZES = 10_000, 100_000


def timings(site: LiveSite, notes: list[Note], referrals: int) -> list[str]:
    site.publish(site.outcomes(referrals, days_ago=2, notes=notes))
    with site.running("retrain"):
        ends = site.cluster.ends([site.topics.referrals, site.topics.labels])
        wait_until(lambda: ends.items() <= site.cluster.committed("retrain").items(), every=1)
    settings = {"kafka": site.kafka, "redis": site.redis_url, "prefix": site.prefix}
    settings["home"] = str(site.home)
    with site.running("monitor"):
        wait_until(lambda: site.store.state().counts.judged == referrals, every=1)
        first = f"{datetime.now(UTC) - timedelta(7):%Y-%m-%d}"
        costs = [
            triagewatch("report", "--from", first, "--out", site.home / "report.html", **settings),
            triagewatch("incidents", "list", **settings),
            triagewatch("doctor", **settings),
        ]
    with (site.home / "cases.sqlite").open("r+b") as archive:
        archive.write(bytes(512))
    costs.append(triagewatch("archive", "rebuild", **settings))
    assert f"{referrals:,} notes" in costs[-1].output
    return [f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB" for cost in costs]


def main() -> None:
    folder, _ = data.arguments(__doc__, ["upkeep"])
    notes = [case.note for case in data.neiss(folder)]
    with servers() as new_site:
        rows = [(f"{size:,}", *timings(new_site(), notes, size)) for size in SIZES]
    columns = "referrals", "report", "incidents list", "doctor", "archive rebuild"
    report.table("Upkeep", columns, rows)


if __name__ == "__main__":
    main()
