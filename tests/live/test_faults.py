import signal
import time
from contextlib import closing

from tests.live.site import Site
from triagewatch.synthetic import generate_referrals, usual_policy

STOP_WITHIN_SECONDS = 10


class Traffic:
    def __init__(self, site):
        self._site, self._labels = site, {}

    def send(self, count):
        referrals = generate_referrals(count, seed=len(self._labels))
        labels = {referral.referral_id: usual_policy(referral) for referral in referrals}
        self._site.send(
            "referrals", [{"referral_id": r.referral_id, "text": r.text} for r in referrals]
        )
        self._site.send("labels", [{"referral_id": id_, "label": x} for id_, x in labels.items()])
        self._labels |= labels

    def assert_each_is_answered_and_judged_once(self):
        predictions = self._site.predictions(list(self._labels))
        errors = sum(p["predicted"] != self._labels[p["referral_id"]] for p in predictions)
        counts, sent = self._site.settled_counts(judged=len(self._labels)), len(self._labels)
        assert (counts["predictions"], counts["labels"], counts["judged"]) == (sent, sent, sent)
        assert (counts["errors"], counts["waiting"]) == (errors, 0)


def test_workers_that_join_freeze_die_and_leave_lose_nothing(site, model_folder):
    traffic = Traffic(site)
    site.command("models", "add", model_folder)
    first = [site.start(role, threads=1) for role in ("inference", "monitor")]
    traffic.send(2000)
    site.wait_for(lambda: site.read("predictions"))
    second = [site.start(role, threads=1) for role in ("inference", "monitor")]
    traffic.send(1000)
    for process in first:
        process.send_signal(signal.SIGSTOP)
    try:
        traffic.assert_each_is_answered_and_judged_once()
    finally:
        for process in first:
            process.send_signal(signal.SIGCONT)

    traffic.send(2000)
    second[0].kill()
    second[1].terminate()
    assert second[1].wait(STOP_WITHIN_SECONDS) == 0
    traffic.assert_each_is_answered_and_judged_once()


def test_the_services_wait_out_restarts_of_kafka_and_redis(
    tmp_path, own_kafka, own_redis, model_folder
):
    with closing(Site(tmp_path, own_kafka.address, own_redis.url)) as site:
        traffic = Traffic(site)
        site.create_topics()
        site.command("models", "add", model_folder)
        own_redis.stop()
        services = site.start("all")
        traffic.send(2000)
        site.wait_for(lambda: "waiting for Redis" in site.log)
        own_redis.start()
        site.wait_for(lambda: site.status()["counts"]["labels"])

        traffic.send(2000)
        own_redis.kill()
        own_kafka.stop()
        time.sleep(10)
        own_kafka.start()
        own_redis.start()
        traffic.send(500)
        traffic.assert_each_is_answered_and_judged_once()
        assert services.poll() is None

        own_kafka.stop()
        services.terminate()
        assert services.wait(STOP_WITHIN_SECONDS) == 0
