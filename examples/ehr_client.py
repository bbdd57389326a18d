"""Publishes referrals and reads their predictions back, as an EHR would.

python examples/ehr_client.py "Crushing chest pain at rest" "Itchy rash for a month"
"""

import json
import os
import sys
import uuid
from datetime import UTC, datetime

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

KAFKA = os.environ.get("TRIAGEWATCH_KAFKA", "127.0.0.1:9092").split(",")
PREFIX = os.environ.get("TRIAGEWATCH_PREFIX", "triage")
PATIENCE_MS = 60_000


def predictions_from_now_on() -> KafkaConsumer:
    topic = f"{PREFIX}.predictions"
    consumer = KafkaConsumer(bootstrap_servers=KAFKA, consumer_timeout_ms=PATIENCE_MS)
    partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
    consumer.assign(partitions)
    for partition, end in consumer.end_offsets(partitions).items():
        consumer.seek(partition, end)
    return consumer


def publish(notes: list[str]) -> set[str]:
    producer, ids = KafkaProducer(bootstrap_servers=KAFKA), set()
    for note in notes:
        referral_id, now = str(uuid.uuid4()), datetime.now(UTC).isoformat()
        referral = json.dumps({"referral_id": referral_id, "text": note, "received_at": now})
        # The key keeps a referral's amendments in order, and `get` waits until Kafka has it.
        producer.send(f"{PREFIX}.referrals", referral.encode(), key=referral_id.encode()).get()
        ids.add(referral_id)
    producer.close()
    return ids


def advice(prediction: dict) -> str:
    if prediction["needs_manual_triage"]:
        return f"triage by hand ({prediction['needs_manual_triage']})"
    if prediction["blind"]:  # decisions made without the model are what keep its monitor honest
        return "triage by hand (the prediction is withheld)"
    return prediction["suggested"] or prediction["predicted"]


def main(notes: list[str]) -> None:
    predictions = predictions_from_now_on()
    waiting = publish(notes)
    while waiting and (record := next(predictions, None)):
        prediction = json.loads(record.value)
        if prediction["referral_id"] in waiting:  # a prediction can come twice
            waiting.remove(prediction["referral_id"])
            print(prediction["referral_id"], advice(prediction))
    predictions.close()
    if waiting:
        sys.exit(f"No prediction came for {', '.join(waiting)}. Triage them by hand.")


if __name__ == "__main__":
    main(sys.argv[1:])
