"""Opens a page by webhook when an incident starts, and closes it when the incident is resolved.

python examples/alert_subscriber.py https://pager.example.org/hook

It reads the whole drift topic before it acts, so an incident that is over pages nobody. If the
webhook fails it exits, and catches up when it is started again.
"""

import json
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import Request, urlopen

from kafka import KafkaConsumer, TopicPartition

KAFKA = os.environ.get("TRIAGEWATCH_KAFKA", "127.0.0.1:9092").split(",")
TOPIC = os.environ.get("TRIAGEWATCH_PREFIX", "triage") + ".drift"
OPEN_PAGES = Path("open-pages.json")  # so that a restart pages nobody twice
OLD = timedelta(days=1)


def call(webhook: str, action: str, event: dict) -> None:
    fields = {name: event.get(name) for name in ("incident_id", "summary", "test")}
    body = json.dumps({"action": action, **fields}).encode()
    urlopen(Request(webhook, body, {"Content-Type": "application/json"}), timeout=30).close()


def update_pages(webhook: str, latest_events: dict[str, dict]) -> None:
    pages = set(json.loads(OPEN_PAGES.read_text())) if OPEN_PAGES.exists() else set()
    for incident_id, event in latest_events.items():
        is_recent = datetime.now(UTC) - datetime.fromisoformat(event["raised_at"]) < OLD
        if event["level"] == "drift" and is_recent and incident_id not in pages:
            call(webhook, "open", event)
        elif event["level"] == "resolved" and incident_id in pages:
            call(webhook, "close", event)
        else:
            continue
        pages ^= {incident_id}
        OPEN_PAGES.write_text(json.dumps(sorted(pages)))


def main(webhook: str) -> None:
    consumer = KafkaConsumer(bootstrap_servers=KAFKA, auto_offset_reset="earliest")
    partitions = [TopicPartition(TOPIC, number) for number in consumer.partitions_for_topic(TOPIC)]
    consumer.assign(partitions)
    history_ends, seen, latest_events = consumer.end_offsets(partitions), set(), {}
    while True:
        for records in consumer.poll(timeout_ms=1000).values():
            for event in (json.loads(record.value) for record in records):
                # After a crash, an event comes again with the same id.
                if event["level"] != "warning" and event["event_id"] not in seen:
                    seen.add(event["event_id"])
                    latest_events[event["incident_id"]] = event
        if all(consumer.position(partition) >= end for partition, end in history_ends.items()):
            update_pages(webhook, latest_events)


if __name__ == "__main__":
    main(sys.argv[1])
