from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import expect

from tests.browser import assert_fits_a_phone
from tests.models import synthetic_cases

ODD = ["<b>a</b>", "$x^$", "{{ 7*7 }}"]


def write_log(changed=True, **columns):
    chance = np.random.default_rng(0)
    rows = chance.dirichlet([0.4] * 3, 3000)
    labels = chance.multinomial(1, rows).argmax(axis=1)
    labels[2500:] = 0 if changed else labels[2500:]
    probabilities = {f"p_{name}": rows[:, number] for number, name in enumerate(ODD)}
    ids = [f"<i>{number}" for number in range(len(rows))]
    table = {"referral_id": ids, "label": np.take(ODD, labels), "note": "zebra", **probabilities}
    pl.DataFrame(table | columns).write_csv("log.csv")


def open_report(page, triagewatch, *arguments):
    result = triagewatch(*arguments, "--report", "report.html")
    assert result.status == 0, result.err
    page.goto(Path("report.html").absolute().as_uri())
    assert_fits_a_phone(page)


def test_a_report_has_the_incident_with_users_text_as_text(page, triagewatch):
    write_log()
    open_report(page, triagewatch, "monitor", "log.csv", "--urgency", ",".join(ODD))
    expect(page.get_by_role("status")).to_contain_text("No. The model does not fit")
    page.get_by_role("link", name="See what changed").click()
    incident = page.locator(":target")
    for name in ODD:
        expect(incident.get_by_role("region", name="Since")).to_contain_text(name)
    ids = (
        incident.get_by_role("region", name="Referrals", exact=True)
        .locator("code")
        .all_inner_texts()
    )
    assert len(ids) == 10
    assert all(int(each.removeprefix("<i>")) >= 2490 for each in ids)
    assert "zebra" not in page.content()
    assert page.locator("form").count() == 0


def test_a_model_that_another_followed_is_not_the_answer(page, triagewatch):
    write_log(model_version=["old"] * 2950 + ["new"] * 50)
    open_report(page, triagewatch, "monitor", "log.csv")
    expect(page.locator("#incidents")).to_contain_text("Model replaced")


def test_a_steady_log_looks_healthy_and_an_unlabelled_one_does_not(page, triagewatch):
    write_log(changed=False)
    open_report(page, triagewatch, "monitor", "log.csv")
    expect(page.get_by_role("status")).to_contain_text("Yes.")
    write_log(label=None)
    open_report(page, triagewatch, "monitor", "log.csv")
    expect(page.get_by_role("status")).to_contain_text("Cannot tell")


def test_a_report_never_replaces_its_input(triagewatch):
    write_log()
    assert triagewatch("monitor", "log.csv", "--report", "log.csv").status == 2
    assert pl.read_csv("log.csv").height == 3000


def test_evidence_and_replay_reports_agree_with_the_figures(page, triagewatch, model_folder):
    cases = synthetic_cases(200, seed=5)
    rows = [
        (f"{case.note.text} zebra", case.label, case.note.attributes["sex"], "soon")
        for case in cases
    ]
    pl.DataFrame(rows, ["text", "label", "sex", "nurse"], orient="row").write_csv("cases.csv")
    options = "cases.csv", "--model", model_folder
    accuracy = triagewatch("evaluate", *options, "--json").json[0]["accuracy"]
    for command in (("evaluate", "--by", "sex", "--compare", "nurse"), ("replay", "--no-retrain")):
        open_report(page, triagewatch, *command, *options)
        expect(page.locator(".number").first).to_have_text(f"{accuracy:.0%}")
        assert "zebra" not in page.content()
