import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import requests
from fhir.resources.R4B import get_fhir_model_class

from schemas.limits import MAX_RECORD_BYTES
from tests.live.site import Site
from tests.schemas.ehr.fhir.test_risk_assessment import REQUEST
from tests.servers.ports import free_port
from tests.streams.intake.feed import ACUITY, acuity, adt, complaint
from triagewatch.settings import Settings

pytestmark = pytest.mark.xdist_group("api")

TOKEN = "a-secret-for-the-api"
MILD, GRAVE = "Mild itchy rash for a month.", "Severe crushing chest pain at rest."
RULES = Settings(blind_share=0.5).inference_rules


def an_id(start, blind=False, within="{}"):
    numbers = (f"{start}{n}" for n in range(99))
    return next(each for each in numbers if RULES.is_blind(within.format(each)) == blind)


class Api:
    def __init__(self, site):
        self.site, self.port = site, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.inference = site.start("inference", blind_share=0.5, threads=1)
        self.start()

    def start(self):
        self.process = self.site.launch(
            "serve", "--port", self.port, api_token=TOKEN, hl7_label=ACUITY
        )
        self.site.wait_for(lambda: self.listening and self.site.workers("inference"))

    @property
    def listening(self):
        sockets = psutil.Process(self.process.pid).net_connections()
        return [tuple(each.laddr) for each in sockets if each.status == "LISTEN"]

    def ask(self, path, body=None, token=TOKEN, **headers):
        data = json.dumps(body) if isinstance(body, dict) else body
        with requests.Session() as session:
            session.trust_env = False
            headers["Authorization"] = f"Bearer {token}"
            return session.request(
                "POST" if data else "GET", self.url + path, data=data, headers=headers
            )

    def answer(self, body):
        """On a busy machine it may have to be asked for again."""
        response = self.ask("/referrals", body)
        while response.status_code == 202:
            response = self.ask(response.headers["Location"])
        assert response.status_code == 200, response.text
        return response.json()


@pytest.fixture(scope="module")
def api(tmp_path_factory, kafka_address, redis_url, model_folder):
    with closing(Site(tmp_path_factory.mktemp("api"), kafka_address, redis_url)) as site:
        site.create_topics()
        site.command("models", "add", model_folder)
        api = Api(site)
        yield api
        site.stop(api.process)
        assert not re.search(f"zebra|chest|{TOKEN}| ERROR serve streams", site.log)


def test_each_referral_gets_the_prediction_that_is_on_the_topic(api):
    ids = [an_id(f"ward {n}/%2F é") for n in range(20)]
    bodies = [
        {"referral_id": id_, "text": (MILD, GRAVE)[n % 2], "name": "zebra"}
        for n, id_ in enumerate(ids)
    ]
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(api.answer, bodies))
    assert [each["probabilities"] for each in answers] == [
        each["probabilities"] for each in api.site.predictions(ids)
    ]
    assert answers[0]["level"] != answers[1]["level"]
    assert "zebra" not in str(api.site.read("referrals"))
    assert api.listening == [("127.0.0.1", api.port)]


def test_a_blind_or_unreadable_referral_gets_no_level(api):
    blind = api.answer({"referral_id": (id_ := an_id("B", blind=True)), "text": GRAVE})
    assert blind["blind"]
    assert api.site.predictions([id_])[0]["predicted"]
    as_fhir = api.ask(f"/predictions/{id_}", Accept="application/fhir+json").text
    assert not re.search("urgent|soon|routine", json.dumps(blind) + as_fhir)
    empty = api.answer({"referral_id": an_id("E"), "text": ""})
    assert (empty["level"], bool(empty["needs_manual_triage"])) == (None, True)


def test_hl7_updates_resends_and_labels(api):
    visit = an_id("V", within="EHR/North/{}")
    first = api.answer(adt("A04", 0, complaint(MILD), visit=visit))
    second = api.answer(update := adt("A08", 1, complaint(GRAVE), visit=visit))
    assert first["level"] != second["level"]
    for no_news in (update, adt("A08", 2, complaint(GRAVE), visit=visit)):
        assert api.answer(no_news) == second
    on_a_ward = api.ask("/referrals", adt("A02", 3, visit="ward", patient_class="I"))
    assert on_a_ward.status_code == 204
    assert "no known referral" in on_a_ward.headers["Triagewatch-Left-Out"]
    assert api.ask("/labels", adt("A08", 4, acuity("soon"), visit=visit)).json() == {"labels": 1}
    assert api.ask("/labels", {"referral_id": "L", "label": "urgent"}).json() == {"labels": 1}
    assert {"soon", "urgent"} <= {each["label"] for each in api.site.read("labels")}
    assert "hl7_label" in api.ask("/labels", update).json()["detail"]
    assert not re.search("MRN77|SURNAME", str(api.site.read("referrals")))


def test_fhir_is_answered_in_valid_fhir(api):
    def request(number):
        identifier = {"system": "urn:oid:1.2", "value": number}
        return REQUEST | {"id": number, "identifier": [identifier], "reasonCode": [{"text": GRAVE}]}

    number = an_id("F", within="urn:oid:1.2|{}")
    made = api.answer(request(number))
    (prediction,) = api.site.predictions([f"urn:oid:1.2|{number}"])
    assert made["prediction"][0]["outcome"]["text"] == prediction["predicted"]
    entries = [{"resource": request(each)} for each in ("x", "y")]
    several = api.ask(
        "/referrals", {"resourceType": "Bundle", "type": "collection", "entry": entries}
    )
    refused = api.ask("/referrals", {"resourceType": "Patient"})
    assert (several.status_code, len(several.json()["issue"]), refused.status_code) == (202, 2, 400)
    for resource in (made, several.json(), refused.json()):
        get_fhir_model_class(resource["resourceType"]).model_validate(resource)


def test_what_is_refused_is_named_and_not_stored(api):
    before, referral = len(api.site.read("referrals")), {"referral_id": "a", "text": "zebra"}
    refusals = [
        (api.ask("/referrals", referral, token="wrong"), 401),
        (api.ask("/predictions/a", token=""), 401),
        (api.ask("/predictions/unknown"), 404),
        (api.ask("/referrals", {"referral_id": "a", "note": "zebra"}), 400),
        (api.ask("/referrals", "<zebra/>"), 400),
        (api.ask("/referrals", adt("A04", 0, complaint("zebra")) + adt("A04", 0, visit="")), 400),
        (api.ask("/referrals", "z" * (MAX_RECORD_BYTES + 1)), 413),
        (api.ask("/referrals", iter([b"z" * MAX_RECORD_BYTES, b"z"])), 413),
    ]
    assert [each.json()["status"] for each, _ in refusals] == [status for _, status in refusals]
    assert not any("zebra" in each.text for each, _ in refusals)
    assert len(api.site.read("referrals")) == before


def test_a_slow_amendment_is_never_answered_with_the_earlier_prediction(api):
    first = api.answer({"referral_id": (id_ := an_id("slow/")), "text": MILD})
    api.inference.send_signal(signal.SIGSTOP)
    try:
        slow = api.ask("/referrals", {"referral_id": id_, "text": GRAVE})
        assert slow.status_code == api.ask(f"/predictions/{id_}").status_code == 202
    finally:
        api.inference.send_signal(signal.SIGCONT)
    api.site.stop(api.process)
    api.start()
    api.site.wait_for(lambda: api.ask(slow.headers["Location"]).status_code == 200)
    assert api.ask(slow.headers["Location"]).json()["level"] not in (None, first["level"])


def test_schemathesis_finds_it_true_to_its_document(api):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--seed", "1", "--max-examples", "20"]
    command += ["--phases", "examples,fuzzing", "--generation-database", "none"]
    command += ["--suppress-health-check", "too_slow"]
    # No schema can say which strings are HL7, or that 1 is a time in 1970.
    command += ["--exclude-checks", "positive_data_acceptance,negative_data_rejection"]
    done = subprocess.run(command, cwd=api.site.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
