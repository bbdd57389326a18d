"""The real service processes on real Kafka and Redis, and a plain Kafka client to talk to them."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from functools import cached_property

import psutil
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import CoordinatorNotAvailableError, GroupIdNotFoundError

from streams.kafka.admin import Cluster
from streams.status import site_status
from tests.servers.ports import free_port
from triagewatch.settings import Settings

COMMAND = [sys.executable, "-m", "triagewatch"]
PATIENCE_SECONDS = 240  # only a failing test waits so long, or a long backlog on a busy machine
# Training lowers its own priority, so other tests can leave it a tenth of a core.
TRAINING_SECONDS = 600
STOP_WITHIN_SECONDS = 10


class Site:
    def __init__(self, folder, kafka_address, redis_url):
        self.folder, self.kafka_address, self.redis_url = folder, kafka_address, redis_url
        self.prefix = f"test-{uuid.uuid4().hex[:8]}"
        self.environment = os.environ | {
            "TRIAGEWATCH_KAFKA": kafka_address,
            "TRIAGEWATCH_REDIS": redis_url,
            "TRIAGEWATCH_HOME": str(folder / "home"),
            "TRIAGEWATCH_PREFIX": self.prefix,
            "TRIAGEWATCH_LOG_LEVEL": "DEBUG",
        }
        self.launcher = []  # goes before every command
        self._processes = []
        self._consumers, self._received, self._decoded = {}, defaultdict(list), defaultdict(list)

    def close(self):
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            try:
                process.wait(3 * STOP_WITHIN_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
        self._close_producer()
        for consumer in self._consumers.values():
            consumer.close()

    def attempt(self, *arguments):
        """Run a command that may fail."""
        return subprocess.run(
            [*self.launcher, *COMMAND, *map(str, arguments)],
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
        )

    def command(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, role, **settings):
        return self.launch("run", role, **settings)

    def launch(self, *arguments, **settings):
        overrides = {f"TRIAGEWATCH_{name.upper()}": str(value) for name, value in settings.items()}
        with (self.folder / "services.log").open("ab") as log:
            process = subprocess.Popen(
                [*self.launcher, *COMMAND, *map(str, arguments)],
                env=self.environment | overrides,
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)
        return process

    @contextmanager
    def console(self, **settings):
        """Gives the link that it prints."""
        overrides = {f"TRIAGEWATCH_{name.upper()}": value for name, value in settings.items()}
        command = [*COMMAND, "console", "--port", str(free_port())]
        with subprocess.Popen(
            command, env=self.environment | overrides, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process.stdout.readline().strip()
            finally:
                process.terminate()

    def stop(self, *processes):
        """Send SIGTERM, which must end each cleanly and in good time."""
        deadline = time.monotonic() + STOP_WITHIN_SECONDS
        for process in processes:
            process.terminate()
        statuses = [process.wait(deadline - time.monotonic()) for process in processes]
        assert statuses == [0] * len(processes), self.log

    def workers(self, role):
        """The members of the role's group, once each has been given its partitions."""
        name = f"{self.prefix}.{role}"
        with KafkaAdminClient(bootstrap_servers=self.kafka_address) as admin:
            try:
                group = admin.describe_groups([name])[name]
            except CoordinatorNotAvailableError, GroupIdNotFoundError:
                return set()
        stable = group["group_state"] == "Stable"
        return {member["member_id"] for member in group["members"] if stable}

    def recreate_topics(self, *topics):
        with KafkaAdminClient(bootstrap_servers=self.kafka_address) as admin:
            admin.delete_topics([f"{self.prefix}.{topic}" for topic in topics])
        self.create_topics()
        # Our own clients hold offsets and sequence numbers of the old topics.
        self._close_producer()
        for topic in self._consumers.keys() & topics:
            self._consumers.pop(topic).close()

    def create_topics(self):
        settings = self._settings
        with closing(Cluster(settings.broker)) as cluster:
            cluster.provide(settings.broker.topics, settings.join_retention)

    @property
    def log(self):
        return (self.folder / "services.log").read_text()

    def status(self):
        return json.loads(self.command("status", "--json"))

    def poll(self):
        """What `status` gives, without the cost of starting Python. For use while waiting."""
        settings = self._settings
        status = site_status(settings.broker, settings.redis_connection, settings.home)
        return status.model_dump(mode="json")

    def send(self, topic, messages, times=None):
        """With no keys, so that a referral's messages fall on any partition."""
        for number, message in enumerate(messages):
            value = message if isinstance(message, bytes) else json.dumps(message).encode()
            self._producer.send(
                f"{self.prefix}.{topic}", value, timestamp_ms=times and int(1000 * times[number])
            )
        self._producer.flush()

    def read(self, topic):
        """Every message on the topic so far."""
        decoded = self._decoded[topic]
        decoded += [json.loads(record.value) for record in self.records(topic)[len(decoded) :]]
        return list(decoded)

    def records(self, topic):
        name = f"{self.prefix}.{topic}"
        if topic not in self._consumers:
            consumer = KafkaConsumer(**self._client_options, auto_offset_reset="earliest")
            consumer.assign([TopicPartition(name, n) for n in consumer.partitions_for_topic(name)])
            self._consumers[topic] = consumer
        consumer = self._consumers[topic]
        ends = consumer.end_offsets(list(consumer.assignment()))
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            for records in consumer.poll(200).values():
                self._received[topic] += records
        return self._received[topic]

    def wait_for(self, condition, pause=0.3, patience=PATIENCE_SECONDS):
        deadline = time.monotonic() + patience
        while not (result := condition()):
            assert time.monotonic() < deadline, f"gave up waiting; the services said:\n{self.log}"
            time.sleep(pause)
        return result

    def wait_for_training(self, condition, pause=0.3):
        """Wait for something that the training process brings about."""

        def hurried():
            self._restore_priorities()
            return condition()

        return self.wait_for(hurried, pause, TRAINING_SECONDS)

    def wait_for_message(self, topic, **fields):
        def first_match():
            return next((m for m in self.read(topic) if fields.items() <= m.items()), None)

        return self.wait_for(first_match)

    def trained(self):
        """The announcements of the models trained so far."""
        return [step for step in self.read("models") if step["action"] == "trained"]

    def predictions(self, referral_ids):
        def all_there():
            latest = {p["referral_id"]: p for p in self.read("predictions")}
            return latest.keys() >= set(referral_ids) and [latest[id_] for id_ in referral_ids]

        return self.wait_for(all_there)

    def settled_counts(self, judged):
        def settled():
            status = self.poll()
            return status["lag"] == 0 and status["counts"]["judged"] >= judged and status["counts"]

        return self.wait_for(settled)

    def _restore_priorities(self):
        """Or training gives way to every other test. Only root may, and others wait longer."""
        usual = os.getpriority(os.PRIO_PROCESS, 0)
        with suppress(psutil.Error, PermissionError, ProcessLookupError):
            for service in (each for each in self._processes if each.poll() is None):
                for child in psutil.Process(service.pid).children(recursive=True):
                    # On Linux, each thread has a priority of its own.
                    for id_ in [t.id for t in child.threads()] if psutil.LINUX else [child.pid]:
                        os.setpriority(os.PRIO_PROCESS, id_, usual)

    @property
    def _settings(self):
        """As the site's commands read them."""
        given = {n: self.environment.get(f"TRIAGEWATCH_{n.upper()}") for n in Settings.model_fields}
        return Settings(**{name: value for name, value in given.items() if value})

    @property
    def _client_options(self):
        # By default, a client may take half a minute to notice that Kafka is back.
        return {"bootstrap_servers": self.kafka_address, "reconnect_backoff_max_ms": 1000}

    @cached_property
    def _producer(self):
        """Made on first use, because a site may be set up before its Kafka."""
        return KafkaProducer(**self._client_options, linger_ms=5)

    def _close_producer(self):
        if producer := vars(self).pop("_producer", None):
            producer.close()
