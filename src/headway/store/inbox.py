"""Queries on the inbox. A message is here before its platform hears that it arrived."""

from collections import defaultdict

from sqlalchemy import Connection, Select, bindparam, func, select

from headway.redaction import hide
from headway.store.database import insert_new
from headway.store.records import Address, InboxMessage, MessageKind, Status
from headway.store.tables import inbox
from headway.types import Json

OPEN = (Status.PREPARING, Status.QUEUED, Status.RUNNING)
BY_TURN = "turn/"  # Messages that were claimed under one such name ran in the same turn.

_MESSAGES = select(inbox.c.status, inbox.c.body)
_OPEN = _MESSAGES.where(inbox.c.status.in_(OPEN), inbox.c.conversation == bindparam("wanted")).order_by(
    inbox.c.id
)
_COUNT_OPEN = select(func.count()).where(
    inbox.c.status.in_(OPEN),
    inbox.c.conversation == bindparam("wanted"),
    (inbox.c.kind == MessageKind.COMMAND) == bindparam("commands"),
)
_UPDATE = inbox.update().where(inbox.c.key == bindparam("wanted"))
# Claiming twice succeeds, so that a commit whose outcome was lost can be repeated.
_CLAIM = _UPDATE.where(
    (inbox.c.status == Status.QUEUED)
    | ((inbox.c.status == Status.RUNNING) & (inbox.c.claimed_by == bindparam("by")))
)


def add(db: Connection, message: InboxMessage) -> bool:
    """False if this message was stored before."""
    row = {
        "key": message.key,
        "conversation": message.conversation,
        "kind": message.kind,
        "thread": message.address.thread,
        "status": message.status,
        "received_at": message.received_at,
        "body": message.to_json(),
    }
    return db.execute(insert_new(db, inbox).returning(inbox.c.id), row).first() is not None


def open_messages(db: Connection, conversation: str) -> list[InboxMessage]:
    return _load(db, _OPEN, wanted=conversation)


def status_of(db: Connection, key: str) -> Status | None:
    found = db.scalar(select(inbox.c.status).filter_by(key=key))
    return Status(found) if found else None


def count_open(db: Connection, conversation: str, commands: bool) -> int:
    return db.scalar(_COUNT_OPEN, {"wanted": conversation, "commands": commands}) or 0


def with_status(db: Connection, *statuses: Status) -> list[InboxMessage]:
    return _load(db, _MESSAGES.where(inbox.c.status.in_(statuses)).order_by(inbox.c.id))


def prepared(db: Connection, message: InboxMessage) -> None:
    query = _UPDATE.where(inbox.c.status == Status.PREPARING)
    db.execute(query, {"wanted": message.key, "status": Status.QUEUED, "body": message.to_json()})


def claim(db: Connection, key: str, by: str) -> bool:
    return bool(
        db.execute(_CLAIM, {"wanted": key, "by": by, "status": Status.RUNNING, "claimed_by": by}).rowcount
    )


def join_turn_of(db: Connection, claimed: str, key: str) -> None:
    claim(db, key, db.scalar(select(inbox.c.claimed_by).filter_by(key=claimed)) or "")


def settle(db: Connection, key: str, status: Status) -> None:
    """A message that a turn puts back goes ahead of those that wait for a turn of their own.

    Only one that the agent may yet get must stay exact, so the secrets in any other are hidden.
    """
    body, changes = db.scalar(select(inbox.c.body).filter_by(key=key)), {}
    if body and status is Status.QUEUED:
        changes = {"claimed_by": None, "body": body | {"goes_first": True}}
    elif body and status is Status.DONE and (text := hide(body["text"])) != body["text"]:
        changes = {"body": body | {"text": text}}
    db.execute(_UPDATE, {"wanted": key, "status": status, **changes})


def by_turn(db: Connection, conversation: str, status: Status) -> list[list[InboxMessage]]:
    """The messages with this status, oldest first. Those that ran in one turn are together."""
    query = _MESSAGES.add_columns(inbox.c.claimed_by).filter_by(status=status, conversation=conversation)
    turns: defaultdict[str, list[InboxMessage]] = defaultdict(list)
    for _, body, claimed_by in db.execute(query.order_by(inbox.c.id)):
        name = claimed_by if claimed_by and claimed_by.startswith(BY_TURN) else body["key"]
        turns[name].append(InboxMessage.model_validate({**body, "status": status}))
    return list(turns.values())


def statuses(db: Connection, keys: list[str]) -> dict[str, Status]:
    rows = db.execute(select(inbox.c.key, inbox.c.status).where(inbox.c.key.in_(keys)))
    return {row.key: Status(row.status) for row in rows}


def was_asked_in(db: Connection, conversation: str, thread: str, before: float) -> bool:
    query = _MESSAGES.filter_by(conversation=conversation, thread=thread, kind=MessageKind.PROMPT)
    return any(first.sent_at <= before for first in _load(db, query.order_by(inbox.c.id).limit(1)))


def received_since(db: Connection, since: float, conversation: str | None = None) -> list[InboxMessage]:
    query = _MESSAGES.where(inbox.c.received_at > since)
    return _load(db, query.filter_by(conversation=conversation) if conversation else query)


def recent_addresses(db: Connection, platform: str, since: float) -> list[Address]:
    """The channels and threads that people have written in lately."""
    latest_of_each = (
        select(func.max(inbox.c.id))
        .where(inbox.c.received_at > since)
        .group_by(inbox.c.conversation, inbox.c.thread)
    )
    messages = _load(db, _MESSAGES.where(inbox.c.id.in_(latest_of_each)))
    return [each.address for each in messages if each.address.platform == platform]


def latest(db: Connection, conversation: str, limit: int) -> list[InboxMessage]:
    query = _MESSAGES.where(inbox.c.conversation == conversation).order_by(inbox.c.received_at.desc())
    return _load(db, query.limit(limit))


def _load(db: Connection, query: Select[str, Json], **parameters: str) -> list[InboxMessage]:
    return [
        InboxMessage.model_validate({**body, "status": status})
        for status, body in db.execute(query, parameters)
    ]
