import json
import re
import socket
import sqlite3
import ssl
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest

from schemas.ehr.hl7.message import BLOCK_END as END
from schemas.ehr.hl7.message import BLOCK_START as START
from streams.archive.archive import Archive
from streams.intake.connections import MAX_CONNECTIONS
from streams.intake.mllp import MAX_MESSAGE_BYTES
from streams.kafka.topics import ROLES
from tests.live.site import COMMAND, Site
from tests.schemas.ehr.fhir.test_referrals import OTHERS, REQUEST, TASK, bundle
from tests.schemas.ehr.hl7.test_referrals import ACUITY, PATIENT, message
from tests.servers.certificates import Certificates
from tests.servers.hapi.sender import Hapi
from tests.servers.ports import LOOPBACK, free_port
from tests.streams.intake.feed import acuity, adt, complaint

NOTE = "zebra bite and chest pain"
PRIVATE = re.compile("SURNAME|GIVEN|MRN77|STREET|STAT")
LABEL = "OBX|1|ST|11283-9^Acuity^LN||soon||||||F"

shares_the_listener = pytest.mark.xdist_group("listener")


def referral(number, *segments, kind="REF^I12^REF_I12"):
    sent = message(f"RF1|P|S^STAT||||{number}", PATIENT, f"NTE|1||{NOTE}", *segments, kind=kind)
    return sent.replace("|C1|", f"|C{number}|")


def block(text):
    return START + text.encode() + END


def answers(connection, count=1):
    """MSA-1, MSA-2 and any error code of each."""
    received = b""
    while received.count(END) < count and (more := connection.recv(4096)):
        received += more
    return re.findall(r"MSA\|(\w+)\|(\w*)(?:[^\r]*\rERR\|[^|]*\|[^|]*\|(\d+))?", received.decode())


def exchange(port, content, tls=None):
    connection = socket.create_connection((LOOPBACK, port), timeout=30)
    with tls.wrap_socket(connection, server_hostname=LOOPBACK) if tls else connection as connection:
        connection.sendall(content)
        return answers(connection)


@contextmanager
def listening(site, *options):
    """Whatever it was sent, it must stop cleanly and have logged nothing about a patient."""
    port = free_port()
    with (site.folder / "services.log").open("ab") as log:
        process = subprocess.Popen(
            [*COMMAND, "listen", "--port", str(port), *options],
            env=site.environment | {"TRIAGEWATCH_HL7_LABEL": ACUITY},
            cwd=site.folder,
            stdout=log,
            stderr=log,
        )
    try:
        site.wait_for(lambda: "listening for MLLP" in site.log, pause=0.1)
        yield port, process
        site.stop(process)
    finally:
        process.kill()
        process.wait()
    assert not re.search(f"zebra|Traceback|{PRIVATE.pattern}", site.log), site.log


@pytest.fixture(scope="module")
def listener(tmp_path_factory, kafka_address, redis_url):
    with (
        closing(Site(tmp_path_factory.mktemp("listen"), kafka_address, redis_url)) as site,
        listening(site) as (port, process),
    ):
        yield site, port, process


@shares_the_listener
def test_an_independent_sender_is_answered_and_only_clinical_fields_reach_kafka(listener, running):
    site, port, _ = listener
    sent = [referral(1, LABEL), referral(""), referral(3, kind="ORM^O01^ORM_O01"), "zebra"]
    with running(Hapi()) as hapi:
        fields = "MSA-1", "MSA-2", "ERR-2-1", "ERR-2-3", "ERR-3-1", "ERR-4"
        assert hapi.send(port, sent, *fields) == [
            ["AA", "C1", "", "", "", ""],
            ["AE", "C", "RF1", "6", "101", "E"],
            ["AA", "C3", "", "", "", ""],
            ["AE", "", "", "", "100", "E"],
        ]
    assert "refused the message C: RF1-6" in site.log
    # With no waiting: AA means that Kafka has them.
    (taken,) = [r for r in site.read("referrals") if r["referral_id"] == "App/North/1"]
    (label,) = site.read("labels")
    assert (taken["text"], taken["attributes"]) == (NOTE, {"site": "North", "age": 74, "sex": "F"})
    assert (label["referral_id"], label["label"]) == ("App/North/1", "soon")
    assert not PRIVATE.search(json.dumps([taken, label]))


@shares_the_listener
def test_messages_are_found_however_tcp_divides_them(listener):
    _, port, _ = listener
    with socket.create_connection((LOOPBACK, port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        whole = block(referral(10))
        for piece in (whole[:1], whole[1:40], whole[40:-1], whole[-1:]):
            connection.sendall(piece)
            time.sleep(0.05)
        assert answers(connection) == [("AA", "C10", "")]
        connection.sendall(block(referral(11)) + b"\n" + block(referral(12)))
        assert answers(connection, 2) == [("AA", "C11", ""), ("AA", "C12", "")]


@shares_the_listener
def test_a_scanned_letter_needs_manual_triage_and_a_message_over_the_limit_is_refused(listener):
    site, port, _ = listener

    def with_scan(number, size):
        return block(referral(number, "OBX|1|ED|PDF||^application^pdf^Base64^" + "A" * size))

    assert exchange(port, with_scan(20, 10_000_000)) == [("AA", "C20", "")]
    assert exchange(port, with_scan(21, MAX_MESSAGE_BYTES + 9_000_000)) == [("AE", "C21", "102")]
    taken = {r["referral_id"]: r for r in site.read("referrals")}
    assert (taken["App/North/20"]["text"], taken.get("App/North/21")) == (NOTE, None)
    assert "could not be read" in taken["App/North/20"]["needs_manual_triage"]


@shares_the_listener
def test_idle_connections_lock_no_sender_out(listener):
    _, port, _ = listener
    with ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection((LOOPBACK, port), timeout=30))

        regular = connect()
        regular.sendall(block(referral(40)))
        assert answers(regular) == [("AA", "C40", "")]
        for number in range(MAX_CONNECTIONS + 20):
            connect().sendall(START * (number % 2))
        assert exchange(port, block(referral(41))) == [("AA", "C41", "")]
        regular.sendall(block(referral(42)))
        assert answers(regular) == [("AA", "C42", "")]


@shares_the_listener
def test_what_is_not_in_an_mllp_block_is_refused(listener):
    assert exchange(listener[1], referral(30).encode()) == [("AE", "", "100")]


@shares_the_listener
def test_it_listens_only_on_loopback_by_default(listener):
    _, port, process = listener
    sockets = psutil.Process(process.pid).net_connections()
    assert [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN] == [(LOOPBACK, port)]


def test_with_tls_only_a_certified_sender_is_heard(tmp_path, kafka_address, redis_url):
    files = Certificates.issue(tmp_path)
    stranger, known = (ssl.create_default_context(cafile=files.authority) for _ in range(2))
    known.load_cert_chain(files.client, files.client_key)
    with (
        closing(Site(tmp_path, kafka_address, redis_url)) as site,
        listening(site, "--cert", files.server, "--client-ca", files.authority) as (port, _),
    ):
        for tls in (None, stranger):
            try:
                heard = exchange(port, block(referral(1)), tls)
            except ssl.SSLError, ConnectionError:
                heard = []
            assert heard == []
        assert exchange(port, block(referral(2)), known) == [("AA", "C2", "")]
        assert [r["referral_id"] for r in site.read("referrals")] == ["App/North/2"]


def test_nothing_is_accepted_while_kafka_is_down(tmp_path, own_kafka, redis_url):
    with (
        closing(Site(tmp_path, own_kafka.address, redis_url)) as site,
        listening(site) as (port, _),
    ):
        assert exchange(port, block(referral(1))) == [("AA", "C1", "")]
        own_kafka.kill()
        for limit in (7, 1):  # the first finds out, and the next need not
            began = time.monotonic()
            assert exchange(port, block(referral(2))) == [("AR", "C2", "207")]
            assert time.monotonic() - began < limit
        own_kafka.start()
        site.wait_for(lambda: exchange(port, block(referral(3))) == [("AA", "C3", "")])
        assert {"App/North/1", "App/North/3"} <= {r["referral_id"] for r in site.read("referrals")}


def test_raw_hl7_and_fhir_are_classified_judged_archived_and_resubmitted(site, model_folder):
    site.environment |= {
        "TRIAGEWATCH_HL7_LABEL": ACUITY,
        "TRIAGEWATCH_FHIR_LABEL": "Task.businessStatus",
    }
    site.command("models", "add", model_folder)
    services = {role: site.start(role, threads=1) for role in ROLES}
    revoked = REQUEST | {"identifier": [], "status": "revoked"}
    task = TASK | {"businessStatus": {"text": "soon"}}
    unmapped = referral("", "ZRF|77")
    hl7 = [referral(1, LABEL), referral(2, kind="REF^I14"), unmapped]
    site.send("referrals", [*map(str.encode, hl7), bundle(REQUEST, task, *OTHERS), revoked])

    labelled = ["App/North/1", "urn:north|123"]
    assert all(prediction["predicted"] for prediction in site.predictions(labelled))
    for prediction in site.predictions(["App/North/2", "ServiceRequest/r1"]):
        assert (prediction["cancelled"], prediction.get("predicted")) == (True, None)
    assert site.settled_counts(judged=2)["judged"] == 2
    with closing(sqlite3.connect(site.folder / "home/cases.sqlite")) as archive:
        query = "SELECT referral_id, text, label FROM revisions JOIN labels USING (referral_id)"
        site.wait_for(lambda: len(set(archive.execute(query))) == 2)
        assert set(archive.execute(query)) == {
            (labelled[0], NOTE, "soon"),
            (labelled[1], "Cardiology\nChest pain\nSince Monday", "soon"),
        }

    (letter,) = site.read("dead-letters")
    assert "hl7_id" in letter["reason"]
    site.stop(*services.values())
    site.environment["TRIAGEWATCH_HL7_ID"] = "ZRF-1"
    site.start("inference", threads=1)
    assert "Resubmitted 1." in site.command("dead-letters", "resubmit")
    assert site.predictions(["App/North/77"])[0]["predicted"]


def test_a_visit_keeps_its_complaint_across_a_restart_and_two_workers(site, model_folder):
    site.environment["TRIAGEWATCH_HL7_LABEL"] = ACUITY
    site.command("models", "add", model_folder)
    visits = [f"V{number}" for number in range(12)]
    ids = [f"EHR/North/{visit}" for visit in visits]

    def send_to_all(event, minute, *segments):
        site.send("referrals", [adt(event, minute, *segments, visit=v).encode() for v in visits])

    first = site.start("inference", threads=1)
    send_to_all("A04", 0, complaint("mild rash"))
    send_to_all("A08", 1, complaint(NOTE))
    site.wait_for(
        lambda: len({p["revised_at"] + p["referral_id"] for p in site.read("predictions")}) == 24
    )
    site.stop(first)

    long_note = {"text": "knee pain " * 15_000}
    site.send("referrals", [long_note | {"referral_id": f"long {n}"} for n in range(60)])
    send_to_all("A04", 0, complaint("mild rash"))
    send_to_all("A08", 2, "NTE|1||since Monday")
    send_to_all("A08", 3, acuity("soon"))
    send_to_all("A08", 4, acuity("urgent"), "NTE|1||worse")
    site.send("referrals", [{"referral_id": "twin", "text": f"{NOTE}\nsince Monday\nworse"}])
    for role in ("inference", *ROLES):
        site.start(role, threads=1)
    assert site.settled_counts(judged=12)["judged"] == 12

    (twin,) = site.predictions(["twin"])
    in_order = sorted(site.read("predictions"), key=lambda each: each["revised_at"])
    finals = {each["referral_id"]: each["probabilities"] for each in in_order}
    assert [finals[id_] for id_ in ids] == [pytest.approx(twin["probabilities"], abs=0.02)] * 12
    with closing(Archive(site.folder / "home")) as archive:
        cases = [(each.case.note.text, each.case.label) for each in archive.cases_since(0)]
    assert cases == [(f"{NOTE}\nsince Monday", "soon")] * 12
    answered_at = {
        json.loads(r.value)["referral_id"]: r.timestamp for r in site.records("predictions")
    }
    assert answered_at["twin"] < max(answered_at[f"long {n}"] for n in range(60))
