import gc
import json
import shutil
import time
from contextlib import closing
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

import psutil
import pytest
import redis
from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError
from prometheus_client.parser import text_string_to_metric_families

from schemas import DeadLetter
from streams.kafka import clients
from streams.kafka.admin import Cluster
from streams.runtime import heartbeat
from streams.runtime.retry import outage_of
from tests.servers.ports import free_port


def get(port, path):
    try:
        with urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except HTTPError as refusal:
        return refusal.status, refusal.read().decode()
    except URLError:
        return None, ""


def scrape(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_and_json_logs_tell_what_happened(site, model_folder):
    roles = {role: free_port() for role in ("inference", "monitor", "retrain")}
    site.command("models", "add", model_folder)
    services = [site.start(role, metrics_port=p, log_format="json") for role, p in roles.items()]
    answer = {"model_version": "theirs", "probabilities": {"1": 0.05, "2": 0.9, "3": 0.05}}
    answer["received_at"] = time.time() - 60  # one time for all, so the right ones are spread out
    site.send("predictions", [{"referral_id": n, **answer} for n in range(100)])
    site.send("labels", [{"referral_id": n, "label": 1 if n < 80 else 2} for n in range(100)])
    site.send("labels", [b"{"])
    site.settled_counts(judged=100)
    site.send("referrals", [{"referral_id": "a", "text": "cough"}, b"{"])
    site.predictions(["a"])
    site.wait_for(
        lambda: all(scrape(port).get(("triagewatch_lag",)) == 0 for port in roles.values())
    )

    inference, monitor, retrain = map(scrape, roles.values())
    assert inference["triagewatch_prediction_latency_seconds_count",] == 2
    assert inference["triagewatch_dead_letters_total",] == 1
    assert monitor["triagewatch_dead_letters_total",] == 1
    assert monitor["triagewatch_accuracy", "theirs"] == pytest.approx(0.2)
    assert monitor["triagewatch_under_triage", "theirs"] == pytest.approx(0.8)
    assert monitor["triagewatch_label_delay_seconds_count",] == 100
    assert 0 <= monitor["triagewatch_detector_evidence", "hddm_a", "theirs"] <= 1
    assert monitor["triagewatch_open_incidents", "miscalibrated"] == 1
    assert monitor["triagewatch_answer", site.status()["answer"]] == 1
    assert retrain["triagewatch_models", "live"] == 1

    for service, port in zip(services, roles.values(), strict=True):
        assert get(port, "/ready") == get(port, "/health") == (200, "ok\n")
        sockets = psutil.Process(service.pid).net_connections()
        assert [tuple(s.laddr) for s in sockets if s.status == "LISTEN"] == [("127.0.0.1", port)]
    lines = [json.loads(line) for line in site.log.splitlines()]
    assert {line["service"] for line in lines} == roles.keys()


def test_a_service_is_not_ready_while_it_waits_for_redis(site, own_redis):
    port = free_port()
    site.start("monitor", metrics_port=port, redis=own_redis.url)
    site.wait_for(lambda: get(port, "/ready")[0] == 200)
    own_redis.stop()
    site.wait_for(lambda: get(port, "/ready") == (503, "waiting for Redis\n"))
    assert scrape(port)["triagewatch_ready",] == 0
    assert scrape(port)["triagewatch_answer_reasons", "cannot_tell", "unreadable"] == 1
    site.environment["TRIAGEWATCH_REDIS"] = own_redis.url
    asked = site.attempt("status", "--json")
    assert (asked.returncode, json.loads(asked.stdout)["answer"]) == (1, "cannot_tell")
    own_redis.start()
    site.wait_for(lambda: get(port, "/ready")[0] == 200)


def test_health_fails_once_no_work_has_finished_for_a_while(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    pulse = heartbeat.Heartbeat("test", "monitor")
    assert (pulse.why_unhealthy, pulse.why_unready) == (None, "starting")
    pulse.beat()
    assert (pulse.why_unready, pulse.is_fresh_on_this_machine) == (None, True)
    monkeypatch.setattr(heartbeat, "STALE_AFTER_SECONDS", 0.3)
    time.sleep(0.4)
    assert (pulse.why_unhealthy, pulse.why_unready) == ("stalled", "stalled")
    assert not pulse.is_fresh_on_this_machine


def test_dead_letters_are_resubmitted_once_and_only_when_they_can_be_read(site):
    site.start("inference")
    sent_at = time.time() // 1 - 3600
    producer = KafkaProducer(bootstrap_servers=site.kafka_address, transactional_id=site.prefix)
    producer.init_transactions()
    producer.begin_transaction()
    topic, readable = f"{site.prefix}.referrals", b'{"referral_id": "a", "text": "cough"}'
    producer.send(topic, readable, partition=0, timestamp_ms=int(1000 * sent_at))
    producer.send(topic, b"{", partition=0)
    producer.commit_transaction()
    producer.close()
    site.wait_for(lambda: site.read("dead-letters"))
    site.wait_for(lambda: site.poll()["lag"] == 0)  # though a marker ends the partition
    # As an older release would have left them.
    letters = [DeadLetter(topic=topic, partition=0, offset=at, reason="new") for at in (0, 0, 999)]
    site.send("dead-letters", [letter.encode() for letter in letters])

    said = site.command("dead-letters", "resubmit")
    assert "Resubmitted 1." in said
    assert "no longer has the records of 1" in said
    site.wait_for(lambda: len(site.read("predictions")) == 2)
    assert len({prediction["revised_at"] for prediction in site.read("predictions")}) == 1
    assert json.loads(site.command("dead-letters", "list", "--json"))["offset"] == 1
    assert "Resubmitted 0." in site.command("dead-letters", "resubmit")
    assert "Dismissed 1." in site.command("dead-letters", "dismiss")
    assert "No dead letters" in site.command("dead-letters", "list")


def test_doctor_names_each_fault_with_its_fix(
    site, own_redis, model_folder, triagewatch, monkeypatch
):
    for name, value in (site.environment | {"TRIAGEWATCH_REDIS": own_redis.url}).items():
        monkeypatch.setenv(name, value)
    triagewatch("models", "add", model_folder)
    well = triagewatch("doctor", "--json")
    assert (well.status, {finding["result"] for finding in well.json}) == (0, {"ok"})

    redis.Redis.from_url(own_redis.url).config_set(
        "maxmemory", "100mb", "maxmemory-policy", "allkeys-lru", "appendonly", "no"
    )
    with KafkaAdminClient(bootstrap_servers=site.kafka_address) as admin:
        site.prefix += "-2"
        configs = {"retention.ms": "86400000", "cleanup.policy": "compact"}
        admin.create_topics({f"{site.prefix}.labels": {"configs": configs}})
        admin.wait_for_topics([f"{site.prefix}.labels"])
    monkeypatch.setenv("TRIAGEWATCH_PREFIX", site.prefix)
    (folder,) = (site.folder / "home" / "models").iterdir()
    max(folder.iterdir(), key=lambda file: file.stat().st_size).write_bytes(b"damaged")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9, 8, 1))
    ill = triagewatch("doctor")
    assert ill.status == 1
    fixes = (
        "creates them",
        "retention.ms",
        "cleanup.policy",
        "noeviction",
        "appendonly",
        "rollback",
    )
    assert [fix for fix in (*fixes, "free 1.2 GB") if fix not in ill.out] == []

    own_redis.stop()
    assert "TRIAGEWATCH_REDIS" in triagewatch("doctor").out


def test_a_redis_user_barred_from_info_can_monitor_and_is_warned(site, own_redis):
    redis.Redis.from_url(own_redis.url).execute_command("ACL SETUSER default -@dangerous")
    site.environment["TRIAGEWATCH_REDIS"] = own_redis.url
    site.start("monitor")
    site.wait_for(lambda: "watching" in site.log)
    assert "refuses INFO" in site.log
    assert "allow this Redis user INFO" in site.command("doctor")


def test_run_all_has_a_port_for_each_service_and_reads_a_partition_added_later(site):
    port = free_port(count=3)
    site.start("all", metrics_port=port)
    site.wait_for(lambda: all(get(port + place, "/ready")[0] == 200 for place in range(3)))
    site.wait_for(lambda: site.workers("inference"))
    topic = f"{site.prefix}.referrals"
    with KafkaAdminClient(bootstrap_servers=site.kafka_address) as admin:
        admin.create_partitions({topic: 5})
    with closing(KafkaProducer(bootstrap_servers=site.kafka_address)) as producer:
        producer.send(topic, b'{"referral_id": "a", "text": "cough"}', partition=4).get()
    assert site.predictions(["a"])


@pytest.mark.parametrize("connect", [Cluster, clients.Publisher, clients.Broker.consumer])
def test_failing_to_reach_kafka_leaves_no_thread_or_socket(connect, monkeypatch, caplog):
    caplog.set_level("CRITICAL", "kafka")  # a captured error would keep its socket alive
    monkeypatch.setattr(clients, "CONNECT_TIMEOUT_MS", 100)
    absent, process, held = clients.Broker(f"127.0.0.1:{free_port()}", "test"), psutil.Process(), []
    for _ in range(5):
        with pytest.raises(KafkaTimeoutError):
            connect(absent)
        gc.collect()
        held.append(process.num_threads() + process.num_fds())
    assert held[-1] - held[0] < 4


@pytest.mark.parametrize(
    "trouble", [{"error_code": 5}, {"partitions": [{"partition_index": 0, "leader_id": -1}]}]
)
def test_a_topic_or_partition_with_no_leader_is_an_outage(trouble, site, monkeypatch):
    usual = KafkaAdminClient._get_cluster_metadata

    async def leaderless(admin, topics):
        metadata = await usual(admin, topics)
        return metadata | {"topics": [topic | trouble for topic in metadata["topics"]]}

    monkeypatch.setattr(KafkaAdminClient, "_get_cluster_metadata", leaderless)
    kafka = clients.Broker(site.kafka_address, site.prefix)
    with closing(Cluster(kafka)) as cluster, pytest.raises(KafkaError) as fault:
        cluster.ends([kafka.topics.labels])
    assert outage_of(fault.value) == "Kafka"
