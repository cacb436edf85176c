"""Working out what a sync would send.

A session's file is what the remote has of it and what the history has, less what was forgotten, excluded or
rewound. So nothing is withdrawn only because the history has lost it.

A home folder that was copied or moved gets a new ref. What its earlier ref has stays there, and is not sent
again, but forgetting and excluding still reach it.
"""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2s
from typing import NamedTuple

from headway import redaction
from headway.context.entries import ERASED, UNSAID, HistoryEntry
from headway.context.locating import claude_home
from headway.history import erasure
from headway.memory.access import Source
from headway.memory.edited_files import EditedFiles
from headway.memory.exchanges import exchanges
from headway.memory.local.forgotten import forgotten_ids
from headway.memory.local.history import LocalHistory
from headway.memory.sessions import Session
from headway.project.location import data_home
from headway.sync import format, own_sessions, sent, sharing
from headway.sync.format import Unusable
from headway.sync.mirror import Mirror, Shared
from headway.sync.own_sessions import OwnSession
from headway.sync.sent import Mark
from headway.sync.settings import Settings
from headway.sync.sharing import Share


class Change(NamedTuple):
    """To one session's file in one ref."""

    machine: str
    session: str
    title: str
    started: float
    content: bytes  # Empty if the session is withdrawn.
    is_new: bool
    withdrawn: int  # Messages.
    secrets: int  # That are hidden in what it adds.


@dataclass
class Plan:
    rules: str  # A checksum of what was forgotten and excluded.
    commits: Mapping[str, str]  # Each machine's, as the remote had them.
    changes: list[Change] = field(default_factory=list)
    held_back: dict[str, str] = field(default_factory=dict)  # Sessions that do not fit the format, and why.
    marks: dict[str, Mark] = field(default_factory=dict)  # Their blobs are those from before the changes.


class Outgoing:
    def __init__(self, history: LocalHistory, own: Sequence[Source], settings: Settings) -> None:
        self._history, self._own, self._settings = history, own, settings
        self._forgotten = forgotten_ids().union(*(each.database.run_here(erasure.erased_ids) for each in own))
        self.rules = _checksum(sorted(self._forgotten), sorted(settings.excluded), settings.after)

    @cached_property
    def sessions(self) -> dict[str, OwnSession]:
        return own_sessions.listed(self._own)

    def plan(self, mirror: Mirror, refs: Mapping[str, Shared], commits: Mapping[str, str]) -> Plan:
        """`refs` are this machine's own and its earlier ones, as far as the remote has them."""
        plan, known = Plan(self.rules, commits), sent.marks(self._history.repository, self._settings.remote)
        for key in {*self.sessions, *(key for each in refs.values() for key in each.blobs)}:
            own = self.sessions.get(key)
            version = _checksum(self.rules, own and own.version)
            plan.marks[key] = Mark(
                own.ended if own and own.started >= self._settings.after else 0, version, blobs_of(key, refs)
            )
        stale = sorted(key for key, mark in plan.marks.items() if known.get(key) != mark)
        holders = {key: [name for name, each in refs.items() if key in each.blobs] for key in stale}
        blobs = [refs[name].blobs[key] for key in stale for name in holders[key]]
        contents = mirror.read(blobs, format.LARGEST_SESSION)
        for key in stale:
            files = {name: _entries_in(key, next(contents)) for name in holders[key]}
            try:
                plan.changes += list(self._changes(key, files, self._share_of(key)))
            except Unusable as problem:
                # What is new cannot go, but what was forgotten must still leave.
                plan.changes += self._changes(key, files, Share(dropped=self._share_of(key).dropped))
                plan.held_back[key] = str(problem)
                del plan.marks[key]
        plan.changes.sort(key=lambda each: each.started)
        return plan

    def _changes(self, key: str, files: Mapping[str, list[HistoryEntry]], share: Share) -> Iterator[Change]:
        """`files` has what each ref holds of the session."""
        machine, is_excluded = self._settings.machine, key in self._settings.excluded
        dropped = {*share.dropped, *self._excluded_exchanges}

        def standing(entries: Sequence[HistoryEntry]) -> list[HistoryEntry]:
            return [] if is_excluded else sharing.without(entries, dropped, self._forgotten)

        wanted = {name: standing(entries) for name, entries in files.items()}
        before = wanted.get(machine) or next(iter(wanted.values()), [])
        if share.entries or wanted.get(machine):
            merged = standing(sharing.cleaned(sharing.merged(before, share.entries), self._clean))
            if format.write_session(merged) != format.write_session(before):
                wanted[machine] = merged
        for name, entries in wanted.items():
            content, old = format.write_session(entries), files.get(name)
            if content != format.write_session(old or []) or (old == [] and is_excluded):
                yield _change(name, key, old, content, self._own[0])

    def _share_of(self, key: str) -> Share:
        if not (own := self.sessions.get(key)) or key in self._settings.excluded:
            return Share()
        share = sharing.share_of(own.entries(), own.undos, self._history.person)
        if own.started < self._settings.after:
            return Share(dropped=share.dropped)
        # An upgraded store's edits have this machine's paths, and a file may have been ignored since.
        return share._replace(entries=self._files.located(share.entries))

    @cached_property
    def _excluded_exchanges(self) -> Set[str]:
        """A session that was forked from an excluded one repeats them."""
        excluded: list[OwnSession] = [
            self.sessions[key] for key in self._settings.excluded & self.sessions.keys()
        ]
        return {each.id for session in excluded for each in session.entries() if each.is_request}

    @cached_property
    def _files(self) -> EditedFiles:
        repository = self._history.repository
        return EditedFiles(repository.root, repository.folders, ran_in=[repository.root])

    @cached_property
    def _clean(self) -> sharing.Clean:
        home = os.path.expanduser("~")
        folders = {data_home(): "~/.local/share/headway", claude_home(): "~/.claude", home: "~"}
        folders |= {os.path.realpath(each): name for each, name in folders.items()}
        hide_paths = sharing.path_hider(self._history.repository.folders, folders)
        return lambda text: hide_paths(redaction.hide(self._history.scrub(text)))


def blobs_of(session: str, refs: Mapping[str, Shared]) -> list[str]:
    return sorted(f"{name} {each.blobs[session]}" for name, each in refs.items() if session in each.blobs)


def _change(machine: str, key: str, old: list[HistoryEntry] | None, content: bytes, source: Source) -> Change:
    """The new file is read as a colleague will read it, so that none is sent that they would refuse."""
    if not format.SESSION.fullmatch(key):
        raise Unusable("its id cannot be a file's name")
    new, before = format.read_session(key, content) if content else [], old or []
    had, has = ({(each.id, each.kind, each.text) for each in entries} for entries in (before, new))
    kept = {each[:2] for each in has if each[2] != ERASED}
    withdrawn = [each for each in had if each[1] not in UNSAID and each[2] != ERASED and each[:2] not in kept]
    secrets = sum(text.count(redaction.HIDDEN) for _, _, text in has - had)
    shown = new or before
    session = Session(key, key, source, shown, [each for each in exchanges(shown) if each.request])
    title, started = (session.title, session.started) if shown else ("", 0)
    return Change(machine, key, title, started, content, old is None, len(withdrawn), secrets)


def _entries_in(session: str, content: bytes | Unusable | None) -> list[HistoryEntry]:
    """A damaged file counts as an empty one, so the history's copy replaces it."""
    try:
        return format.read_session(session, content) if isinstance(content, bytes) else []
    except Unusable:
        return []


def _checksum(*facts: object) -> str:
    return blake2s(repr(facts).encode(errors="replace"), digest_size=8).hexdigest()
