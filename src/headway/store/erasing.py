"""Erasing some text from a gateway's records: titles, pins, tasks, messages, replies, runs and wake-ups."""

import json
import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple
from zlib import crc32

from headway.history import terms
from headway.history.passages import Scope
from headway.history.sql import Database, Db, in_batches, marks, run, value
from headway.store.phrases import Copy, Matches, Phrase, blanked, pruned
from headway.types import Json

ROWS_AT_ONCE = 100
# What is under any other key is structure, which must stay whole even if somebody forgets the word "slack".
TEXT_KEYS = {
    "text",
    "data",
    "title",
    "lines",
    "markdown",
    "footer",
    "mono",
    "activity",
    "output",
    "error",
    "metadata",
}
ROW_KEYS = {"content", "toolUseResult", "prompt", "lastPrompt", "summary", "attachment"}
STRUCTURE_OF_A_ROW = {"type", "id", "name", "tool_use_id", "media_type"}


class Bodies(NamedTuple):
    """The JSON bodies in a table, and how one looks without some text."""

    table: str
    owner: str  # The column with its conversation, or its session.
    without: Callable[[Json, Matches], Json]
    key: str = "id"
    only: str = "1 = 1"


_blank_text = partial(blanked, keys=TEXT_KEYS)
RECORDS = Bodies("conversations", "id", pruned)
SESSIONS = Bodies("sessions", "conversation", pruned)
WAKE_UPS = Bodies("schedules", "conversation", _blank_text)
MESSAGES = Bodies("inbox", "conversation", _blank_text, only="status NOT IN ('queued', 'preparing')")
WAITING = MESSAGES._replace(only="status IN ('queued', 'preparing') AND kind != 'command'")
THEIR_QUOTES = WAITING._replace(
    without=lambda body, it: body | {"quoted": _blank_text(body.get("quoted", {}), it)}
)
REPLIES = Bodies("outbox", "conversation", partial(blanked, keys=TEXT_KEYS | {"command", "opens_thread"}))
MIRRORED = Bodies("transcripts", "session_id", partial(blanked, keys=ROW_KEYS, skip=STRUCTURE_OF_A_ROW))
NOTES = Bodies("notes", "name", pruned, key="name")
# These have no column with their conversation.
RUNS = Bodies("jobs", "'all'", _blank_text)
DRAFTS = Bodies("notes", "'all'", _blank_text, key="name", only="substr(name, 1, 6) = 'draft/'")


def conversations_in(db: Db, scope: Scope) -> list[Json]:
    allowed, values = scope.where()
    spoken = run(db, f"SELECT DISTINCT conversation FROM passages WHERE {allowed}", *values)
    # A channel's own conversation may have had commands only.
    keys = {*(scope.conversations or ()), *scope.places, *(key for (key,) in spoken)}
    prefixes = tuple(f"{each}:" for each in scope.agents)
    wanted = [
        key
        for (key,) in run(db, "SELECT id FROM conversations")
        if scope.conversations is None or key in keys or key.startswith(prefixes)
    ]
    query = "SELECT CAST(body AS TEXT) FROM conversations WHERE id IN {}"
    batches = (run(db, query.format(marks(some)), *some) for some in in_batches(wanted))
    return [json.loads(body) for rows in batches for (body,) in rows]


def copies(store: Database, records: list[Json], phrase: Phrase) -> Iterator[Copy]:
    def erasure(bodies: Bodies, key: Any, owner: str | None = None) -> Callable[[], object]:
        return partial(store.run_here, _erase, bodies, key, phrase, owner)

    reached, involved = {each["id"] for each in records}, set[str]()
    for key, _, body in _holding(store, RECORDS, reached, phrase):
        involved.add(key)
        # The preview of this very erasure holds the text.
        rest: Json = body | {"confirmations": {}}
        is_notable = pruned(rest, phrase.is_in) != rest
        yield Copy("A conversation's title, pins or tasks", erasure(RECORDS, key, key), is_notable)
    for bodies in (SESSIONS, MESSAGES, THEIR_QUOTES, REPLIES):
        for key, owner, _ in _holding(store, bodies, reached, phrase):
            involved.add(owner)
            yield Copy("A message", erasure(bodies, key, owner if bodies is SESSIONS else None), False)
    for key, _, _ in _holding(store, WAKE_UPS, reached, phrase):
        remove = partial(store.run_here, run, "DELETE FROM schedules WHERE id = ?", key)
        yield Copy("A wake-up that is waiting", remove)
    if any(phrase.is_in(body["text"]) for _, _, body in _rows(store, WAITING, reached)):
        yield Copy("A message that is still waiting for the agent. !queue lists it.")
    channels = {"{agent}:{platform}:{channel}".format(**each["address"]) for each in records}
    for key, _, _ in _holding(store, NOTES, [f"pins/{each}" for each in channels], phrase):
        yield Copy("A pin of the channel", erasure(NOTES, key))
    for channel in channels:
        yield Copy("Quotes", partial(store.run_here, _keep_out_of_quotes, channel, phrase), False)
    yield Copy("Runs and drafts", partial(_erase_from_runs_and_drafts, store, reached, phrase), False)
    yield Copy("Files", partial(_remove_files, store, reached, phrase), False)
    yield Copy("Mirrored transcripts", partial(_erase_from_mirrors, store, involved, phrase), False)


def rename_branch(db: Db, conversation: str, old: str, new: str) -> None:
    _change_note(db, f"erased/{conversation}", lambda note: note | {"branch": [old, new]})
    for bodies in (RECORDS, SESSIONS, REPLIES):
        query = f"SELECT {bodies.key}, CAST(body AS TEXT) FROM {bodies.table} WHERE {bodies.owner} = ?"
        for key, body in run(db, query, conversation):
            if (renamed := _renamed(body, old, new)) != body:
                _write(db, bodies, key, json.loads(renamed))


def messages_with_files(store: Database, conversation: str) -> list[str]:
    return [body["key"] for _, _, body in _rows(store, MESSAGES, [conversation]) if _files_of(body)]


def take_erasures(db: Db, conversation: str) -> Callable[[Json], Json] | None:
    """A conversation's loop has its record in memory, and would write it back. This cleans it first."""
    if not (note := _note(db, name := f"erased/{conversation}")):
        return None
    run(db, "DELETE FROM notes WHERE name = ?", name)

    def cleaned(body: Json) -> Json:
        if branch := note.get("branch"):
            body = json.loads(_renamed(json.dumps(body), *branch))
        return pruned(body, lambda text: _checksum(text) in note.get("texts", ()))

    return cleaned


def was_forgotten(db: Db, channel: str) -> Callable[[str, float], bool]:
    """Whether a chat's message, written at some time, holds text that was forgotten since."""
    phrases = _note(db, f"forgotten/{channel}").get("phrases", [])

    def holds(text: str, written_at: float) -> bool:
        folded = terms.folded(text).encode(errors="replace")
        return any(
            crc32(folded[start : start + size]) == checksum
            for size, checksum, at in phrases
            if written_at <= at
            for start in range(len(folded) - size + 1)
        )

    return holds


def _keep_out_of_quotes(db: Db, channel: str, phrase: Phrase) -> None:
    """The chat keeps the message. We know the text by its length and a checksum, and keep no more."""
    known = [len(phrase.folded.encode(errors="replace")), _checksum(phrase.folded), time.time()]
    _change_note(db, f"forgotten/{channel}", lambda note: {"phrases": [*note.get("phrases", []), known]})


def _erase(db: Db, bodies: Bodies, key: Any, phrase: Phrase, loop_of: str | None = None) -> None:
    erased: list[int] = []

    def matches(text: str) -> bool:
        if holds := phrase.is_in(text):
            erased.append(_checksum(text))
        return holds

    if (body := _locked(db, bodies, key)) is None:
        return
    _write(db, bodies, key, kept := bodies.without(body, matches))
    if bodies is RECORDS and not kept["title"]:
        run(db, "UPDATE conversations SET title = NULL WHERE id = ?", key)
    if loop_of:
        _change_note(db, f"erased/{loop_of}", lambda note: note | {"texts": note.get("texts", []) + erased})


def _erase_from_runs_and_drafts(store: Database, reached: set[str], phrase: Phrase) -> None:
    for bodies, part in ((RUNS, "message"), (DRAFTS, "progress")):
        for key, _, body in _holding(store, bodies, ["all"], phrase):
            if body[part]["conversation"] in reached:
                store.run_here(_erase, bodies, key, phrase)


def _remove_files(store: Database, reached: set[str], phrase: Phrase) -> None:
    """Messages' attachments, and the files that were posted, such as a brief."""
    for bodies in (MESSAGES, REPLIES):
        for key in (key for _, _, body in _rows(store, bodies, reached) for key in _files_of(body)):
            content = store.run_here(value, "SELECT content FROM files WHERE key = ?", key)
            if content and phrase.is_in(bytes(content).decode(errors="replace")):
                store.run_here(run, "DELETE FROM files WHERE key = ?", key)


def _files_of(body: Json) -> list[str]:
    messages = [body, *body.get("quoted", {}).get("quotes", [])]
    files = [file for each in messages for file in each.get("attachments", [])]
    reply = body.get("reply", {})
    keys = [each["key"] for each in (*files, reply.get("file")) if each and each["key"]]
    # A pin that the agent proposed is named by its button, and what `read_thread` got by its request.
    proposals = [each["command"].partition("--accept ")[2] for each in reply.get("buttons", [])]
    return [*keys, *filter(None, proposals), *([body["key"]] if body.get("look_back") else [])]


def _erase_from_mirrors(store: Database, involved: set[str], phrase: Phrase) -> None:
    sessions = [key for key, _, _ in _rows(store, SESSIONS, involved)]
    for key, _, _ in _holding(store, MIRRORED, sessions, phrase):
        store.run_here(_erase, MIRRORED, key, phrase)


def _holding(
    store: Database, bodies: Bodies, owners: Collection[str], phrase: Phrase
) -> Iterator[tuple[Any, str, Json]]:
    return (row for row in _rows(store, bodies, owners) if bodies.without(row[2], phrase.is_in) != row[2])


def _rows(store: Database, bodies: Bodies, owners: Collection[str]) -> Iterator[tuple[Any, str, Json]]:
    """Each with its key and its owner. They are read a few at a time, so that nobody waits for the store."""
    table, owner, _, key, only = bodies
    for some in in_batches(owners):
        listing = f"SELECT {key} FROM {table} WHERE {owner} IN {marks(some)} AND {only}"
        for keys in in_batches([row[0] for row in store.run_here(run, listing, *some)], ROWS_AT_ONCE):
            query = f"SELECT {key}, {owner}, CAST(body AS TEXT) FROM {table} WHERE {key} IN {marks(keys)}"
            yield from ((row[0], row[1], json.loads(row[2])) for row in store.run_here(run, query, *keys))


def _locked(db: Db, bodies: Bodies, key: Any) -> Json | None:
    """Nobody else can change it until the transaction ends."""
    touch = f"UPDATE {bodies.table} SET {bodies.key} = {bodies.key} WHERE {bodies.key} = ?"
    return json.loads(body) if (body := value(db, f"{touch} RETURNING CAST(body AS TEXT)", key)) else None


def _write(db: Db, bodies: Bodies, key: Any, body: Json) -> None:
    run(db, f"UPDATE {bodies.table} SET body = ? WHERE {bodies.key} = ?", json.dumps(body), key)


def _note(db: Db, name: str) -> Json:
    return dict(json.loads(value(db, "SELECT CAST(body AS TEXT) FROM notes WHERE name = ?", name) or "{}"))


def _change_note(db: Db, name: str, change: Callable[[Json], Json]) -> None:
    run(db, "INSERT INTO notes (name, body) VALUES (?, '{}') ON CONFLICT DO NOTHING", name)
    _write(db, NOTES, name, change(_locked(db, NOTES, name) or {}))


def _renamed(stored: str, old: str, new: str) -> str:
    return stored.replace(json.dumps(old)[1:-1], new)


def _checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))
