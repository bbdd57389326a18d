"""Logging that cannot quote a patient."""

import json
import logging
import sys
import threading
import traceback
from datetime import UTC, datetime
from typing import Any

from schemas import InputError

OUR_PACKAGES = ("classifier", "streams", "triagewatch")
REPEAT_AFTER_SECONDS = 30

_in_use = ["triagewatch", "INFO", "text"]


class DiscreetFormatter(logging.Formatter):
    """Libraries put whole records in their messages' arguments, and exceptions quote their input.

    So a library's message keeps only its template, and an exception only its type and stack.
    """

    def __init__(self, service: str = "triagewatch", as_json: bool = False) -> None:
        super().__init__()
        self._service, self._as_json = service, as_json

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage() if _is_ours(record) else _template_of(record)
        error = record.exc_info[1] if record.exc_info else None
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "service": self._service,
            "logger": record.name,
            "message": message,
        }
        fault = {"fault": describe_fault(error)} if error else {}
        if self._as_json:
            return json.dumps(fields | fault)
        line = "{time} {level} {service} {logger}: {message}".format_map(fields)
        return "\n".join([line, *fault.values()])


class _NoRepeats(logging.Filter):
    """In an outage, a Kafka client logs one line a hundred times a second."""

    def __init__(self) -> None:
        self._quiet_until: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if _is_ours(record) or record.created >= self._quiet_until.get(place, 0):
            self._quiet_until[place] = record.created + REPEAT_AFTER_SECONDS
            return True
        return False


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] in OUR_PACKAGES


def describe_fault(error: BaseException) -> str:
    """The stack and the type, with the message only where it is known to quote no one."""
    description = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.strerror):
        description += f": {error}"
    return description


def _template_of(record: logging.LogRecord) -> str:
    if record.args:
        return str(record.msg)
    # Without arguments there is no telling a template from a message that is already filled in.
    return f"see {record.filename}, line {record.lineno}"


def start_logging(service: str, level: str, log_format: str) -> None:
    _in_use[:] = service, level, log_format
    handler = logging.StreamHandler()
    handler.setFormatter(DiscreetFormatter(service, as_json=log_format == "json"))
    handler.addFilter(_NoRepeats())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(capture=True)
    for package in OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
    sys.excepthook = lambda _, error, __: _log_uncaught(error)
    sys.unraisablehook = threading.excepthook = _log_uncaught_elsewhere


def in_use() -> list[str]:
    """The arguments that `start_logging` was given, for a child process."""
    return list(_in_use)


def _log_uncaught(error: BaseException) -> None:
    logging.getLogger(__name__).critical("stopped by a fault", exc_info=error)


def _log_uncaught_elsewhere(report: Any) -> None:
    if isinstance(report.exc_value, Exception):  # not a cancellation or an exit
        logging.getLogger(__name__).error("a fault in the background", exc_info=report.exc_value)
