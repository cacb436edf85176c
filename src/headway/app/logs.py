"""Logs for people or for machines. Neither kind holds a secret, or what anyone wrote."""

import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime

# Headway reports these libraries' errors itself. Their debug logs hold whole messages.
QUIET = ("slack_sdk", "claude_agent_sdk", "procrastinate", "psycopg")


class Formatter(logging.Formatter):
    def __init__(self, scrub: Callable[[str], str], as_json: bool) -> None:
        super().__init__()
        self._scrub = scrub
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        at, message = datetime.fromtimestamp(record.created, UTC), self._scrub(super().format(record))
        if not self._as_json:
            return f"{at.astimezone():%Y-%m-%d %H:%M:%S} {record.levelname.lower():<7} {message}"
        time, level = at.isoformat(timespec="milliseconds"), record.levelname.lower()
        return json.dumps({"time": time, "level": level, "logger": record.name, "message": message})


def set_up(scrub: Callable[[str], str], level: str, as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(scrub, as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("headway").setLevel(level.upper())
    for name in QUIET:
        logging.getLogger(name).setLevel(logging.CRITICAL)
