"""A service's log, as text or as JSON lines. Each record names its job or computation, and no text can forge one."""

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
# Given to one record with `extra=`, or to all of a task's with `log_about`.
SUBJECTS = ("job", "batch", "computation", "session", "collection")
# Below warnings these show headers and frames, and so tokens, inputs and shares, whoever lowers the root's level.
_WIRE_LOGGERS = ("websockets", "uvicorn")

_subject: ContextVar[dict[str, str | int]] = ContextVar("subject")


def log_about(**subject: str | int) -> None:
    """Name the subject of all that the current task logs from now on, and the tasks and threads that it starts."""
    _subject.set(subject)


def start_logging(form: str, service: str, party: int | None) -> None:
    """A worker on another host does not know its party's number."""
    if form not in get_args(LogFormat):
        raise InvalidInput("TRIPLEMINT_LOG_FORMAT is not a format.", hint="set it to text or json.")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(service, party) if form == "json" else TextLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("triplemint").setLevel(logging.INFO)
    for name in _WIRE_LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
    if form == "json":
        # Celery writes a line of its own there when it stops, and collectors read both streams as one.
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
    """A record starts with its time. The lines of a traceback follow it, each behind a bar."""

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
