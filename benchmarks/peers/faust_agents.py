"""Two Faust agents to measure the monitor against. Each prints its records a second, and ends."""

import json
import os
import sys
import tempfile
import time
from datetime import datetime

import faust
import redis
from pydantic import BaseModel
from river.drift.binary import HDDMA


class Half(BaseModel):
    referral_id: str
    probabilities: dict[str, float] | None = None
    predicted: str | None = None
    received_at: datetime | None = None
    label: str | None = None


def main(kind: str, kafka: str, redis_url: str, prefix: str, records: str) -> None:
    app = faust.App(
        f"{prefix}.{kind}.{os.getpid()}",
        broker=f"kafka://{kafka}",
        datadir=tempfile.mkdtemp(),
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
        stream_recovery_delay=0,
    )
    topics = app.topic(f"{prefix}.predictions", f"{prefix}.labels", value_serializer="raw")
    # The blocking client is quicker here than the asyncio one.
    database, detector = redis.Redis.from_url(redis_url), HDDMA()

    def join(value: bytes) -> None:
        half = Half.model_validate_json(value)
        key = f"{app.conf.id}:{half.referral_id}"
        known = json.loads(database.get(key) or "{}")
        known |= half.model_dump(include={"predicted", "label"}, exclude_none=True)
        database.set(key, json.dumps(known), ex=60)
        if len(known) == 2:
            detector.update(known["predicted"] != known["label"])

    @app.agent(topics)
    async def consume(stream: faust.StreamT[bytes]) -> None:
        seen, started = 0, 0.0
        async for value in stream:
            started, seen = started or time.perf_counter(), seen + 1
            if kind == "usual":
                join(value)
            if seen == int(records):
                print(seen / (time.perf_counter() - started), file=sys.__stdout__, flush=True)
                os._exit(0)

    # At a quieter level Faust draws a spinner, which has every debug message made.
    faust.Worker(app, loglevel="info", logfile=os.devnull, quiet=True).execute_from_commandline()


if __name__ == "__main__":
    main(*sys.argv[1:])
