"""Where some text is. What was said is in the history, and `PLACES` lists all else that can hold it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from headway.context.entries import ERASED, LOCAL, LOCAL_PLATFORMS, PEOPLES_WORDS, TEAM, UNSAID, Kind
from headway.context.locating import claude_home, find_transcript
from headway.context.transcript import rows
from headway.history import passages, terms
from headway.history.passages import Passage
from headway.history.sql import Database
from headway.memory import session_record
from headway.memory.access import Source, View, Viewer
from headway.memory.forgetting import project_files
from headway.memory.local import mending
from headway.memory.local.history import LocalHistory
from headway.memory.search import Hit, as_hits
from headway.project import worktrees
from headway.project.git.branch_names import Renamed
from headway.replies.words import short_tag
from headway.store import erasing
from headway.store.phrases import Copy, Phrase, blanked
from headway.types import Json

TYPED_PROMPTS = "history.jsonl"
WITHOUT_WORDS = UNSAID - {Kind.TASKS, Kind.TITLE}


@dataclass
class Found:
    viewer: Viewer
    seen: View
    phrase: Phrase
    may_change_the_project: bool
    hits: list[Hit] = field(default_factory=list)
    in_longer_words: int = 0  # Messages that have it only as a part of a word, and stay.
    copies: list[Copy] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # What an erasure finds that it cannot erase.

    @property
    def notable(self) -> list[Copy]:
        return list(
            {
                (each.description, each.text): each for each in self.copies if each.erase and each.is_notable
            }.values()
        )

    @property
    def out_of_reach(self) -> list[str]:
        return list(
            dict.fromkeys([*(each.description for each in self.copies if not each.erase), *self.left])
        )


def find(
    viewer: Viewer, seen: View, folded: str, may_change_the_project: bool, until: float | None = None
) -> Found:
    """It changes nothing. It reads every entry, since the index knows only the stems of words."""
    found = Found(viewer, seen, Phrase(folded), may_change_the_project)
    holding: dict[str, tuple[Source, Passage]] = {}
    for source in reversed(seen.sources):
        for pieces in passages.every_entry(source.database.run_here, source.scope._replace(until=until)):
            entry = passages.joined(pieces)
            if entry.text == ERASED or entry.kind in WITHOUT_WORDS or not terms.holds(folded, entry.text):
                continue
            if found.phrase.is_whole_in(entry.text):
                found.phrase.was_said_in(entry.text)
                shown = next((each for each in pieces if terms.holds(folded, each.entry.text)), pieces[0])
                holding.setdefault(entry.id, (source, shown))
            else:
                found.in_longer_words += 1
    found.hits = as_hits(sorted(holding.values(), key=lambda each: each[1].entry.at))
    found.copies = [copy for place in PLACES for copy in place(found)]
    return found


def _in_stores(found: Found) -> Iterator[Copy]:
    for source in found.seen.sources:
        if isinstance(history := source.database, LocalHistory):
            for path in history.location.parent.glob(mending.ASIDE):
                yield Copy(f"The damaged history that was put aside, {path}.")
            continue
        records = source.run(erasing.conversations_in)
        for record in records:
            yield from _of_a_worktree(found, source.database, record)
            yield from _saved_attachments(found, source.database, record)
        yield from erasing.copies(
            source.database, records, found.phrase, {each.conversation for each in found.hits}
        )
        if any(each["address"]["platform"] not in LOCAL_PLATFORMS for each in records):
            yield Copy("The chat itself, which its platform keeps.")
    yield Copy("Any backup that `headway backup` made.")


def _of_a_worktree(found: Found, store: Database, record: Json) -> Iterator[Copy]:
    if not (own := record.get("worktree")):
        return
    is_in_the_name = found.phrase.is_in_name(own["branch"])

    def rename() -> None:
        outcome, new = worktrees.rename_branch(found.viewer.folder, own["branch"], record["id"])
        if new != own["branch"]:
            store.run_here(erasing.rename_branch, record["id"], own["branch"], new)
        elif outcome is Renamed.PUSHED or (is_in_the_name and outcome is Renamed.NOT_OURS):
            found.left.append(f"The name of the branch {own['branch']}, which is {outcome}.")

    # It is named after the title, and may have only the start of the phrase.
    is_its_title = any(each.entry.id == record.get("title_entry") for each in found.hits)
    if is_in_the_name or is_its_title or found.phrase.is_in(record["title"] or ""):
        yield Copy("A branch's name", rename, text=own["branch"])
    if found.phrase.is_in_name(os.path.basename(own["path"])):
        yield Copy(f"The name of the folder {own['path']}. !done removes it.")


def _saved_attachments(found: Found, store: Database, record: Json) -> Iterator[Copy]:
    """The agent was given each message's files in a folder of that message's own."""
    folders = {found.viewer.folder, record.get("folder"), (record.get("worktree") or {}).get("path")}
    for key in erasing.messages_with_files(store, record["id"]):
        for path in (path for each in folders if each for path in Path(each).glob(f"*/{short_tag(key)}/*")):
            if path.is_file() and found.phrase.is_in(path.read_text("utf-8", errors="replace")):
                yield Copy(f"Headway's copy of the attached file {path.name}", partial(path.unlink, True))


def _in_session_records(found: Found) -> Iterator[Copy]:
    """A session that is in the middle of a turn has its request, and each has the pins that it was told."""
    if found.viewer.own is None or LOCAL in found.viewer.places or found.may_change_the_project:
        yield Copy("Sessions' records", partial(session_record.erase, found.phrase.is_in), is_notable=False)


def _in_the_project(found: Found) -> Iterator[Copy]:
    yield from project_files.copies(found.viewer, found.phrase, found.may_change_the_project)
    if any(hit.entry.kind in (Kind.TOOL_CALL, Kind.TOOL_OUTPUT) for hit in found.hits):
        yield Copy("Any working file that holds it, with its checkpoints and commits.")


def _in_transcripts(found: Found) -> Iterator[Copy]:
    own = [hit for hit in found.hits if hit.entry.place != TEAM]
    for session in dict.fromkeys(hit.entry.session for hit in own):
        if path := find_transcript(session):
            yield Copy(
                f"Claude Code's own transcript, {path}. A session that has read the text still knows it."
            )
        elif any(":" in hit.conversation for hit in own if hit.entry.session == session):
            yield Copy(
                f"Claude Code's own transcript of the session {session[:8]}, "
                "if it is on another machine or in a container."
            )
    if any(hit.entry.kind in PEOPLES_WORDS for hit in own):
        yield Copy("The transcript of any later session whose brief quoted it.")


def _in_typed_prompts(found: Found) -> Iterator[Copy]:
    """The list is of all projects, so only someone at this machine is told what it holds."""
    path = Path(claude_home(), TYPED_PROMPTS)
    if any(hit.entry.place in ("", LOCAL) for hit in found.hits) and path.is_file():
        with path.open("rb") as file:
            if any(blanked(row, found.phrase.is_in) != row for row in rows(file)):
                yield Copy(f"Claude Code's own list of typed prompts, {path}.")


PLACES = (_in_stores, _in_session_records, _in_the_project, _in_transcripts, _in_typed_prompts)
