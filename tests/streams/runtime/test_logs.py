import logging
import sys

from streams.runtime.logs import DiscreetFormatter


def formatted(name, message, *arguments, exc_info=None):
    record = logging.LogRecord(name, logging.ERROR, "a.py", 1, message, arguments, exc_info)
    return DiscreetFormatter().format(record)


def test_a_librarys_message_loses_what_was_put_into_it():
    assert formatted("faust", "waiting for %r", "a note").endswith("waiting for %r")
    assert "a note" not in formatted("faust", "waiting for a note")


def test_an_exception_keeps_its_type_and_loses_its_message():
    note = "chest " + "pain"
    try:
        int(note)
    except ValueError:
        line = formatted("streams.runtime.agent", "%s failed", "inference", exc_info=sys.exc_info())
    assert "inference failed" in line
    assert "ValueError" in line
    assert note not in line
