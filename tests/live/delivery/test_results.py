import json
import re
import time
from datetime import UTC, datetime

from tests.live.test_ehr import block, exchange
from tests.servers.hapi.receiver import HapiReceiver
from tests.servers.ports import free_port
from tests.streams.intake import feed
from tests.streams.intake.feed import adt, complaint, ref
from triagewatch.settings import Settings

MILD, GRAVE = "Mild itchy rash for a month.", "Severe crushing chest pain at rest."


def test_results_reach_hapi_in_order_through_a_refusal_an_outage_and_a_kill(
    site, running, model_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(feed, "OPENED", datetime.now(UTC))
    ehr, port = HapiReceiver(tmp_path / "ehr"), free_port()
    (tmp_path / "site.toml").write_text(
        f'results_to = "mllp://{ehr.address}"\nresults_patient_number = true\nblind_share = 0.5'
    )
    site.environment["TRIAGEWATCH_CONFIG"] = str(tmp_path / "site.toml")
    rules = Settings(blind_share=0.5).inference_rules

    def number(start, blind=False, sender="EHR/North/H"):
        numbers = (f"{start}{n}" for n in range(99))
        return next(each for each in numbers if rules.is_blind(f"{sender}/{each}") == blind)

    def visit(event, minute, number, *segments):
        sent = adt(event, minute, *segments, visit=f"{number}^^^H")
        assert exchange(port, block(sent))[0][0] == "AA"

    def has_caught_up():
        return site.status()["lag_by_service"]["results"] == 0

    def wait_for_results(count):
        return site.wait_for(lambda: len(ehr.results) >= count and ehr.results)

    site.command("models", "add", model_folder)
    site.start("inference")
    site.launch("listen", "--port", port)
    results = site.start("results")
    site.wait_for(lambda: "listening for MLLP" in site.log)
    amended, refused, slow = map(number, ("V", "REFUSE", "HANG"))
    site.send("referrals", [{"referral_id": "old", "text": " "}], times=[time.time() - 86_400])
    site.send("predictions", [{"referral_id": "theirs", "needs_manual_triage": "none"}])
    visit("A04", 0, number("B", blind=True), complaint(GRAVE))
    visit("A04", 1, amended)
    site.predictions([f"EHR/North/H/{amended}"])
    visit("A08", 2, amended, complaint(MILD))
    visit("A08", 3, amended, complaint(GRAVE))
    visit("A04", 4, refused, complaint(MILD))
    referral = number("R", sender="GP/North")
    exchange(port, block(ref("I12", 5, reason=MILD).replace("R1", referral)))
    site.wait_for(lambda: "waiting for the receiver" in site.log)

    with running(ehr):
        first = wait_for_results(5)
        made = [p for p in site.read("predictions") if p["referral_id"].endswith(amended)]
        own = [each for each in first if each["visit"] == amended]
        assert [each["level"] for each in own] == ["MANUAL", *(p["predicted"] for p in made[1:])]
        assert {(each["to"], each["authority"], each["patient"]) for each in own} == {
            ("EHR", "H", "MRN77")
        }
        assert all("machine suggestion" in each["words"] for each in first)
        assert {each["visit"] or each["referral"] for each in first} == {amended, refused, referral}

        site.wait_for(has_caught_up)
        visit("A04", 6, slow, complaint(MILD))
        unanswered = wait_for_results(6)[5]
        results.kill()
        ehr.answer_all()
        site.start("results")
        assert wait_for_results(7)[6] == unanswered
        letter = json.loads(site.command("dead-letters", "list", "--json"))
        assert letter["reason"] == "the receiver refused its result (AE, error 204)"
        site.command("dead-letters", "resubmit")
        assert wait_for_results(8)[7:] == [each for each in first if each["visit"] == refused]
        site.wait_for(has_caught_up)
        assert len(ehr.results) == 8

    elsewhere = [
        record.value for topic in ("predictions", "dead-letters") for record in site.records(topic)
    ]
    assert not re.search("MRN77|zebra|chest", site.log + str(elsewhere))
    assert "too old" in site.log
