"""The files in a machine's ref: a manifest, and one JSON Lines file for each session. No I/O.

Anyone who can push to the remote can write these, so reading one checks every field.
"""

import json
import re
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from headway.context.entries import ASSISTANT, PEOPLES_WORDS, SYSTEM, TEAM, HistoryEntry, Kind
from headway.context.events import TITLE_ROWS
from headway.history.passages import LONGEST
from headway.memory.exchanges import Outcome
from headway.project.folder import parse_object, timestamp
from headway.types import Json

VERSION = 1
MANIFEST, SESSIONS, ENDING = "manifest.json", "sessions", ".jsonl"
KINDS = frozenset({*PEOPLES_WORDS, Kind.AGENT, Kind.INTERRUPTION, Kind.EDIT, Kind.TITLE, Kind.OUTCOME})
OUTCOMES = frozenset(Outcome) - {Outcome.REWOUND}

LARGEST_MANIFEST, LARGEST_SESSION = 64_000, 16_000_000  # Bytes.
MOST_ENTRIES, MOST_COMMITS, LONGEST_NAME = 50_000, 30, 300
AHEAD_SECONDS = 366 * 86400  # A later time is no mere wrong clock.

SESSION = re.compile(r"[A-Za-z0-9][\w.-]{0,127}", re.ASCII)
ID = re.compile(r"[\w./:-]{1,300}", re.ASCII)
COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
FINGERPRINTS = re.compile(r"(?:[0-9a-f]{10}(?:[ /][0-9a-f]{10})*+)?")
# JSON allows these unescaped, but a terminal obeys them, or some reader takes them for the end of a line.
UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Unusable(ValueError):
    """Says what is wrong with a file, and quotes none of it."""


class Unreadable(Unusable):
    """It may well be whole, so it must not be replaced."""


class Identity(NamedTuple):
    """What tells a repository from an unrelated one."""

    name: str | None  # The last part of its origin's address, which a fork usually keeps.
    first_commit: str | None
    commits: Sequence[str]  # A few of the latest, since a shallow clone does not know the first.


class Manifest(NamedTuple):
    person: str
    repository: Identity


def write_manifest(manifest: Manifest) -> bytes:
    fields = {"format": VERSION, "person": manifest.person, "repository": manifest.repository._asdict()}
    return _as_json(fields, indent=2)


def read_manifest(content: bytes) -> Manifest:
    fields = _object(content)
    if type(version := fields.get("format")) is not int or version < VERSION:
        raise Unusable("`format` is not a known version")
    if version > VERSION:
        raise Unreadable("a newer Headway wrote it, so upgrade Headway to read it")
    if not isinstance(repository := fields.get("repository"), dict):
        raise Unusable("`repository` is not an object")
    first, commits = _optional_name(repository, "first_commit"), repository.get("commits", [])
    if not (
        isinstance(commits, list)
        and len(commits) <= MOST_COMMITS
        and all(isinstance(each, str) and COMMIT.fullmatch(each) for each in commits + [first] * bool(first))
    ):
        raise Unusable("`first_commit` and `commits` are not commits' ids")
    name = _optional_name(repository, "name")
    return Manifest(_text(fields, "person", LONGEST_NAME), Identity(name, first, commits))


def path_of(session: str) -> str:
    return f"{SESSIONS}/{session}{ENDING}"


def session_in(file_name: str) -> str | None:
    session = file_name.removesuffix(ENDING)
    return session if session != file_name and SESSION.fullmatch(session) else None


def write_session(entries: Iterable[HistoryEntry]) -> bytes:
    return b"".join(_as_json(_fields_of(each)) for each in entries)


def read_session(session: str, content: bytes) -> list[HistoryEntry]:
    """The entries get their session and their place here, whatever the file says."""
    check_size(len(content), LARGEST_SESSION)
    if content.count(b"\n") > MOST_ENTRIES:
        raise Unusable(f"it has over {MOST_ENTRIES:,} lines")
    entries = []
    for number, line in enumerate(content.split(b"\n"), 1):
        try:
            entries += [_entry(session, _object(line))] if line.strip() else []
        except Unusable as problem:
            raise Unusable(f"in line {number:,}, {problem}") from None
    if not (requests := {each.id for each in entries if each.is_request}):
        raise Unusable("it has no request")
    if any(each.exchange not in requests for each in entries if each.kind is not Kind.TITLE):
        raise Unusable("an `exchange` names no request in it")
    return entries


def check_size(size: int, most: int) -> None:
    if size > most:
        raise Unusable(f"it is too large, with {size:,} bytes where {most:,} are allowed")


def is_in_the_repository(path: str) -> bool:
    return "\0" not in path and {"", ".", "..", ".git"}.isdisjoint(path.split("/"))


def _fields_of(entry: HistoryEntry) -> Json:
    fields = {
        "at": timestamp(entry.at),
        "kind": entry.kind,
        "speaker": entry.speaker if entry.kind in (*PEOPLES_WORDS, Kind.TITLE) else None,
        "text": entry.text,
        "branch": entry.branch,
        "id": entry.id,
        "exchange": None if entry.kind is Kind.TITLE else entry.exchange,
    }
    return {name: each for name, each in fields.items() if each is not None}


def _entry(session: str, fields: Json) -> HistoryEntry:
    if (name := _text(fields, "kind", LONGEST_NAME)) not in KINDS:
        raise Unusable("`kind` is not one that is shared")
    kind, key, text = Kind(name), _id(fields, "id"), _text(fields, "text", LONGEST)
    exchange = None if kind is Kind.TITLE else _id(fields, "exchange")
    if kind in (*PEOPLES_WORDS, Kind.TITLE):
        speaker = _text(fields, "speaker", LONGEST_NAME)
    else:
        speaker = ASSISTANT if kind in (Kind.AGENT, Kind.EDIT) else SYSTEM
    if kind is Kind.TITLE and speaker not in TITLE_ROWS:
        raise Unusable("`speaker` is not a kind of title")
    if kind is Kind.PROMPT and exchange != key:
        raise Unusable("a prompt's `exchange` is not its own id")
    if kind is Kind.OUTCOME and text.partition("\n")[0] not in OUTCOMES:
        raise Unusable("`text` is not an outcome")
    if kind is Kind.EDIT and not _are_edits(text.split("\n")):
        raise Unusable("`text` is not an edit of files in the repository")
    branch = _optional_name(fields, "branch")
    return HistoryEntry(key, session, _time(fields), speaker, kind, text, None, None, exchange, TEAM, branch)


def _are_edits(lines: list[str]) -> bool:
    return len(lines) % 3 == 0 and all(
        FINGERPRINTS.fullmatch(each) if index % 3 else is_in_the_repository(each)
        for index, each in enumerate(lines)
    )


def _time(fields: Json) -> float:
    try:
        moment = datetime.fromisoformat(_text(fields, "at", LONGEST_NAME))
    except ValueError:
        moment = None
    if not (moment and moment.tzinfo and 0 <= moment.timestamp() <= time.time() + AHEAD_SECONDS):
        raise Unusable("`at` is not a possible time, written like 2026-03-02T10:00:00Z")
    return moment.timestamp()


def _id(fields: Json, name: str) -> str:
    if not ID.fullmatch(key := _text(fields, name, LONGEST_NAME)):
        raise Unusable(f"`{name}` is not an id")
    return key


def _optional_name(fields: Json, name: str) -> str | None:
    return None if fields.get(name) is None else _text(fields, name, LONGEST_NAME)


def _text(fields: Json, name: str, longest: int) -> str:
    if not (isinstance(text := fields.get(name), str) and 0 < len(text) <= longest):
        raise Unusable(f"`{name}` is not a text of 1 to {longest:,} characters")
    return text


def _object(content: bytes) -> Json:
    try:
        return parse_object(content)
    except ValueError:
        raise Unusable("there is no valid JSON object") from None


def _as_json(fields: Json, indent: int | None = None) -> bytes:
    text = json.dumps(fields, ensure_ascii=False, indent=indent)
    return (UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n").encode()
