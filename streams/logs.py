"""Logging that cannot quote a patient."""

import logging
import sys
import traceback
from types import TracebackType

from schemas import InputError

OUR_PACKAGES = ("classifier", "streams", "triagewatch")


class DiscreetFormatter(logging.Formatter):
    """Libraries put whole records in their messages' arguments, and exceptions quote their input.

    So a library's message keeps only its template, and an exception only its type and stack.
    """

    def format(self, record: logging.LogRecord) -> str:
        ours = record.name.partition(".")[0] in OUR_PACKAGES
        message = record.getMessage() if ours else _template_of(record)
        line = f"{self.formatTime(record)} {record.levelname} {record.name}: {message}"
        if record.exc_info and (error := record.exc_info[1]):
            line += f"\n{describe_fault(error)}"
        return line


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


def start_logging(level: str = "INFO") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(DiscreetFormatter())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    for package in OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
    sys.excepthook = _log_uncaught


def _log_uncaught(
    kind: type[BaseException], error: BaseException, stack: TracebackType | None
) -> None:
    logging.getLogger(__name__).critical("stopped by a fault", exc_info=(kind, error, stack))
