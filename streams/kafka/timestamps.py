"""Gives an EHR's messages record times that keep a referral's revisions in their order."""

import time
from collections.abc import Iterable

from schemas import Label, Referral
from streams.kafka.topics import Outgoing, Topics

MILLISECOND = 0.001


class Timestamper:
    """Revisions in one millisecond count as one, and the last wins. So each gets its own.

    A label gets the time of the revision before it, which therefore never counts as earlier: a
    note that came with the label may give the answer away.
    """

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._latest: dict[str, float] = {}

    def stamp(self, messages: Iterable[Referral | Label]) -> list[Outgoing]:
        now, outgoing = round(time.time(), 3), []
        self._latest = {id_: at for id_, at in self._latest.items() if at >= now}
        for message in messages:
            is_referral = isinstance(message, Referral)
            at = self._latest.get(message.key)
            at = self._latest[message.key] = now if at is None else at + MILLISECOND * is_referral
            topic = self._topics.referrals if is_referral else self._topics.labels
            outgoing.append(Outgoing.to(topic, message, at))
        return outgoing
