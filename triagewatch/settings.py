"""Settings, from `triagewatch.toml` in the working folder, overridden by the environment."""

import tomllib
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from schemas.base import ClassName, Identifier
from schemas.ehr.mapping import EhrMapping, Hl7Place, ProcessingId
from schemas.errors import InputError, explain
from schemas.groups import USUAL_SUBGROUPS
from schemas.limits import MAX_SUBGROUP_ATTRIBUTES
from streams.inference.rules import InferenceRules
from streams.kafka.security import KafkaSecurity, Mechanism
from streams.monitoring.detector_list import DETECTORS
from streams.monitoring.rules import MonitorRules
from streams.retraining.rules import RetrainingRules

if TYPE_CHECKING:
    from streams.kafka.clients import Broker
    from streams.monitoring.state.redis_connection import RedisConnection
    from streams.monitoring.state.redis_store import RedisStore

SETTINGS_FILE = "triagewatch.toml"
MIN_TOKEN_LENGTH = 16


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _has_good_port(url: SplitResult) -> bool:
    try:
        return url.port != 0
    except ValueError:  # its message quotes the port, which may be part of a password
        return False


def _secret(value: SecretStr | None, file: Path | None) -> SecretStr | None:
    return SecretStr(file.read_text(encoding="utf-8-sig").rstrip("\r\n")) if file else value


Names = Annotated[tuple[ClassName, ...], NoDecode, BeforeValidator(_split_commas)]
Logins = Annotated[tuple[Identifier, ...], BeforeValidator(_split_commas)]
Places = Annotated[tuple[Hl7Place, ...], NoDecode, BeforeValidator(_split_commas)]
Duration = Annotated[timedelta, Field(ge=timedelta(0))]


class Settings(BaseSettings, EhrMapping):
    model_config = SettingsConfigDict(
        env_prefix="TRIAGEWATCH_",
        env_ignore_empty=True,
        toml_file=SETTINGS_FILE,
        coerce_numbers_to_str=True,
    )

    kafka: str = "127.0.0.1:9092"
    kafka_tls: bool | None = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_sasl: Annotated[Mechanism, BeforeValidator(lambda name: str(name).upper())] | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_password_file: FilePath | None = None
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    redis_ca_file: FilePath | None = None
    redis_password: SecretStr | None = None
    redis_password_file: FilePath | None = None
    home: Path = Path("triagewatch-data")
    prefix: str = Field(default="triage", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    urgency: Names = ()
    label_wait: Duration | None = None
    alarm_detectors: Names = Field(default=MonitorRules.alarm_detectors, min_length=1)
    labels_between_false_alarms: int = Field(
        default=MonitorRules.labels_between_false_alarms, ge=100
    )
    subgroups: Names = Field(default=USUAL_SUBGROUPS, max_length=MAX_SUBGROUP_ATTRIBUTES)
    max_under_triage: float | None = Field(default=None, gt=0, lt=1)
    blind_share: float = Field(default=InferenceRules.blind_share, ge=0, le=1)
    join_retention: Duration = MonitorRules.retention
    archive_retention: Duration = RetrainingRules().retention
    encoder: str = RetrainingRules().encoder
    promotion: Literal["manual", "auto"] = "manual"
    threads: int | None = Field(default=None, ge=1)
    hl7_sender: Places = EhrMapping().hl7_sender
    hl7_text: Places = ()
    hl7_ignore: Names = ()
    hl7_patient_classes: Names = ()
    hl7_processing_ids: Annotated[
        tuple[ProcessingId, ...], NoDecode, BeforeValidator(_split_commas)
    ] = EhrMapping().hl7_processing_ids
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    log_format: Literal["text", "json"] = "text"
    console_token: SecretStr | None = None
    console_token_file: FilePath | None = None
    approvers: Annotated[Logins | None, NoDecode] = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = Field(default=None, ge=1, le=65_533)

    @field_validator("label_wait", mode="before")
    @classmethod
    def _auto_is_unset(cls, value: object) -> object:
        return None if value == "auto" else value

    @field_validator("alarm_detectors")
    @classmethod
    def _detectors_exist(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.lower().replace("-", "_") for name in names)
        if not set(names) <= set(DETECTORS):
            raise ValueError(f"choose among {', '.join(DETECTORS)}")
        return names

    @field_validator("kafka")
    @classmethod
    def _is_broker_list(cls, brokers: str) -> str:
        servers = [urlsplit(f"//{server.strip()}") for server in brokers.split(",")]
        if not all(s.hostname and not s.path and _has_good_port(s) for s in servers):
            raise ValueError("write it as host:port, with commas between brokers")
        return brokers

    @field_validator("redis")
    @classmethod
    def _is_redis_url(cls, url: SecretStr) -> SecretStr:
        parts = urlsplit(url.get_secret_value())
        if parts.scheme not in ("redis", "rediss", "unix") or not _has_good_port(parts):
            raise ValueError("write it as in redis://127.0.0.1:6379/0")
        return url

    @model_validator(mode="after")
    def _wait_is_within_retention(self) -> Self:
        if self.label_wait and self.label_wait > self.join_retention:
            raise ValueError("label_wait is longer than join_retention")
        return self

    @model_validator(mode="after")
    def _access_is_whole(self) -> Self:
        """Half of the settings for a secure connection must not give an open one."""
        login = (
            self.kafka_sasl,
            self.kafka_username,
            self.kafka_password or self.kafka_password_file,
        )
        if any(login) and not all(login):
            raise ValueError("kafka_sasl, kafka_username and a Kafka password go together")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ValueError("kafka_key_file needs kafka_cert_file")
        if self.redis_ca_file and not self.redis.get_secret_value().startswith("rediss:"):
            raise ValueError("redis_ca_file needs a URL that starts with rediss://")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, TomlConfigSettingsSource(settings_cls)

    @property
    def broker(self) -> Broker:
        from streams.kafka.clients import Broker  # most commands need no Kafka client

        files = self.kafka_ca_file, self.kafka_cert_file, self.kafka_key_file
        tls = any((self.kafka_sasl, *files)) if self.kafka_tls is None else self.kafka_tls
        password = _secret(self.kafka_password, self.kafka_password_file)
        access = KafkaSecurity(tls, *files, self.kafka_sasl, self.kafka_username, password)
        return Broker(self.kafka, self.prefix, access)

    @property
    def store(self) -> RedisStore:
        from streams.monitoring.state.redis_store import RedisStore

        return RedisStore(self.redis_connection)

    @property
    def redis_connection(self) -> RedisConnection:
        from streams.monitoring.state.redis_connection import RedisConnection

        access = {"ssl_ca_certs": str(self.redis_ca_file)} if self.redis_ca_file else {}
        if password := _secret(self.redis_password, self.redis_password_file):
            access["password"] = password.get_secret_value()
        return RedisConnection(self.redis.get_secret_value(), self.prefix, **access)

    @property
    def console_secret(self) -> str | None:
        secret = _secret(self.console_token, self.console_token_file)
        if secret is not None and len(secret) < MIN_TOKEN_LENGTH:
            raise InputError(
                f"setting console_token: it needs {MIN_TOKEN_LENGTH} characters or more"
            )
        return secret.get_secret_value() if secret else None

    @property
    def mapping(self) -> EhrMapping:
        return EhrMapping(**{name: getattr(self, name) for name in EhrMapping.model_fields})

    @property
    def monitor_rules(self) -> MonitorRules:
        return MonitorRules(
            alarm_detectors=self.alarm_detectors,
            labels_between_false_alarms=self.labels_between_false_alarms,
            label_wait=self.label_wait,
            retention=self.join_retention,
            urgency=self.urgency,
            max_under_triage=self.max_under_triage,
            subgroups=self.subgroups,
        )

    @property
    def inference_rules(self) -> InferenceRules:
        return InferenceRules(self.blind_share, self.subgroups, self.threads, self.mapping)

    @property
    def retraining_rules(self) -> RetrainingRules:
        return RetrainingRules(
            auto_promote=self.promotion == "auto",
            retention=self.archive_retention,
            urgency=self.urgency,
            label_wait=self.label_wait,
            encoder=self.encoder,
            threads=self.threads,
            mapping=self.mapping,
            subgroups=self.subgroups,
        )


def load_settings(**options: Any) -> Settings:
    """A command's `options` override everything, where they were given."""
    try:
        return Settings(**{name: value for name, value in options.items() if value})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{SETTINGS_FILE}: {error}") from None
    except SettingsError as error:
        raise InputError(f"{error}; write a table of names as JSON") from None
    except ValidationError as error:
        raise InputError(f"setting {explain(error)}") from None
