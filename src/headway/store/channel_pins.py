"""The pins that hold for all of a channel's conversations with one agent."""

from collections.abc import Callable

from sqlalchemy import Connection

from headway.store import notes
from headway.store.records import Address


def get(db: Connection, place: Address) -> list[str]:
    return list((notes.get(db, _name(place)) or {}).get("pins", []))


def change(db: Connection, place: Address, changed: Callable[[list[str]], list[str]]) -> list[str]:
    """Returns the pins as they were."""
    before = notes.lock(db, _name(place)).get("pins", [])
    notes.put(db, _name(place), {"pins": changed(before)})
    return list(before)


def _name(place: Address) -> str:
    return f"pins/{place.channel_id}"
