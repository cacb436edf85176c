"""Queries on conversations, their sessions and their charts."""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, case, exists, func, select

from headway.context.entries import ERASED
from headway.history.tables import passages
from headway.history.terms import is_named
from headway.redaction import hide
from headway.replies import words
from headway.store.database import StoreError, insert_new
from headway.store.phrases import merged
from headway.store.records import JOB, Conversation, ConversationState, Mark, MessageKind, Session, Status
from headway.store.tables import conversations, inbox, marks, sessions, spending, threads
from headway.types import Json

KEYS_AT_ONCE = 500
TITLE_CHARACTERS = 60
_COLUMNS = ("session_id", "title_entry", "fullness", "expires_at", "updated_at")
_TITLE = (
    select(passages.c.text)
    .where(passages.c.id == conversations.c.title_entry, passages.c.start == 0, passages.c.text != ERASED)
    .limit(1)
    .scalar_subquery()
)
_RECORDS: Select[Json, str] = select(conversations.c.body, _TITLE)
_WITH_SESSION = _RECORDS.add_columns(sessions.c.body).outerjoin(
    sessions, sessions.c.id == conversations.c.session_id
)
# A run's conversation, once people have written under its result or it has woken itself.
_WENT_ON = exists().where(
    inbox.c.conversation == conversations.c.id,
    inbox.c.kind == MessageKind.PROMPT,
    ~inbox.c.key.startswith("job-"),
)
_LOAD = _WITH_SESSION.where(conversations.c.id == bindparam("wanted"))
_EXPIRY = select(conversations.c.expires_at).where(conversations.c.id == bindparam("wanted"))
_SAVE = conversations.update().where(conversations.c.id == bindparam("wanted"))
_SAVE_SESSION = sessions.update().where(sessions.c.id == bindparam("wanted"))


class Superseded(StoreError):
    """Another worker has taken the conversation over. Nothing more may be written for it."""


class Listed(NamedTuple):
    conversation: Conversation
    session: Session | None
    queued: int
    cost: float | None = None


def ensure(db: Connection, conversation: Conversation) -> None:
    body = conversation.to_json()
    row = {
        "id": conversation.id,
        "agent": conversation.address.agent,
        "platform": conversation.address.platform,
    }
    db.execute(insert_new(db, conversations), row | _columns(body))


def load(db: Connection, key: str) -> tuple[Conversation, Session | None] | None:
    row = db.execute(_LOAD, {"wanted": key}).first()
    return None if row is None else _records(*row)


def expiry(db: Connection, key: str) -> float | None:
    """When the conversation's session expires: 0 if it has none, and None if it does not exist."""
    expires_at: float | None = db.scalar(_EXPIRY, {"wanted": key})
    return expires_at


def save(db: Connection, body: Json) -> None:
    db.execute(_SAVE, {"wanted": body["id"], **_columns(body)})


def take_over(db: Connection, key: str, owner: str) -> None:
    db.execute(_SAVE, {"wanted": key, "owner": owner})


def disown(db: Connection, key: str, owner: str) -> None:
    db.execute(_SAVE.where(conversations.c.owner == owner).values(owner=None), {"wanted": key})


def owner_of(db: Connection, key: str) -> str | None:
    owner: str | None = db.scalar(select(conversations.c.owner).where(conversations.c.id == key))
    return owner


def check_owner(db: Connection, key: str, owner: str) -> None:
    """Holds the row until the transaction ends, so a takeover comes wholly before it or wholly after."""
    if db.scalar(select(conversations.c.owner).where(conversations.c.id == key).with_for_update()) != owner:
        raise Superseded(f"Another worker has taken over {key}.")


def save_session(db: Connection, body: Json) -> None:
    row = {"updated_at": body["meter"]["active_at"] or time.time(), "body": body}
    if not db.execute(_SAVE_SESSION, {"wanted": body["id"], **row}).rowcount:
        db.execute(sessions.insert(), {"id": body["id"], "conversation": body["conversation"], **row})


def sessions_of(db: Connection, key: str) -> list[Session]:
    """The most recently active first."""
    query = (
        select(sessions.c.body).where(sessions.c.conversation == key).order_by(sessions.c.updated_at.desc())
    )
    return [Session.model_validate(body) for body in db.scalars(query)]


def has_session(db: Connection, session_id: str) -> bool:
    return db.scalar(select(sessions.c.id).where(sessions.c.id == session_id)) is not None


def add_mark(db: Connection, key: str, mark: Mark) -> None:
    row = {"conversation": key, "at": mark.at, "kind": mark.kind, "body": mark.to_json()}
    db.execute(insert_new(db, marks), row)


def marks_of(db: Connection, key: str, limit: int) -> list[Json]:
    """For the chart."""
    query = select(marks.c.body).where(marks.c.conversation == key, marks.c.kind != "turn")
    return list(db.scalars(query.order_by(marks.c.at.desc()).limit(limit)))[::-1]


def endings_between(db: Connection, key: str, start: float, end: float) -> list[Json]:
    """The marks of the turns and the sessions that ended then."""
    query = select(marks.c.body).where(
        marks.c.conversation == key,
        marks.c.kind.in_(["turn", "reset"]),
        marks.c.at >= start,
        marks.c.at < end,
    )
    return list(db.scalars(query))


def agents(db: Connection) -> list[str]:
    """All that have a conversation, whether or not the config still has them."""
    return list(db.scalars(select(conversations.c.agent).distinct()))


def costs(db: Connection, keys: list[str]) -> dict[str, float]:
    """Over all of each conversation's sessions. One that was imported has no rows of spending."""
    found: defaultdict[str, float] = defaultdict(float)
    for start in range(0, len(keys), KEYS_AT_ONCE):
        some = keys[start : start + KEYS_AT_ONCE]
        for key, body in db.execute(
            select(sessions.c.conversation, sessions.c.body).where(sessions.c.conversation.in_(some))
        ):
            found[key] += (body["meter"].get("spend") or {}).get("cost", 0)
        recorded = select(spending.c.conversation, func.sum(spending.c.usd)).where(
            spending.c.conversation.in_(some)
        )
        for key, usd in db.execute(recorded.group_by(spending.c.conversation)):
            found[key] = max(found[key], usd)
    return found


def most_urgent(db: Connection, limit: int | None = None, matching: str = "") -> list[Listed]:
    """Those that wait for a person, then the fullest live contexts, then the most recent."""
    live_fullness = case((conversations.c.expires_at > time.time(), conversations.c.fullness), else_=0)
    order = (
        (conversations.c.state == ConversationState.WAITING).desc(),
        live_fullness.desc(),
        conversations.c.updated_at.desc(),
    )
    keys = select(conversations.c.id).where(_matches(db, matching)).order_by(*order).limit(limit)
    rows = db.execute(_WITH_SESSION.where(conversations.c.id.in_(keys)).order_by(*order)).all()
    queued, spent = queue_depths(db), costs(db, [body["id"] for body, *_ in rows])
    return [
        Listed(*_records(body, *rest), queued.get(body["id"], 0), spent.get(body["id"]) or None)
        for body, *rest in rows
    ]


def count(db: Connection, matching: str = "") -> int:
    return db.scalar(select(func.count()).select_from(conversations).where(_matches(db, matching))) or 0


def queue_depths(db: Connection) -> dict[str, int]:
    waiting = inbox.c.status.in_([Status.PREPARING, Status.QUEUED]) & (inbox.c.kind != MessageKind.COMMAND)
    query = select(inbox.c.conversation, func.count()).where(waiting).group_by(inbox.c.conversation)
    return {row[0]: row[1] for row in db.execute(query)}


def unfinished(db: Connection, agents: Collection[str], platforms: Collection[str]) -> list[str]:
    """Conversations with a message still to handle, or left in the middle of something."""
    with_work = select(inbox.c.conversation).where(inbox.c.status.in_([Status.QUEUED, Status.RUNNING]))
    query = select(conversations.c.id).where(
        conversations.c.agent.in_(agents),
        conversations.c.platform.in_(platforms),
        conversations.c.id.in_(with_work) | (conversations.c.state != ConversationState.IDLE),
    )
    return list(db.scalars(query.order_by(conversations.c.updated_at)))


def live(db: Connection, agent: str | None = None) -> list[tuple[Conversation, Session | None]]:
    """Those whose session has not expired."""
    query = _WITH_SESSION.where(conversations.c.expires_at > time.time())
    return [
        _records(*row) for row in db.execute(query.where(conversations.c.agent == agent) if agent else query)
    ]


def waiting(db: Connection) -> list[Conversation]:
    """For a person."""
    return _all(db, _RECORDS.where(conversations.c.state == ConversationState.WAITING))


def in_channel(db: Connection, channel_id: str) -> list[Listed]:
    """The most recently active first."""
    here = (conversations.c.id == channel_id) | conversations.c.id.startswith(
        f"{channel_id}:", autoescape=True
    )
    guests = select(threads.c.conversation).where(
        threads.c.place.startswith(f"{channel_id}:", autoescape=True)
    )
    here |= conversations.c.id.in_(guests) & _WENT_ON
    rows = db.execute(_WITH_SESSION.where(here).order_by(conversations.c.updated_at.desc()))
    queued = queue_depths(db)
    return [Listed(*_records(body, *rest), queued.get(body["id"], 0)) for body, *rest in rows]


def forks_of(db: Connection, key: str) -> list[Conversation]:
    forks = _all(db, _RECORDS.where(conversations.c.id.contains(":fork-")))
    return [each for each in forks if each.inherits and each.inherits[-1][0] == key]


def with_worktrees(
    db: Connection, idle_since: float = float("inf"), agent: str | None = None, removed_too: bool = False
) -> list[Conversation]:
    query = _RECORDS.where(conversations.c.updated_at < idle_since)
    query = query.where(conversations.c.agent == agent) if agent else query
    rows = db.execute(query.order_by(conversations.c.updated_at))
    return [
        _record(*row)
        for row in rows
        if (own := row[0].get("worktree")) and (removed_too or own.get("exists"))
    ]


def as_title(request: str) -> str:
    return words.one_line(request, TITLE_CHARACTERS)


def with_erasures(
    db: Connection, saved: tuple[Conversation, Session | None], record: Conversation, session: Session | None
) -> tuple[Conversation, Session | None]:
    """`record` and `session`, without what a forget has taken out of the store since they were `saved`."""
    stored = load(db, record.id) or saved
    record = Conversation.model_validate(merged(saved[0].to_json(), stored[0].to_json(), record.to_json()))
    if session and saved[1] and stored[1] and session.id == saved[1].id == stored[1].id:
        session = Session.model_validate(merged(saved[1].to_json(), stored[1].to_json(), session.to_json()))
    return record, session


def _matches(db: Connection, text: str) -> ColumnElement[bool]:
    """In Python, because the databases do not agree on case and accents."""
    if not text.strip():  # `headway jobs` lists the single runs that have ended.
        return (
            (conversations.c.platform != JOB) | (conversations.c.state != ConversationState.IDLE) | _WENT_ON
        )
    keys, each = [], conversations.c
    for key, agent, platform, title, asked in db.execute(
        select(each.id, each.agent, each.platform, each.title, _TITLE)
    ):
        title = as_title(asked) if asked else title
        shown = title or ("" if platform == "web" else key.removeprefix(f"{agent}:{platform}:"))
        if is_named(text, f"{agent} {shown}", key):
            keys.append(key)
    return conversations.c.id.in_(bindparam("matching", keys, expanding=True, literal_execute=True))


def _columns(body: Json) -> Json:
    body = body | {"title": None} if body["title_entry"] else body
    title = body["title"] and body["title"].replace("\0", "")
    # The column tells background work from idleness, so that `unfinished` finds it after a crash.
    state = (
        "background"
        if body["state"] == ConversationState.IDLE and body["background_tasks"]
        else body["state"]
    )
    return {name: body[name] for name in _COLUMNS} | {"title": title, "state": state, "body": body}


def _all(db: Connection, query: Select[Json, str]) -> list[Conversation]:
    return [_record(*row) for row in db.execute(query.order_by(conversations.c.updated_at))]


def _record(body: Json, request: str | None) -> Conversation:
    return Conversation.model_validate(body | {"title": as_title(hide(request))} if request else body)


def _records(body: Json, request: str | None, session: Json | None) -> tuple[Conversation, Session | None]:
    return _record(body, request), Session.model_validate(session) if session else None
