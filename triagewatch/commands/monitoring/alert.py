import time
from contextlib import closing
from typing import Annotated

from typer import Option

from triagewatch.output.terminal import results


def send_test_alert(
    hold: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long to leave it open.")
    ] = 10,
) -> None:
    """Publish an incident that is marked as a test, and then resolve it."""
    from streams.kafka.admin import Cluster
    from streams.kafka.clients import Publisher
    from streams.kafka.topics import Outgoing
    from streams.monitoring.drift.sample_incident import SampleIncident
    from triagewatch.settings import load_settings

    settings, sample = load_settings(), SampleIncident()
    topic = settings.broker.topics.drift
    with closing(Cluster(settings.broker)) as cluster:
        cluster.provide([topic], settings.join_retention)
    with closing(Publisher(settings.broker)) as publisher:
        publisher.publish([Outgoing.to(topic, sample.event("drift"))])
        try:
            results.print(f"Opened incident {sample.incident_id} on {topic}.")
            time.sleep(hold)
        finally:
            publisher.publish([Outgoing.to(topic, sample.event("resolved"))])
    results.print("Resolved it.")
