"""Structured logs: one JSON object to a line, on standard error."""

import logging
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter


class _Formatter(JsonFormatter):
    def process_log_record(self, line: dict[str, Any]) -> dict[str, Any]:
        return line | {
            "time": line["time"].isoformat(timespec="milliseconds"),
            "level": line["level"].lower(),
        }


def configure_logging(level: str) -> None:
    names = {"levelname": "level", "name": "logger", "exc_info": "exception"}
    handler, hidden = logging.StreamHandler(), [*RESERVED_ATTRS, "color_message"]
    fields = "%(time)s %(levelname)s %(name)s %(message)s"
    handler.setFormatter(_Formatter(fields, rename_fields=names, reserved_attrs=hidden, timestamp="time"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("cmdpkit", "cmdpkit_app", "cmdpkit_worker"):
        logging.getLogger(package).setLevel(level.upper())
