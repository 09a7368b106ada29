"""Logging as text or JSON lines. Each record names its job or computation, and untrusted text cannot forge a record."""

import json
import logging
import os
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from triplemint.common.errors import InvalidInput

LogFormat = Literal["text", "json"]

LOG_VERSION = 1
MAX_MESSAGE = 4000
# Set these for one record with `extra=`, or for all of a task's records with `log_about`.
SUBJECTS = ("job", "batch", "computation", "session", "collection")
# Below WARNING these log headers and frames, which hold tokens, inputs and shares. So their level is set explicitly.
_WIRE_LOGGERS = ("websockets", "uvicorn")

_subject: ContextVar[dict[str, str | int]] = ContextVar("subject")


def log_about(**subject: str | int) -> None:
    """Attach `subject` to all later records of the current task, and of the tasks and threads that it starts."""
    _subject.set(subject)


def start_logging(log_format: str, service: str, party: int | None) -> None:
    """Set up the process's logging. `party` is None for a remote worker, which does not know its party's number."""
    if log_format not in get_args(LogFormat):
        raise InvalidInput("TRIPLEMINT_LOG_FORMAT is not a format.", hint="set it to text or json.")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(service, party) if log_format == "json" else TextLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("triplemint").setLevel(logging.INFO)
    for name in _WIRE_LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
    if log_format == "json":
        # Celery prints plain text to stdout when it stops, and log collectors merge stdout with stderr.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
    # Warnings and crashes would otherwise go around the formatter.
    logging.captureWarnings(True)
    sys.excepthook = lambda *crash: logging.getLogger(__name__).critical("the %s crashed", service, exc_info=crash)


class JsonLines(logging.Formatter):
    def __init__(self, service: str, party: int | None) -> None:
        super().__init__()
        self._source = {"service": service, "party": party}

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "version": LOG_VERSION,
            "time": _time(record),
            "level": record.levelname.lower(),
            **self._source,
            "logger": record.name,
            **_subject_of(record),
            "message": _message(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        # ASCII only: some readers end a line at U+0085 or U+2028.
        return json.dumps(line, ensure_ascii=True, default=str)


class TextLines(logging.Formatter):
    """Starts each record with its time, and each line of a traceback with a bar."""

    def format(self, record: logging.LogRecord) -> str:
        subject = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in _subject_of(record).items())
        lines = [f"{_time(record)} {record.levelname} {record.name}{subject}: {_message(record)}"]
        if record.exc_info:
            lines += [f"  | {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(_escaped, lines))


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _subject_of(record: logging.LogRecord) -> dict[str, object]:
    known = {**_subject.get({}), **vars(record)}
    return {name: known[name] for name in SUBJECTS if known.get(name) is not None}


def _message(record: logging.LogRecord) -> str:
    message = record.getMessage().rstrip()
    return message if len(message) <= MAX_MESSAGE else f"{message[:MAX_MESSAGE]}…"


def _escaped(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
