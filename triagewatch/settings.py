"""Settings, from `triagewatch.toml` in the working folder, overridden by the environment."""

import tomllib
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import (
    BeforeValidator,
    Field,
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
    TomlConfigSettingsSource,
)

from schemas.errors import InputError, explain
from schemas.limits import MAX_SUBGROUP_ATTRIBUTES
from streams.inference.rules import InferenceRules
from streams.monitoring.rules import DETECTOR_NAMES, MonitorRules
from streams.retraining.rules import RetrainingRules

if TYPE_CHECKING:
    from streams.broker import Broker

SETTINGS_FILE = "triagewatch.toml"


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _has_good_port(url: SplitResult) -> bool:
    try:
        return url.port != 0
    except ValueError:  # its message quotes the port, which may be part of a password
        return False


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)]
Duration = Annotated[timedelta, Field(ge=timedelta(0))]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TRIAGEWATCH_",
        env_ignore_empty=True,
        toml_file=SETTINGS_FILE,
        coerce_numbers_to_str=True,
    )

    kafka: str = "127.0.0.1:9092"
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    home: Path = Path("triagewatch-data")
    prefix: str = Field(default="triage", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    urgency: Names = ()
    label_wait: Duration | None = None
    alarm_detectors: Names = Field(default=MonitorRules.alarm_detectors, min_length=1)
    labels_between_false_alarms: int = Field(
        default=MonitorRules.labels_between_false_alarms, ge=100
    )
    subgroups: Names = Field(default=(), max_length=MAX_SUBGROUP_ATTRIBUTES)
    blind_share: float = Field(default=InferenceRules.blind_share, ge=0, le=1)
    join_retention: Duration = MonitorRules.retention
    archive_retention: Duration = RetrainingRules().retention
    encoder: str = RetrainingRules().encoder
    promotion: Literal["manual", "auto"] = "manual"
    threads: int | None = Field(default=None, ge=1)
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    @field_validator("label_wait", mode="before")
    @classmethod
    def _auto_is_unset(cls, value: object) -> object:
        return None if value == "auto" else value

    @field_validator("alarm_detectors")
    @classmethod
    def _detectors_exist(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.lower().replace("-", "_") for name in names)
        if not set(names) <= set(DETECTOR_NAMES):
            raise ValueError(f"choose among {', '.join(DETECTOR_NAMES)}")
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
    def broker(self) -> "Broker":
        from streams.broker import Broker  # most commands need no Kafka client

        return Broker(self.kafka, self.prefix)

    @property
    def monitor_rules(self) -> MonitorRules:
        return MonitorRules(
            alarm_detectors=self.alarm_detectors,
            labels_between_false_alarms=self.labels_between_false_alarms,
            label_wait=self.label_wait,
            retention=self.join_retention,
            urgency=self.urgency,
        )

    @property
    def inference_rules(self) -> InferenceRules:
        return InferenceRules(self.blind_share, self.subgroups, self.threads)

    @property
    def retraining_rules(self) -> RetrainingRules:
        return RetrainingRules(
            auto_promote=self.promotion == "auto",
            retention=self.archive_retention,
            urgency=self.urgency,
            label_wait=self.label_wait,
            encoder=self.encoder,
            threads=self.threads,
        )


def load_settings(**options: Any) -> Settings:
    """A command's `options` override everything, where they were given."""
    try:
        return Settings(**{name: value for name, value in options.items() if value})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{SETTINGS_FILE}: {error}") from None
    except ValidationError as error:
        raise InputError(f"setting {explain(error)}") from None
