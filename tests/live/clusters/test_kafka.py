import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from kafka import KafkaAdminClient

from streams.kafka.topics import ROLES
from tests.live.site import Site
from tests.live.test_ehr import block, exchange, listening
from tests.live.traffic import Traffic
from tests.servers.brokers.kafka_cluster import KafkaCluster
from tests.streams.intake.feed import ACUITY, acuity, adt, complaint


def forget_offsets(site, *roles):
    """As Kafka does once a group has been idle for a week."""
    with KafkaAdminClient(bootstrap_servers=site.kafka_address) as admin:
        groups = [f"{site.prefix}.{role}" for role in roles]
        admin.delete_groups(groups)
        assert not any(admin.list_group_offsets(group)[group] for group in groups)


def test_a_weeks_stop_repeats_no_prediction_and_brings_no_dead_letter_back(
    site, triagewatch, monkeypatch
):
    def referrals(numbers):
        site.send("referrals", [{"referral_id": str(n), "text": "cough"} for n in numbers])
        return list(map(str, numbers))

    for name, value in site.environment.items():
        monkeypatch.setenv(name, value)
    inference = site.start("inference")
    site.send("referrals", [b"{"])
    site.predictions(referrals(range(40)))
    site.wait_for(lambda: "Dismissed 1." in triagewatch("dead-letters", "dismiss").out)
    site.stop(inference)
    waiting = referrals(range(40, 60))
    forget_offsets(site, "inference", "dead-letters")

    site.start("inference")
    site.predictions(waiting)
    site.wait_for(lambda: site.poll()["lag"] == 0)
    assert len(site.read("predictions")) == 60
    assert "No dead letters" in triagewatch("dead-letters", "list").out


def test_topics_that_an_ehr_made_first_stop_nothing_and_doctor_names_their_faults(
    tmp_path, kafka_address, redis_url
):
    with closing(Site(tmp_path, kafka_address, redis_url)) as site:
        configs = {
            "referrals": {"retention.bytes": "1000000000"},
            "labels": {"message.timestamp.before.max.ms": "3600000"},
            "predictions": {"message.timestamp.type": "LogAppendTime"},
        }
        with KafkaAdminClient(bootstrap_servers=kafka_address) as admin:
            topics = {f"{site.prefix}.{name}": {"configs": own} for name, own in configs.items()}
            admin.create_topics(topics)
            admin.wait_for_topics(list(topics))
        inference, sent_at = site.start("inference", hl7_label=ACUITY), time.time() // 1 - 86_400
        old = adt("A04", 0, complaint("cough"), acuity("soon")).replace("20250615090000+0000", "")
        site.send("referrals", [old.encode()], times=[sent_at])
        (label,) = site.wait_for(lambda: site.read("labels"))
        assert datetime.fromisoformat(label["labelled_at"]) == datetime.fromtimestamp(sent_at, UTC)
        site.send(
            "referrals", [adt("A04", 0, complaint("cough"), acuity("soon"), visit="V2").encode()]
        )
        site.wait_for(lambda: len(site.read("labels")) == 2)
        site.stop(inference)

        with listening(site) as (port, _):
            letter = adt("A04", 0, complaint("\U00020000" * 190_000), visit="V3")
            answers = [exchange(port, block(each))[0][0] for each in (letter, adt("A04", 0))]
            assert answers == ["AE", "AA"]

        said = site.attempt("doctor").stdout
        names = [name for own in configs.values() for name in own]
        assert [
            n for n in (*names, "retention.ms", "max.message.bytes", "partitions") if n not in said
        ] == []
        assert "keep what they must" not in said


@pytest.mark.early
def test_one_of_three_brokers_is_killed_under_load(running, tmp_path, redis_url, model_folder):
    with (
        running(KafkaCluster(tmp_path / "kafka")) as kafka,
        closing(Site(tmp_path, kafka.address, redis_url)) as site,
    ):
        traffic = Traffic(site)
        site.create_topics()
        site.command("models", "add", model_folder)
        services = [site.start(role, threads=1) for role in ROLES]
        site.wait_for(lambda: all(map(site.workers, ROLES)))
        with KafkaAdminClient(bootstrap_servers=kafka.address) as admin:
            (offsets,) = admin.describe_topics(["__consumer_offsets"])
        coordinator = kafka.nodes[offsets["partitions"][0]["leader_id"] - 1]

        traffic.send(1500)
        site.wait_for(lambda: site.read("predictions"), pause=0.02)
        traffic.send(500)
        coordinator.kill()
        traffic.send(200)
        traffic.send_drift()
        traffic.assert_each_is_answered_and_judged_once()
        traffic.assert_each_is_archived_once()
        traffic.assert_the_drift_has_one_id()
        assert [service.poll() for service in services] == [None] * len(ROLES), site.log
