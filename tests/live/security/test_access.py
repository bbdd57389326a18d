"""Every client of ours against servers that want TLS, a password and the right to do a thing."""

import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest
from kafka import KafkaAdminClient
from pydantic import SecretStr

from schemas import InputError
from streams.kafka.clients import MAX_BATCH_BYTES
from streams.kafka.security import KafkaSecurity
from streams.kafka.topics import Topics
from streams.monitoring.drift.sample_incident import SampleIncident
from tests.live.site import COMMAND, Site
from tests.servers.brokers.secured_kafka import Right, SecuredKafka
from tests.servers.brokers.secured_redis import SecuredRedis
from tests.servers.certificates import CLIENT_NAME, Certificates
from tests.servers.ports import LOOPBACK, free_port
from triagewatch.demo.synthetic import generate_referrals, usual_policy
from triagewatch.settings import Settings

pytestmark = pytest.mark.xdist_group("secured servers")

# The punctuation would break a URL, or SCRAM's own messages, if it were put there unescaped.
KAFKA_PASSWORD = "okapi,kafka=@:/#%41"
REDIS_PASSWORD = "okapi,redis=@:/#%41"
WRONG_PASSWORD = "okapi-wrong"
PASSWORD_MARKER = "okapi"
PROMPT_SECONDS = 30  # generous, for a busy machine: the fault to catch is waiting for ever

EVERY_TOPIC = "*"
# Read and Write each imply Describe.
NEEDS = {
    "inference": {  # as for release 0.1, which did not read the models topic
        ("Read", "topic"): "referrals",
        ("Write", "topic"): "predictions models dead-letters",
        ("Read", "group"): "inference",
    },
    "monitor": {
        ("Read", "topic"): "predictions labels models erasures",
        ("Write", "topic"): "drift drift-signals dead-letters",
        ("Read", "group"): "monitor",
    },
    "retrain": {
        ("Read", "topic"): "referrals labels drift erasures models",
        ("Write", "topic"): "models dead-letters",
        ("Read", "group"): "retrain",
    },
    "results": {
        ("Read", "topic"): "predictions",
        ("Write", "topic"): "dead-letters",
        ("Read", "group"): "results",
    },
    "serve": {
        ("Read", "topic"): "predictions",
        ("Write", "topic"): "referrals labels",
        ("Describe", "group"): "inference",
    },
    "alerts": {
        ("Read", "topic"): "drift",
        ("Describe", "topic"): EVERY_TOPIC,
        ("Describe", "group"): "inference monitor results dead-letters",
    },
    "send": {("Write", "topic"): "referrals labels"},
    "status": {
        ("Describe", "topic"): "referrals predictions labels drift models erasures",
        ("Describe", "group"): "inference monitor retrain",
    },
    "erase": {
        ("Write", "topic"): "erasures drift drift-signals",
        ("DescribeConfigs", "topic"): "referrals labels predictions",
    },
    "dead-letters": {("Read", "topic"): "dead-letters", ("Describe", "group"): "dead-letters"},
    "doctor": {("Describe", "topic"): EVERY_TOPIC, ("DescribeConfigs", "topic"): EVERY_TOPIC},
}

# Python imports this as it starts, so it is in every process of ours, however short its life.
# It also stops a stray connection, so that even a failing test reaches nothing but our servers.
WITNESS = """
import os, sys

def note(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        place = arguments[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        place = arguments
    else:
        return
    if place:
        place = ":".join(map(str, place[:2])) if type(place) is tuple else place
        with open(os.environ["WITNESS_FILE"], "a") as file:
            print(place, file=file)
        if place not in os.environ["WITNESS_ALLOWS"].split():
            raise PermissionError(place)

sys.addaudithook(note)
"""


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates.issue(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def kafka(running, tmp_path_factory, certificates):
    with running(
        SecuredKafka(tmp_path_factory.mktemp("kafka"), certificates, KAFKA_PASSWORD)
    ) as it:
        yield it


@pytest.fixture(scope="module")
def redis(running, tmp_path_factory, certificates):
    with running(
        SecuredRedis(tmp_path_factory.mktemp("redis"), certificates, REDIS_PASSWORD)
    ) as it:
        yield it


@pytest.fixture
def site(tmp_path, kafka, redis, certificates):
    """Its topics exist, and its user has no rights yet. Its own clients are super-users."""
    with closing(Site(tmp_path, kafka.address, redis.url)) as site:
        with KafkaAdminClient(bootstrap_servers=kafka.address) as admin:
            layout = {
                "num_partitions": 2,
                "configs": {"retention.ms": "-1", "max.message.bytes": str(MAX_BATCH_BYTES)},
            }
            admin.create_topics(dict.fromkeys(Topics.under(site.prefix), layout))
            admin.wait_for_topics(list(Topics.under(site.prefix)))
        (tmp_path / "kafka-password").write_text(f"{KAFKA_PASSWORD}\n")
        (tmp_path / "redis-password").write_text(f"{REDIS_PASSWORD}\n")
        configure(
            site,
            kafka=kafka.sasl_address,
            kafka_ca_file=certificates.authority,
            kafka_sasl="SCRAM-SHA-512",
            kafka_username=site.prefix,
            kafka_password_file=tmp_path / "kafka-password",
            redis_ca_file=certificates.authority,
            redis_password_file=tmp_path / "redis-password",
            threads=1,
        )
        yield site


def configure(site, **settings):
    """An empty value unsets."""
    site.environment.update({f"TRIAGEWATCH_{k.upper()}": str(v) for k, v in settings.items()})


def rights_of(site, *jobs):
    return [
        Right(operation, kind, f"{site.prefix}.{name}")
        for job in jobs
        for (operation, kind), names in NEEDS[job].items()
        for name in names.split()
    ]


def failures_of(site, *commands):
    """Side by side, because each may wait a few seconds for Kafka."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda command: failure_of(site, *command.split()), commands))


def failure_of(site, *arguments):
    """What a command says as it fails, which it must do promptly and without a password."""
    done = subprocess.run(
        [*COMMAND, *arguments],
        env=site.environment,
        cwd=site.folder,
        capture_output=True,
        text=True,
        timeout=PROMPT_SECONDS,
    )
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode != 0, said
    assert PASSWORD_MARKER not in said
    return said


def send(site, kind, messages):
    (site.folder / "sent.jsonl").write_text("".join(f"{json.dumps(m)}\n" for m in messages))
    site.command("send", kind, "sent.jsonl")


class Witness:
    """Sees where a site's processes connect: Python's audit events, and the system's sockets."""

    def __init__(self, site, allowed):
        folder = site.folder / "witness"
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(WITNESS)
        self._file = folder / "connections"
        self._file.touch()
        paths = filter(None, [str(folder), site.environment.get("PYTHONPATH")])
        site.environment["PYTHONPATH"] = os.pathsep.join(paths)
        site.environment.update(WITNESS_FILE=str(self._file), WITNESS_ALLOWS=" ".join(allowed))
        self.sockets, self.command_lines = set(), set()

    @property
    def audited(self):
        return set(self._file.read_text().splitlines())

    def look_at(self, service):
        """Native code raises no audit events, but its sockets show here. So would a listener."""
        parent = psutil.Process(service.pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                self.command_lines.add(" ".join(process.cmdline()))
                for each in process.net_connections("inet"):
                    if each.raddr or each.status == psutil.CONN_LISTEN:
                        self.sockets.add("{}:{}".format(*(each.raddr or each.laddr)))


@pytest.mark.early
def test_the_whole_loop_runs_on_secured_servers_and_connects_nowhere_else(
    site, kafka, redis, model_folder
):
    kafka.add_user(site.prefix, rights_of(site, *NEEDS))
    # A site has not told the libraries to stay off the network, so neither may the test.
    for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
        site.environment.pop(name, None)
    ours = {kafka.sasl_address, redis.address}
    witness, referrals = Witness(site, ours), generate_referrals(160, seed=31)
    site.command("models", "add", model_folder)
    services = site.start("all")
    send(site, "referrals", [{"referral_id": r.referral_id, "text": r.text} for r in referrals])
    predictions = site.predictions([referral.referral_id for referral in referrals])
    assert all(prediction["predicted"] for prediction in predictions)
    labels = [{"referral_id": r.referral_id, "label": usual_policy(r)} for r in referrals]
    send(site, "labels", labels)
    assert site.settled_counts(judged=len(labels))["judged"] == len(labels)
    assert site.status()["counts"]["judged"] == len(labels)
    site.command("models", "retrain", "--by", "the data scientist")

    said = site.command("doctor")

    def fine_tuned():  # the step that loads transformers, which knows a way to a model hub
        witness.look_at(services)
        return any(step["origin"]["step"] == "fine-tune" for step in site.trained())

    site.wait_for_training(fine_tuned)
    services.terminate()
    assert services.wait(timeout=30) == 0

    assert witness.audited == witness.sockets == ours
    assert any("training_process" in line for line in witness.command_lines)
    assert PASSWORD_MARKER not in said + site.log + str(witness.command_lines)
    # On a busy machine, kafka-python may log that a socket was closed under it as it stops.
    assert not re.search(r" ERROR (?!\w+ kafka\.net\.selector)", site.log)


def test_the_witness_notices_a_connection_to_another_place(site, kafka, redis):
    witness = Witness(site, allowed={redis.address})
    stray = f"import socket; socket.create_connection(({LOOPBACK!r}, {kafka.port}))"
    subprocess.run([sys.executable, "-c", stray], env=site.environment, capture_output=True)
    assert witness.audited == {kafka.address}


def test_each_service_and_command_works_with_only_its_own_rights(site, kafka, model_folder):
    for job in NEEDS:
        kafka.add_user(f"{site.prefix}-{job}", rights_of(site, job))

    def as_user_for(job):
        configure(site, kafka_username=f"{site.prefix}-{job}")
        return site

    site.command("models", "add", model_folder)
    services = [as_user_for(role).start(role) for role in ("inference", "monitor", "retrain")]
    send(as_user_for("send"), "referrals", [{"referral_id": "a", "text": "cough"}])
    (prediction,) = site.predictions(["a"])
    send(site, "labels", [{"referral_id": "a", "label": prediction["predicted"]}])
    for topic in ("referrals", "labels", "drift"):  # one for each service to report
        site.send(topic, [b"not JSON"])
    site.wait_for(lambda: len(site.read("dead-letters")) == 3)

    assert as_user_for("status").settled_counts(judged=1)["judged"] == 1
    assert site.status()["lag_by_service"] == {"inference": 0, "monitor": 0, "retrain": 0}
    assert "labels" in as_user_for("dead-letters").command("dead-letters", "list")
    assert "which had 1 of them" in as_user_for("erase").command("erase", "a")
    assert "8 keep what they must" in as_user_for("doctor").command("doctor")
    assert [service.poll() for service in services] == [None] * 3, site.log
    assert site.log.count("labels is missing or hidden") == 1  # from inference, which goes on
    assert site.log.count(f"may not read {site.prefix}.models") == 1

    port, nowhere = free_port(), f"{LOOPBACK}:{free_port()}"
    as_user_for("results").start("results", results_to=f"mllp://{nowhere}")
    as_user_for("alerts").start("alerts", alert_urls=f"json://{nowhere}")
    as_user_for("serve").launch("serve", "--port", port, api_token=WRONG_PASSWORD * 2)
    site.send("drift", [SampleIncident().event("drift").encode()])
    site.send("referrals", [{"referral_id": "b", "text": ""}])
    for sign in ("waiting for the receiver", "did not take an alert", "serving the API"):
        site.wait_for(lambda sign=sign: sign in site.log)
    assert "lacks a permission" not in site.log
    # On a busy machine, kafka-python may log that a socket was closed under it as it stops.
    assert not re.search(r" ERROR (?!\w+ kafka\.net\.selector)", site.log)

    # Seeing a backlog must not take the right to read patients' text.
    services[0].kill()
    services[0].wait()
    site.send("referrals", [{"referral_id": "b", "text": "cough"}])
    assert as_user_for("status").status()["lag_by_service"]["inference"] == 1


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-256", "client certificate"])
def test_both_kafka_clients_log_in_by(site, kafka, certificates, way):
    kafka.add_user(CLIENT_NAME, rights_of(site, "inference"))
    configure(site, kafka_password_file="")
    if way == "client certificate":
        configure(site, kafka=kafka.mutual_tls_address, kafka_sasl="", kafka_username="")
        configure(site, kafka_cert_file=certificates.client, kafka_key_file=certificates.client_key)
    else:
        configure(site, kafka_sasl=way, kafka_username=CLIENT_NAME, kafka_password=KAFKA_PASSWORD)
    site.start("inference")  # aiokafka brings it referrals, and kafka-python takes its answers
    site.send("referrals", [{"referral_id": "a", "text": "cough"}])
    assert site.predictions(["a"])[0]["needs_manual_triage"] == "no model is live"
    assert PASSWORD_MARKER not in site.log


@pytest.mark.parametrize("server", ["Kafka", "Redis"])
def test_a_command_and_a_service_name_a_wrong_password_at_once(site, kafka, server):
    kafka.add_user(site.prefix, rights_of(site, "status", "monitor"))
    (site.folder / f"{server.lower()}-password").write_text(WRONG_PASSWORD)
    for said in failures_of(site, "status", "run monitor"):
        assert re.search(f"error: {server} .*refused .*password", said)


@pytest.mark.parametrize("server", ["Kafka", "Redis"])
def test_a_command_and_a_service_name_an_untrusted_certificate_at_once(site, kafka, server):
    kafka.add_user(site.prefix, rights_of(site, "status", "monitor"))
    configure(site, **{f"{server}_ca_file": Certificates.issue(site.folder).authority})
    for said in failures_of(site, "status", "run monitor"):
        assert re.search(f"error: {server} .*certificate that cannot be trusted", said)


def test_settings_that_do_not_suit_the_listener_are_told_from_an_outage(kafka, certificates):
    tls = KafkaSecurity(tls=True, ca_file=certificates.authority)
    login = KafkaSecurity(
        mechanism="PLAIN", username=CLIENT_NAME, password=SecretStr(KAFKA_PASSWORD)
    )
    for access, address, cause in [
        (KafkaSecurity(), kafka.sasl_address, "speaks TLS"),
        (tls, kafka.mutual_tls_address, "wants a client certificate"),
        (login, kafka.address, "takes no password"),
    ]:
        with pytest.raises(InputError, match=cause):
            access.raise_if_refused([address])
    with socket.socket() as down:
        down.bind((LOOPBACK, 0))
        tls.raise_if_refused([f"{LOOPBACK}:{down.getsockname()[1]}"])


def test_a_missing_topic_that_may_not_be_created_is_named(site, kafka):
    kafka.add_user(site.prefix, rights_of(site, "inference"))
    missing = Topics.under(site.prefix).predictions
    with KafkaAdminClient(bootstrap_servers=kafka.address) as admin:
        admin.delete_topics([missing])
        site.wait_for(lambda: missing not in admin.list_topics())
    assert f"topic {missing} is missing" in failure_of(site, "run", "inference")


def test_a_service_that_may_not_join_its_group_says_so(site, kafka):
    kafka.add_user(site.prefix, [r for r in rights_of(site, "inference") if r.kind != "group"])
    assert "GroupAuthorizationFailed" in failure_of(site, "run", "inference")


def test_settings_show_no_password():
    settings = Settings(
        kafka_sasl="PLAIN",
        kafka_username=CLIENT_NAME,
        kafka_password=KAFKA_PASSWORD,
        redis=f"rediss://:{WRONG_PASSWORD}@127.0.0.1:1/0",
        redis_password=REDIS_PASSWORD,
    )
    assert PASSWORD_MARKER not in f"{settings!r} {settings.model_dump_json()} {settings.broker!r}"
