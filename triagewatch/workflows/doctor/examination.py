"""Runs every check, whichever of them fail."""

from collections.abc import Iterator

from kafka.errors import KafkaError
from redis import RedisError

from schemas import InputError
from triagewatch.output.errors import explain_fault
from triagewatch.settings import Settings, settings_source
from triagewatch.workflows.doctor.delivery import check_alerts, check_results
from triagewatch.workflows.doctor.diagnosis import Diagnosis
from triagewatch.workflows.doctor.home_folder import (
    check_archive,
    check_audit_log,
    check_disk,
    check_model,
    check_retraining,
)
from triagewatch.workflows.doctor.servers import check_console, check_kafka, check_redis


def check_settings(settings: Settings) -> Iterator[Diagnosis]:
    places = filter(None, (settings.hl7_label, settings.fhir_label))
    labels = " and ".join(places) or "the labels topic alone"
    yield Diagnosis("Settings", "ok", f"from {settings_source()}; labels come from {labels}")


def examine(settings: Settings) -> Iterator[Diagnosis]:
    checks = {
        "Settings": check_settings,
        "Kafka": check_kafka,
        "Redis": check_redis,
        "Audit log": check_audit_log,
        "Model": check_model,
        "Disk": check_disk,
        "Archive": check_archive,
        "Retraining": check_retraining,
        "Console": check_console,
        "Results": check_results,
        "Alerts": check_alerts,
    }
    for name, check in checks.items():
        try:
            yield from check(settings)
        except (KafkaError, RedisError, InputError, OSError, ModuleNotFoundError) as error:
            detail, _, fix = explain_fault(error).partition("; ")
            yield Diagnosis(name, "failed", detail, fix or None)
