"""Erasing some text from a gateway's records: titles, pins, messages, replies, runs and wake-ups."""

import json
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

from headway.history.scope import Scope
from headway.history.sql import Database, Db, in_batches, marks, run, value
from headway.store import forgotten_phrases
from headway.store.forgotten_phrases import KnownPhrase
from headway.store.phrases import Copy, Matches, Phrase, blanked, pruned
from headway.types import Json

ROWS_AT_ONCE = 100
LOCK_CONVERSATION = "UPDATE conversations SET agent = agent WHERE id = ?"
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
    keys = {
        *(scope.conversations or ()),
        *(each[0] for each in scope.spans),
        *scope.places,
        *(key for (key,) in spoken),
    }
    prefixes = tuple(f"{each}:" for each in scope.agents)
    wanted = [
        key
        for (key,) in run(db, "SELECT id FROM conversations")
        if scope.conversations is None or key in keys or key.startswith(prefixes)
    ]
    query = "SELECT CAST(body AS TEXT) FROM conversations WHERE id IN {}"
    batches = (run(db, query.format(marks(some)), *some) for some in in_batches(wanted))
    return [json.loads(body) for rows in batches for (body,) in rows]


def copies(
    store: Database, records: list[Json], phrase: Phrase, spoken_in: Collection[str]
) -> Iterator[Copy]:
    """`spoken_in` are the conversations whose history holds the phrase."""

    def erasure(bodies: Bodies, key: Any, owner: str | None = None) -> Callable[[], object]:
        return partial(store.run_here, _erase, bodies, key, phrase, owner)

    reached = {each["id"] for each in records}
    involved = reached.intersection(spoken_in)
    for record in records:
        key = record["id"]
        texts = [("title", record["title"] or ""), *(("pin", each) for each in record["pins"])]
        for kind, text in (each for each in texts if phrase.is_in(each[1])):
            yield Copy(f"A conversation's {kind}", erasure(RECORDS, key, key), text=text)
        if key in involved or pruned(record, phrase.is_in) != record:
            yield Copy("A conversation's record", erasure(RECORDS, key, key), False)
    for bodies in (SESSIONS, MESSAGES, THEIR_QUOTES, REPLIES):
        for key, owner, body in _holding(store, bodies, reached, phrase):
            involved.add(owner)
            # A secret is hidden in the history, so only the message as it came may have it.
            is_only_here = bodies is MESSAGES and body["kind"] != "command" and owner not in spoken_in
            yield Copy(
                "A message as it was received",
                erasure(bodies, key, owner if bodies is SESSIONS else None),
                is_only_here,
            )
    for key, _, _ in _holding(store, WAKE_UPS, reached, phrase):
        remove = partial(store.run_here, run, "DELETE FROM schedules WHERE id = ?", key)
        yield Copy("A wake-up that is waiting", remove)
    if any(phrase.is_in(body["text"]) for _, _, body in _rows(store, WAITING, reached)):
        yield Copy("A message that is still waiting for the agent. !queue lists it.")
    channels = {"{agent}:{platform}:{channel}".format(**each["address"]) for each in records}
    for key, _, body in _holding(store, NOTES, [f"pins/{each}" for each in channels], phrase):
        for text in filter(phrase.is_in, body["pins"]):
            yield Copy("A pin of the channel", erasure(NOTES, key), text=text)
    for channel in channels:
        yield Copy("Quotes", partial(store.run_here, _keep_out_of_quotes, channel, phrase), False)
    yield Copy("Runs and drafts", partial(_erase_from_runs_and_drafts, store, reached, phrase), False)
    yield Copy("Files", partial(_remove_files, store, reached, phrase), False)
    sessions = [key for key, _, _ in _rows(store, SESSIONS, involved)]
    for key, _, _ in _holding(store, MIRRORED, sessions, phrase):
        yield Copy("The transcript that workers share", erasure(MIRRORED, key), not spoken_in)


def rename_branch(db: Db, conversation: str, old: str, new: str) -> None:
    _leave_mark(db, conversation)
    run(db, "UPDATE passages SET branch = ? WHERE branch = ? AND conversation = ?", new, old, conversation)
    for bodies in (RECORDS, SESSIONS, REPLIES):
        query = f"SELECT {bodies.key}, CAST(body AS TEXT) FROM {bodies.table} WHERE {bodies.owner} = ?"
        for key, body in run(db, query, conversation):
            if (renamed := _renamed(body, old, new)) != body:
                _write(db, bodies, key, json.loads(renamed))


def messages_with_files(store: Database, conversation: str) -> list[str]:
    return [body["key"] for _, _, body in _rows(store, MESSAGES, [conversation]) if _files_of(body)]


def take_mark(db: Db, conversation: str) -> bool:
    """Whether a forget has changed its stored records. Its loop has them in memory, and would undo that.

    No forget can change them from now until the transaction ends.
    """
    run(db, LOCK_CONVERSATION, conversation)
    return bool(run(db, "DELETE FROM notes WHERE name = ? RETURNING name", f"erased/{conversation}"))


def was_forgotten(db: Db, channel: str) -> Callable[[str, float], bool]:
    """Whether a chat's message, written at some time, holds text that was forgotten since."""
    phrases = [KnownPhrase(*each) for each in _note(db, f"forgotten/{channel}").get("phrases", [])]
    return partial(forgotten_phrases.is_any_in, phrases)


def _keep_out_of_quotes(db: Db, channel: str, phrase: Phrase) -> None:
    known = forgotten_phrases.known(phrase.folded)
    _change_note(db, f"forgotten/{channel}", lambda note: {"phrases": [*note.get("phrases", []), known]})


def _leave_mark(db: Db, conversation: str) -> None:
    run(db, LOCK_CONVERSATION, conversation)
    _change_note(db, f"erased/{conversation}", lambda note: note)


def _erase(db: Db, bodies: Bodies, key: Any, phrase: Phrase, loop_of: str | None = None) -> None:
    if loop_of:
        _leave_mark(db, loop_of)
    if (body := _locked(db, bodies, key)) is None:
        return
    kept = bodies.without(body, phrase.is_in)
    if bodies is RECORDS and not kept["title"]:
        run(db, "UPDATE conversations SET title = NULL WHERE id = ?", key)
    _write(db, bodies, key, kept)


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
