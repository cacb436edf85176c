"""Forgetting: finding each copy of some text that Headway keeps, and erasing it.

`PLACES` is the one list of where text is kept. A preview and an erasure both go through it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from headway.context.entries import ERASED, LOCAL, LOCAL_PLATFORMS, PEOPLES_WORDS, UNSAID, Kind
from headway.context.locating import claude_home, find_transcript
from headway.context.transcript import rows
from headway.errors import HeadwayError
from headway.memory import digest, repository, session_files
from headway.memory.access import Source
from headway.memory.forgotten import erase_entries, note_forgotten
from headway.memory.local import SqliteFile, path_for
from headway.memory.search import Hit, as_hits
from headway.project import worktrees
from headway.project.checkpoints.catalog import Catalog
from headway.project.folder import Folder
from headway.project.git.branch_names import Renamed
from headway.project.state import fields, pin_file
from headway.store import erasing, history, terms
from headway.store.phrases import Copy, Phrase, blanked
from headway.store.record import short_tag
from headway.store.sql import Database

TYPED_PROMPTS = "history.jsonl"
NOT_PURGED = "The database's files, until it reuses their space."


@dataclass
class Forgetting:
    sources: list[Source]
    folder: Path
    phrase: Phrase
    may_unpin_for_the_project: bool = True
    hits: list[Hit] = field(default_factory=list)
    branches: list[str] = field(default_factory=list)  # Whose names hold it.
    copies: list[Copy] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # What an erasure finds that it cannot erase.

    @property
    def notable(self) -> list[str]:
        return list(dict.fromkeys(each.description for each in self.copies if each.erase and each.is_notable))

    @property
    def out_of_reach(self) -> list[str]:
        return list(
            dict.fromkeys([*(each.description for each in self.copies if not each.erase), *self.left])
        )

    @property
    def finds_anything(self) -> bool:
        return bool(self.hits or self.notable)

    def carry_out(self) -> None:
        ids = [*(hit.entry.id for hit in self.hits), *map(history.branch_id, self.branches)]
        note_forgotten(ids)  # First, so that no transcript brings them back, whatever happens next.
        for copy in self.copies:
            if copy.erase:
                copy.erase()
        purged = [erase_entries(each.database, ids) for each in self.sources]
        # The repository's own index has the transcripts of a gateway's sessions too.
        if (local := path_for(repository.Repository(self.folder).root)).exists():
            with closing(SqliteFile(local)) as index:
                purged.append(erase_entries(index, ids))
        self.left += [] if all(purged) else [NOT_PURGED]


def prepare(
    sources: list[Source], folder: Path, text: str, may_unpin_for_the_project: bool = True
) -> Forgetting:
    """It changes nothing. It reads every entry, since the index would miss a secret inside a longer word."""
    if not (wanted := terms.folded(history.storable(text))):
        raise HeadwayError("Say which text to forget.")
    found = Forgetting(sources, folder, Phrase(wanted), may_unpin_for_the_project)
    holding = {}
    for source in reversed(sources):
        for passages in history.every_entry(source.database.run_here, source.scope):
            whole = "".join(each.entry.text for each in passages)
            if whole != ERASED and passages[0].entry.kind not in UNSAID and terms.holds(wanted, whole):
                shown = next((each for each in passages if terms.holds(wanted, each.entry.text)), passages[0])
                holding[shown.entry.id] = source, shown
    found.hits = as_hits(sorted(holding.values(), key=lambda each: each[1].entry.at), sources)
    found.copies = [copy for place in PLACES for copy in place(found)]
    return found


def _in_stores(found: Forgetting) -> Iterator[Copy]:
    for source in found.sources:
        records = source.run(erasing.conversations_in)
        for record in records:
            yield from _of_a_worktree(found, source.database, record)
            yield from _saved_attachments(found, source.database, record)
        yield from erasing.copies(source.database, records, found.phrase)
        if any(each["address"]["platform"] not in LOCAL_PLATFORMS for each in records):
            yield Copy("The chat itself, which its platform keeps.")
        if records:
            yield Copy("Any backup of Headway's store.")


def _of_a_worktree(found: Forgetting, store: Database, record: dict[str, Any]) -> Iterator[Copy]:
    if not (own := record.get("worktree")):
        return
    is_in_the_name = found.phrase.is_in_name(own["branch"])

    def rename() -> None:
        outcome, new = worktrees.rename_branch(found.folder, own["branch"], record["id"])
        if new != own["branch"]:
            store.run_here(erasing.rename_branch, record["id"], own["branch"], new)
        elif outcome is Renamed.PUSHED or (is_in_the_name and outcome is Renamed.NOT_OURS):
            found.left.append(f"The name of the branch {own['branch']}, which is {outcome}.")

    if is_in_the_name or found.phrase.is_in(record["title"] or ""):  # It is named after the title.
        found.branches.append(own["branch"])
        yield Copy("A branch's name", rename)
    if found.phrase.is_in_name(os.path.basename(own["path"])):
        yield Copy(f"The name of the folder {own['path']}. !done removes it.")


def _saved_attachments(found: Forgetting, store: Database, record: dict[str, Any]) -> Iterator[Copy]:
    """The agent was given each message's files in a folder of that message's own."""
    folders = {found.folder, record.get("folder"), (record.get("worktree") or {}).get("path")}
    for key in erasing.messages_with_files(store, record["id"]):
        for path in (path for each in folders if each for path in Path(each).glob(f"*/{short_tag(key)}/*")):
            if path.is_file() and found.phrase.is_in(path.read_text("utf-8", errors="replace")):
                yield Copy(f"Headway's copy of the attached file {path.name}", partial(path.unlink, True))


def _in_session_files(found: Forgetting) -> Iterator[Copy]:
    for topic in session_files.WITH_TEXT:
        for session in session_files.sessions_with(topic):
            if not (before := session_files.load(session, topic)):
                continue
            after: object
            if topic in (session_files.DIGEST, session_files.INHERITED):
                after = _digest_without(found, before, _reaches(found, session))
            else:
                is_clean = blanked(before, found.phrase.is_in) == before
                after = before if is_clean or not _reaches(found, session) else None
            if session_files.as_stored(after) != before:
                yield Copy("A session's notes", partial(session_files.save, session, topic, after), False)


def _digest_without(found: Forgetting, before: dict[str, Any], is_reached: bool) -> dict[str, Any]:
    """One that is out of reach can still hold entries that it took over from another session."""
    ids, entries = {hit.entry.id for hit in found.hits}, digest.entries_in(before["messages"])
    if not is_reached and ids.isdisjoint(each.id for each in entries):
        return before
    keys = ("activity", "tasks", "tasksBefore", "firstChanged", "pins")
    lists = {key: before[key] for key in keys if key in before}
    erased = [each._replace(text=ERASED) if each.id in ids else each for each in entries]
    return {**before, **blanked(lists, found.phrase.is_in), "messages": erased}


def _reaches(found: Forgetting, session: str) -> bool:
    sees_all = any(each.scope.conversations is None for each in found.sources)
    own = {key for each in found.sources for key in each.scope.conversations or ()}
    goes_on_with_it = not own.isdisjoint(session_files.taken_over_by(session))
    return sees_all or goes_on_with_it or any(hit.entry.session == session for hit in found.hits)


def _in_the_project(found: Forgetting) -> Iterator[Copy]:
    folder, is_in = Folder.find(found.folder, or_repository=True), found.phrase.is_in
    unpins = found.may_unpin_for_the_project
    if any(map(is_in, pin_file.project_pins(folder))):
        unpin = partial(pin_file.change, folder, lambda stored: pin_file.without_pins(stored, is_in))
        yield (
            Copy("A pin of the project", unpin)
            if unpins
            else Copy("A pin of the project, which only an approver may remove.")
        )
    if blanked(state := folder.read_or_empty(fields.FILE), is_in) != state:
        yield Copy(f"{folder.path(fields.FILE)}, which is the project's own, and its checkpoints.")
    if folder.store.exists():
        yield Copy(
            "A checkpoint's name", partial(_erase_from_checkpoints, folder, is_in, unpins), is_notable=False
        )
    if folder.exists():
        yield Copy("The last action", partial(_erase_from_files, folder, is_in), is_notable=False)
    if any(hit.entry.kind in (Kind.TOOL_CALL, Kind.TOOL_OUTPUT) for hit in found.hits):
        yield Copy("Any working file that holds it, with its checkpoints and commits.")


def _erase_from_checkpoints(folder: Folder, is_in: Callable[[str], bool], unpins: bool) -> None:
    catalog = Catalog(folder)
    for checkpoint in catalog.labelled():
        if is_in(checkpoint.label or ""):
            catalog.erase_label(checkpoint)
    if unpins:
        catalog.erase_pins(is_in)


def _erase_from_files(folder: Folder, is_in: Callable[[str], bool]) -> None:
    names = [
        f"{place}/{name}"
        for place in ("session", "local/session", "history/details")
        for name in folder.list(place)
    ]
    with folder.lock("state"):
        for name in names:
            stored = folder.read_or_empty(name)
            if (kept := blanked(stored, is_in, {"lastAction", "recoveryInstructions", "label"})) != stored:
                folder.write(name, kept)


def _in_transcripts(found: Forgetting) -> Iterator[Copy]:
    for session in dict.fromkeys(hit.entry.session for hit in found.hits):
        if path := find_transcript(session):
            yield Copy(
                f"Claude Code's own transcript, {path}. A session that has read the text still knows it."
            )
        elif any(":" in hit.conversation for hit in found.hits if hit.entry.session == session):
            yield Copy(
                f"Claude Code's own transcript of the session {session[:8]}, "
                "if it is on another machine or in a container."
            )
    if any(hit.entry.kind in PEOPLES_WORDS for hit in found.hits):
        yield Copy("The transcript of any later session whose brief quoted it.")


def _in_typed_prompts(found: Forgetting) -> Iterator[Copy]:
    """The list is of all projects, so only someone at this machine is told what it holds."""
    path = Path(claude_home(), TYPED_PROMPTS)
    if any(hit.entry.place in ("", LOCAL) for hit in found.hits) and path.is_file():
        with path.open("rb") as file:
            if any(blanked(row, found.phrase.is_in) != row for row in rows(file)):
                yield Copy(f"Claude Code's own list of typed prompts, {path}.")


PLACES = (_in_stores, _in_session_files, _in_the_project, _in_transcripts, _in_typed_prompts)
