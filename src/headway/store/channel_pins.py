"""The pins that hold for all of a channel's conversations with one agent."""

from collections.abc import Callable

from sqlalchemy import Connection

from headway.store import key_value
from headway.types import Json


def get(db: Connection, channel_id: str) -> Json:
    return key_value.get(db, f"pins/{channel_id}") or {}


def change(db: Connection, channel_id: str, changed: Callable[[Json], Json]) -> tuple[Json, Json]:
    """Returns the pins before and after."""
    before = key_value.lock(db, f"pins/{channel_id}")
    key_value.put(db, f"pins/{channel_id}", after := changed(before))
    return before, after
