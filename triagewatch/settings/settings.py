"""Settings, from the settings file, overridden by the environment."""

import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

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
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from schemas.ehr.mapping import EhrMapping, ProcessingId
from schemas.errors import InputError, explain
from schemas.groups import USUAL_SUBGROUPS
from schemas.limits import MAX_SUBGROUP_ATTRIBUTES
from streams.inference.rules import InferenceRules
from streams.kafka.security import KafkaSecurity, Mechanism
from streams.kafka.topics import ROLES
from streams.monitoring.detector_list import DETECTORS
from streams.monitoring.rules import MonitorRules
from streams.retraining.rules import RetrainingRules
from streams.tls import tls_to_server
from triagewatch.settings.file import USUAL_HOME, read_settings_file
from triagewatch.settings.values import (
    Duration,
    Logins,
    Names,
    Places,
    Urls,
    are_hosts,
    has_good_port,
    secret_from,
    split_commas,
    token_from,
    urls_in,
)

if TYPE_CHECKING:
    from streams.alerts.destinations import Destination
    from streams.delivery.receiver import Receiver
    from streams.kafka.clients import Broker
    from streams.monitoring.state.redis_connection import RedisConnection
    from streams.monitoring.state.redis_store import RedisStore


class Settings(BaseSettings, EhrMapping):
    model_config = SettingsConfigDict(
        env_prefix="TRIAGEWATCH_",
        env_ignore_empty=True,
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
    redis_sentinel_password: SecretStr | None = None
    redis_sentinel_password_file: FilePath | None = None
    home: Path = Path(USUAL_HOME)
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
        tuple[ProcessingId, ...], NoDecode, BeforeValidator(split_commas)
    ] = EhrMapping().hl7_processing_ids
    results_to: str | None = None
    results_ca_file: FilePath | None = None
    results_cert_file: FilePath | None = None
    results_key_file: FilePath | None = None
    results_max_age: timedelta = Field(default=timedelta(hours=4), gt=timedelta(0))
    api_token: SecretStr | None = None
    api_token_file: FilePath | None = None
    alert_urls: Urls = ()
    alert_urls_file: FilePath | None = None
    alert_reminder: timedelta = Field(default=timedelta(hours=4), gt=timedelta(0))
    console_url: str = Field(default="http://127.0.0.1:8787", pattern=r"^https?://[^\s?#]+$")
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    log_format: Literal["text", "json"] = "text"
    console_token: SecretStr | None = None
    console_token_file: FilePath | None = None
    approvers: Annotated[Logins | None, NoDecode] = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = Field(default=None, ge=1, le=65_531)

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
        if not are_hosts(brokers):
            raise ValueError("write it as host:port, with commas between brokers")
        return brokers

    @field_validator("redis")
    @classmethod
    def _is_redis_url(cls, url: SecretStr) -> SecretStr:
        parts = urlsplit(url.get_secret_value())
        hosts = parts.netloc.rpartition("@")[2]
        if parts.scheme in ("redis+sentinel", "rediss+sentinel"):
            if not (are_hosts(hosts) and re.fullmatch(r"/[^/]+(/\d*)?", parts.path)):
                raise ValueError("write it as in redis+sentinel://one:26379,two:26379/NAME/0")
        elif parts.scheme not in ("redis", "rediss", "unix") or not all(
            has_good_port(urlsplit(f"//{host}")) for host in hosts.split(",")
        ):
            raise ValueError("write it as in redis://127.0.0.1:6379/0")
        return url

    @field_validator("results_to")
    @classmethod
    def _is_mllp_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        is_whole = parts.hostname and has_good_port(parts) and parts.port
        if url and not (parts.scheme in ("mllp", "mllps") and is_whole and parts.path in ("", "/")):
            raise ValueError("write it as mllp://HOST:PORT, or mllps://HOST:PORT for TLS")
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
        if self.results_key_file and not self.results_cert_file:
            raise ValueError("results_key_file needs results_cert_file")
        if self.redis_ca_file and not self.redis.get_secret_value().startswith("rediss"):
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
        return init_settings, env_settings, InitSettingsSource(settings_cls, read_settings_file())

    @property
    def broker(self) -> Broker:
        from streams.kafka.clients import Broker  # most commands need no Kafka client

        files = self.kafka_ca_file, self.kafka_cert_file, self.kafka_key_file
        tls = any((self.kafka_sasl, *files)) if self.kafka_tls is None else self.kafka_tls
        password = secret_from(self.kafka_password, self.kafka_password_file)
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
        if password := secret_from(self.redis_password, self.redis_password_file):
            access["password"] = password.get_secret_value()
        of_sentinel = secret_from(self.redis_sentinel_password, self.redis_sentinel_password_file)
        url = self.redis.get_secret_value()
        return RedisConnection(
            url, self.prefix, (of_sentinel and of_sentinel.get_secret_value()) or None, **access
        )

    @property
    def console_secret(self) -> str | None:
        return token_from("console_token", secret_from(self.console_token, self.console_token_file))

    @property
    def api_secret(self) -> str:
        if token := token_from("api_token", secret_from(self.api_token, self.api_token_file)):
            return token
        raise InputError("the API needs a secret: set api_token or api_token_file")

    @property
    def receiver(self) -> Receiver:
        from streams.delivery.receiver import Receiver

        if not self.results_to:
            raise InputError("set results_to, as mllp://HOST:PORT, to say where results go")
        url = urlsplit(self.results_to)
        files = self.results_ca_file, self.results_cert_file, self.results_key_file
        tls = tls_to_server("results", *files) if url.scheme == "mllps" or any(files) else None
        return Receiver(url.hostname or "", url.port or 0, tls)

    @property
    def destinations(self) -> list[Destination]:
        from streams.alerts.destinations import destinations_of

        urls = [url.get_secret_value() for url in self.alert_urls]
        if listed := secret_from(None, self.alert_urls_file):
            urls += urls_in(listed.get_secret_value())
        if not urls:
            raise InputError("set alert_urls or alert_urls_file to say where alerts go")
        return destinations_of(urls, self.prefix, self.console_url)

    @property
    def has_alerts(self) -> bool:
        return bool(self.alert_urls or self.alert_urls_file)

    @property
    def groups(self) -> list[str]:
        """The site's services that are consumer groups, and so have a lag."""
        return [*ROLES, *["results"] * bool(self.results_to)]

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
    except SettingsError as error:
        raise InputError(f"{error}; write a table of names as JSON") from None
    except ValidationError as error:
        raise InputError(f"setting {explain(error)}") from None
