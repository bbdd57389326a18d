"""An edited, older, damaged or foreign home folder, with the real services."""

import json
import shutil
import sqlite3
from contextlib import closing
from itertools import count

import pytest

from tests.live.site import Site
from tests.live.traffic import Traffic

NUMBERS = count()


def answer(site):
    site.send(
        "referrals", [{"referral_id": (id_ := f"probe-{next(NUMBERS)}"), "text": "chest pain"}]
    )
    (prediction,) = site.predictions([id_])
    return prediction["needs_manual_triage"] or prediction["model_version"]


def refusal_of(site, role, **settings):
    start = len(site.log)
    assert site.start(role, **settings).wait(120) == 2
    return " ".join(site.log[start:].split())


def failed_checks(site):
    findings = map(json.loads, site.attempt("doctor", "--json").stdout.splitlines())
    return {each["check"]: each["detail"] for each in findings if each["result"] == "failed"}


def test_an_older_home_folder_serves_nothing_until_it_is_restored(site, model_folder):
    home, backup = site.folder / "home", site.folder / "backup"
    site.command("models", "add", model_folder)
    site.start("inference")
    version = answer(site)
    shutil.copytree(home, backup)
    site.command("models", "suspend", "--by", "the lead")
    site.wait_for_message("models", action="suspended")

    shutil.copytree(backup, home, dirs_exist_ok=True)
    assert answer(site) == "the audit log cannot be trusted"
    assert "older than the models topic" in failed_checks(site)["Audit log"]
    assert site.poll()["answer"] != "yes"
    assert "cannot be trusted" in site.attempt("models", "approve", version).stderr

    assert "the lead" in site.command("restore", "--reason", "A disk failed")
    assert site.wait_for_message("models", action="restored")["reason"] == "A disk failed"
    assert answer(site) == "no model is live"
    site.command("models", "approve", version)
    assert answer(site) == version
    assert site.wait_for_message("models", action="resumed")["login"]


def test_parts_of_two_sites_are_refused(site, model_folder, own_kafka):
    site.command("models", "add", model_folder)
    services = site.start("inference"), site.start("monitor")
    version = answer(site)
    site.wait_for(lambda: site.poll()["counts"]["predictions"])
    site.stop(*services)
    site.command("models", "suspend")  # with no service to announce it

    (site.folder / "elsewhere").mkdir()
    with closing(Site(site.folder / "elsewhere", own_kafka.address, site.redis_url)) as other:
        other.prefix = other.environment["TRIAGEWATCH_PREFIX"] = site.prefix
        for command in (("add", model_folder), ("suspend",)):
            assert "changes nothing at the site" in other.attempt("models", *command).stderr
        assert "not the home folder" in refusal_of(site, "inference", home=other.folder / "home")
        assert "no audit log" in refusal_of(site, "retrain", home=site.folder / "empty")
        assert f"of the prefix {site.prefix}" in refusal_of(
            site, "inference", prefix=f"{site.prefix}-2"
        )
        (other.folder / "services.log").touch()
        assert "Redis keys" in refusal_of(other, "monitor")
        assert "add --yes" in other.attempt("restore").stderr
    assert {step["model_version"] for step in site.read("models")} == {version}
    assert len(site.read("models")) == 4


@pytest.mark.early
def test_a_damaged_archive_stops_no_prediction_and_is_rebuilt(site, model_folder):
    traffic, archive = Traffic(site), site.folder / "home" / "cases.sqlite"
    site.command("models", "add", model_folder)
    services = site.start("all")
    traffic.send(300)
    site.send("referrals", [{"referral_id": "erased", "text": "a zebra bite"}])
    site.wait_for(lambda: archive.exists() and b"zebra" in archive.read_bytes())
    site.command("erase", "erased")
    traffic.assert_each_is_archived_once()

    with closing(sqlite3.connect(archive)) as db:
        (page,) = db.execute(
            "SELECT rootpage FROM sqlite_schema WHERE name = 'revisions'"
        ).fetchone()
    with archive.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 4096)
    assert str(archive) in failed_checks(site)["Archive"]
    site.wait_for(lambda: f"{archive} is damaged" in site.log)
    traffic.send(20)
    site.wait_for(lambda: not traffic.unanswered)
    assert any(str(archive) in reason for reason in site.poll()["reasons"])

    site.command("archive", "rebuild")
    site.wait_for(lambda: "reading again what the archive lacks" in site.log)
    site.wait_for(lambda: site.workers("retrain"))
    traffic.assert_each_is_archived_once()
    assert services.poll() is None
    assert failed_checks(site) == {}
    assert not any(b"zebra" in file.read_bytes() for file in archive.parent.glob("*cases*"))
