"""The console in a browser, on the monitor's real logic and a real registry."""

import threading
from datetime import UTC

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from streams.monitoring.rules import MonitorRules
from streams.registry.author import Author
from streams.registry.registry import Registry
from tests.browser import assert_fits_a_phone
from tests.servers.ports import LOOPBACK, free_port
from tests.streams.monitoring.rig import TOPICS, Rig
from tests.streams.registry.test_registry import evidence
from triagewatch.console.app import console_app
from triagewatch.console.pages import VIEWS
from triagewatch.console.reports import snapshot_of_file

SECRET = "a secret of some length"
FITTING = "3333333332" * 30


class Clinic:
    rules, zone = MonitorRules(), UTC

    def __init__(self, home, model):
        self.rig, self.seen = Rig(), 0
        self.registry = Registry(home, clock=lambda: self.rig.now)
        self.first = self.registry.add(model, Author("the engineer"))

    def see(self, labels, site=lambda number: "north", probabilities=(0.001, 0.099, 0.9)):
        for label in labels:
            self.rig.now += 600
            self.seen += 1
            answer = {
                "model_version": self.registry.audit_log().live,
                "probabilities": dict(zip("123", probabilities, strict=True)),
                "groups": {"site": site(self.seen)},
            }
            self.rig.predict(self.seen, received=self.rig.now, **answer)
            self.rig.label(self.seen, label)
        self.rig.run(100)

    def snapshot(self):
        return snapshot_of_file("a test", self.rig.store, self.registry)

    def follow_decision(self):
        pass


@pytest.fixture
def clinic(tmp_path, model_folder, page):
    clinic = Clinic(tmp_path / "home", model_folder)
    server = make_server(LOOPBACK, free_port(), console_app(clinic, SECRET), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    page.goto(f"http://{LOOPBACK}:{server.port}/?token={SECRET}")
    yield clinic
    server.shutdown()


def go(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def fill(page, region, name="The lead"):
    card = page.get_by_role("region", name=region).first
    for summary in card.locator("summary").all():
        summary.click()
    card.get_by_label("Your name").fill(name)
    card.get_by_label("Reason").fill("A reason")
    return card


def figure(page, name):
    return page.locator(".figures > div").filter(has_text=name).first


def test_now_has_todays_figures_and_the_incident_its_worst_cases_first(clinic, page):
    clinic.see(FITTING + "2" * 30)
    clinic.see("2221" * 34)
    go(page, "Now")
    expect(page.get_by_role("status")).to_contain_text("with 34 under-triaged by two levels")
    go(page, "See what changed")
    expect(figure(page, "By two levels")).to_contain_text("34 of")
    assert page.locator("[data-column='Levels under']").all_inner_texts() == ["2"] * 10


def test_an_incident_in_one_group_leads_with_that_groups_figures(clinic, page):
    def site(number):
        return "south" if number % 20 == 1 else "north"

    clinic.see(FITTING * 2, site)
    clinic.see(("1" + "3" * 19) * 20, site)
    go(page, "Now")
    for _ in ("on Now", "on the incident's page"):
        expect(page.locator(".lead").first).to_contain_text("site = south")
        expect(figure(page, "Agreed").locator(".number")).to_have_text("0%")
        expect(figure(page, "Agreed")).to_contain_text("Before: 100%")
        assert_fits_a_phone(page)
        go(page, "See what changed" if "overview" in page.url else "Incidents")


def test_a_rare_miss_has_its_digits_and_its_counts(clinic, page):
    clinic.see(("3" * 249 + "1") * 2, probabilities=(0.004, 0.001, 0.995))
    go(page, "Now")
    expect(figure(page, "Under-triaged")).to_contain_text("0.4%2 of 500")
    expect(figure(page, "Most urgent cases missed")).to_contain_text("100%2 of 2")


def test_any_earlier_model_can_come_back_and_every_page_reads_true(clinic, page, another_model):
    registry, first = clinic.registry, clinic.first
    clinic.see(FITTING + "2" * 200)
    second = registry.add(another_model(), Author("the scientist"), evidence(first))
    go(page, "Models")
    card = fill(page, "Candidate", name="\u202eThe lead")
    form = card.locator("form").evaluate("form => Object.fromEntries(new FormData(form))")
    page.request.post(page.url, form=form | {"action": "approve"})  # the first of two clicks
    card.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("status")).to_contain_text(f"Recorded. Approved model {second}")
    assert [step.action for step in registry.audit_log().steps_of(second)].count("approved") == 1
    assert "\u202e" not in page.content()
    clinic.see(FITTING)

    go(page, "Models")
    card = fill(page, "Earlier model")
    expect(card).to_contain_text("never resolved")
    expect(card).to_contain_text("270 of 500")
    card.get_by_role("button", name="Roll back").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    expect(card.get_by_label("Reason")).to_have_value("A reason")
    assert registry.audit_log().live == second
    card.get_by_role("checkbox").check()
    card.get_by_role("button", name="Roll back").click()
    clinic.see("2" * 100)

    fill(page, "Model in use").get_by_role("button", name="Suspend the model").click()
    for view in (*VIEWS.values(), "Report", "Now", "See what changed"):
        go(page, view)
        expect(page.locator("main")).to_contain_text("The model is suspended")
        assert_fits_a_phone(page)
    go(page, "Models")
    card = fill(page, "Model in use")
    card.get_by_role("checkbox").check()
    card.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("region", name="Audit log")).to_contain_text(f"Resumed model {first}")
    fill(page, f"Earlier model {second}").get_by_role("button", name="Make it live").click()
    expect(page.get_by_role("status")).to_contain_text(f"Model {second} is live")

    go(page, "Timeline")
    expect(page.get_by_role("list", name="Key to the charts")).to_contain_text(f"B: Model {second}")
    events = page.get_by_role("list", name="Events")
    for text in (f"Alarm for model {first}", "Raised by: Override check", "Rolled back", "2025"):
        expect(events).to_contain_text(text)


def test_harm_without_an_incident_reaches_the_report_and_ends_at_a_takeover(
    clinic, page, another_model
):
    clinic.see(FITTING * 4)
    clinic.see("332132" * 60, probabilities=(1 / 6, 1 / 3, 1 / 2))
    assert clinic.rig.story[-1] == ("warning", "degraded")
    address, lead = page.url, Author("the lead")
    step = clinic.registry.approve(clinic.registry.add(another_model(), lead), lead)
    clinic.rig.send(TOPICS.models, clinic.registry.audit_log().steps[-1].encode())
    clinic.see(FITTING[:50])
    assert clinic.rig.read(TOPICS.drift)[-1]["taken_over_by"] == step.model_version
    for view in ("safety?month=2025-06", "incidents", "timeline"):
        page.goto(address.replace("overview", view))
        expect(page.locator("main")).to_contain_text("were under-triaged, against 10%")


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("month=2025-06", "1 Jun 2025 to 30 Jun 2025"),
        ("", "No referral is on record"),
        ("from=2025-06-01&to=2025-06-20", "record of referrals begins on 15 Jun 2025"),
        ("from=03/04/2025", "with the year first"),
        ("from=2025-06-02&to=2025-06-01", "is after the last"),
        ("month=9999-12", "with the year first"),
    ],
)
def test_the_safety_report_says_what_it_covers(clinic, page, query, said):
    clinic.see(FITTING[:50])
    page.goto(page.url.replace("overview", f"safety?{query}"))
    expect(page.locator("main")).to_contain_text(said)
    assert_fits_a_phone(page)
    page.emulate_media(media="print")
    expect(page.locator("form")).to_be_hidden()
