import json
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import Error, expect

from schemas import DeadLetter
from tests.browser import assert_fits_a_phone
from triagewatch.console.pages import VIEWS
from triagewatch.demo.synthetic import generate_referrals, revised_policy, usual_policy

MARKUP = '<img src="x" onerror="alert(1)">'


def send_cases(site, referrals, policy):
    messages = [
        {
            "referral_id": MARKUP + r.referral_id,
            "text": f"{r.text} zebra",
            "attributes": {"site": MARKUP},
        }
        for r in referrals
    ]
    site.send("referrals", messages)
    site.send(
        "labels", [{"referral_id": MARKUP + r.referral_id, "label": policy(r)} for r in referrals]
    )


def go(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def wait_to_see(site, page, text):
    def is_there():
        try:
            page.reload()
        except Error as error:
            if "ERR_ABORTED" not in error.message:
                raise
            return False  # the overview reloads itself each minute, which cuts ours short
        return text in page.inner_text("main")

    site.wait_for(is_there, pause=1)


@pytest.mark.early
def test_a_clinician_goes_from_the_alarm_to_an_approval_and_a_rollback(site, model_folder, page):
    referrals = generate_referrals(520, seed=11)
    with site.console() as link:
        page.goto(link)
        assert "token" not in page.url
        wait_to_see(site, page, "The monitor has never run")

        site.command("models", "add", model_folder)
        first = site.status()["model_version"]
        services = site.start("all", subgroups="site")
        send_cases(site, referrals[:220], usual_policy)
        wait_to_see(site, page, "Yes. No drift is seen")
        send_cases(site, referrals[220:], revised_policy)
        site.send("labels", [b"zebra"])
        site.wait_for_training(lambda: len(site.trained()) > 1)
        wait_to_see(site, page, "1 message could not be used")
        expect(page.get_by_role("status")).to_contain_text("No. The model does not fit")

        go(page, "See what changed")
        expect(page.get_by_role("region", name="Referrals", exact=True)).to_contain_text(MARKUP)
        expect(page.get_by_role("region", name="Groups")).to_contain_text(MARKUP)
        incident = page.url
        page.get_by_label("Your name").fill("The nurse")
        page.get_by_label("Note").fill("Asking the ward")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.get_by_role("status").last).to_contain_text("Recorded. Acknowledged")
        listed = json.loads(site.command("incidents", "list", "--json").splitlines()[0])
        assert (listed["status"], listed["acknowledgements"][0]["by"]) == ("open", "The nurse")
        site.command("incidents", "acknowledge", listed["incident_id"][:6], "--note", "It is meant")
        assert "It is meant" in site.command("incidents", "list")
        go(page, "Compare and decide")
        page.get_by_label("Your name").first.focus()
        for keys in (f"The lead {MARKUP}", "\n", "\t", "A new pathway", "\t", "\n"):
            page.keyboard.press("Tab") if keys == "\t" else page.keyboard.type(keys)
        expect(page.get_by_role("status").last).to_contain_text("Recorded.")
        second = site.status()["model_version"]
        assert second != first
        go(page, "Now")
        wait_to_see(site, page, "checked against 0 decisions")

        go(page, "Models")
        assert "never resolved" in site.attempt("models", "rollback").stderr
        page.get_by_text("Roll back to this model").click()
        page.get_by_label("Your name").last.fill("The lead")
        page.get_by_label("Reason").last.fill("It was not meant")
        page.get_by_role("checkbox").last.check()
        page.get_by_role("button", name="Roll back").click()
        # Until the monitor hears of the rollback, a notice above this one says so.
        expect(page.get_by_role("status").last).to_contain_text(f"Model {first} is live")
        go(page, "Now")
        wait_to_see(site, page, "No. The model does not fit")
        steps = json.loads(site.command("models", "show", second, "--json"))["steps"]
        assert (f"The lead {MARKUP}", "A new pathway") in [(s["by"], s["reason"]) for s in steps]

        since = f"{datetime.now(UTC) - timedelta(1):%Y-%m-%d}"
        site.command("report", "--from", since)
        page.goto((site.folder / "safety-report.html").as_uri())
        expect(page.get_by_role("row", name="In all")).to_contain_text("520")
        expect(page.get_by_role("region", name="Incidents")).to_contain_text("Asking the ward")
        expect(page.get_by_role("region", name="Approvals")).to_contain_text("A new pathway")
        assert "zebra" not in page.content()

        page.goto(link.partition("?")[0] + "pipeline")
        site.stop(services)
        expect(page.locator(".bad .number")).to_have_count(3, timeout=60_000)  # with no reload
        for address in (incident, *(link.partition("?")[0] + view for view in VIEWS)):
            page.goto(address)
            assert "zebra" not in page.content()
            assert_fits_a_phone(page)


def test_with_redis_down_every_page_says_so(site, own_redis, page):
    own_redis.stop()
    with site.console(redis=own_redis.url) as link:
        page.goto(link)
        for title in VIEWS.values():
            go(page, title)
            expect(page.get_by_role("status")).to_contain_text("findings cannot be read")


def test_every_dead_letter_is_accounted_for_with_referrals_first(site, page):
    def letter(topic, offset, reason):
        topic = f"{site.prefix}.{topic}"
        return DeadLetter(topic=topic, partition=0, offset=offset, reason=reason).encode()

    cut_short = "Invalid JSON: EOF while parsing a string at line 1 column {}"
    site.send("dead-letters", [letter("referrals", n, cut_short.format(n)) for n in range(3)] * 2)
    site.send("dead-letters", [letter("labels", n, f"reason {n % 25}") for n in range(2500)])
    with site.console() as link:
        page.goto(link)
        wait_to_see(site, page, "2,503 messages could not be used, among them 3 referrals")
        go(page, "See why")
        referrals, labels = page.get_by_role("region", name="Dead letters").all()
        assert referrals.locator("td").all_inner_texts() == ["3"]
        assert labels.locator("td").all_inner_texts() == ["100"] * 10 + ["1,500"]
        site.command("dead-letters", "dismiss")
        wait_to_see(site, page, "None are waiting")
