"""Looks up a patient's number on the referrals topic, which is the only place where it rests."""

from schemas import Prediction
from schemas.ehr import EhrMapping, read_record
from streams.intake.numbers import patient_number_in
from streams.intake.topic_source import READ_AHEAD
from streams.kafka.admin import Cluster
from streams.kafka.clients import Broker
from streams.kafka.partition_reader import PartitionReader
from streams.kafka.topics import Partition, Record


class PatientNumbers:
    def __init__(self, broker: Broker, cluster: Cluster, mapping: EhrMapping) -> None:
        self._topic, self._cluster, self._mapping = broker.topics.referrals, cluster, mapping
        self._reader = PartitionReader(broker)
        self._nearby: dict[int, dict[int, Record]] = {}  # by partition and offset

    def of(self, prediction: Prediction) -> str | None:
        place = prediction.filing and prediction.filing.patient_number_at
        if not (self._mapping.results_patient_number and place and (record := self._at(*place))):
            return None
        referrals = read_record(record.value, self._mapping).referrals
        own = [each.as_update for each in referrals if each.referral_id == prediction.referral_id]
        return patient_number_in(own)

    def _at(self, number: int, offset: int) -> Record | None:
        if offset not in self._nearby.get(number, ()):
            partition = Partition(self._topic, number)
            end = min(offset + READ_AHEAD, self._cluster.ends([self._topic]).get(partition, 0))
            self._nearby[number] = {
                r.offset: r for r in self._reader.between(partition, offset, end)
            }
        return self._nearby[number].get(offset)
