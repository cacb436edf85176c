"""Which worker gets a conversation: the one that has its files, or else the one with the most free slots."""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import Connection, text

from headway.store import conversations, key_value
from headway.store.records import Conversation, host_of
from headway.types import Json

PREFIX = "worker/"
SILENT_SECONDS = 10
_NOW = text("SELECT extract(epoch FROM clock_timestamp())::float")  # The machines' own clocks may differ.
_BUSY = text(
    """SELECT DISTINCT queue_name, lock FROM procrastinate_jobs
    WHERE status IN ('todo', 'doing') AND lock IN (
        SELECT conversation FROM inbox JOIN conversations ON conversations.id = conversation
        WHERE agent = :agent AND kind != 'command' AND status IN ('preparing', 'queued', 'running'))"""
)
_ORPHANS = text(
    """DELETE FROM procrastinate_jobs
    WHERE status = 'todo' AND queue_name LIKE '@%' AND queue_name != ALL(:live)"""
)


class Offer(NamedTuple):
    worker: str
    site: str
    free_slots: int


def queue_of(worker: str) -> str:
    return f"@{worker}"  # No agent's name begins like this.


def announce(db: Connection, worker: str, agents: dict[str, tuple[str, int]]) -> None:
    """For each agent, its site and its number of slots."""
    key_value.put(db, PREFIX + worker, {"worker": worker, "at": db.scalar(_NOW), "agents": agents})


def withdraw(db: Connection, worker: str) -> None:
    key_value.remove(db, PREFIX + worker)


def queue_for(db: Connection, conversation: str) -> str | None:
    """With no worker in sight, it is the agent's own queue, which whoever starts next takes from."""
    if (loaded := conversations.load(db, conversation)) is None:
        return None
    agent = loaded[0].address.agent
    busy = Counter(queue for queue, lock in db.execute(_BUSY, {"agent": agent}) if lock != conversation)
    offers = [
        Offer(each["worker"], offered[0], offered[1] - busy[queue_of(each["worker"])])
        for each in _live(db)
        if (offered := each["agents"].get(agent))
    ]
    return queue_of(best(offers, loaded[0]).worker) if offers else agent


def best(offers: list[Offer], record: Conversation) -> Offer:
    def rank(offer: Offer) -> tuple[bool, bool, int]:
        if record.worktree:
            has_files = offer.site == record.worktree.site
        else:
            has_files = bool(
                record.worker and not record.is_new and host_of(record.worker) == host_of(offer.worker)
            )
        return has_files, offer.worker == record.worker and not record.is_new, offer.free_slots

    return max(offers, key=rank)


def forget_silent(db: Connection) -> None:
    """The next sweep finds the conversations whose jobs waited for a worker that is gone."""
    live = {each["worker"] for each in _live(db)}
    for each in key_value.under(db, PREFIX):
        if each["worker"] not in live:
            withdraw(db, each["worker"])
    db.execute(_ORPHANS, {"live": list(map(queue_of, live))})


def _live(db: Connection) -> list[Json]:
    now = db.scalar(_NOW)
    return [each for each in key_value.under(db, PREFIX) if now - each["at"] < SILENT_SECONDS]
