"""A plain session, as one hook sees it: its record, its project, and the turn that it is in."""

import os
import time

from headway.memory import pins
from headway.memory.session_record import SessionRecord
from headway.project import location
from headway.project.checkpoints.turns import TurnRecorder
from headway.project.folder import Folder, ProjectError
from headway.types import Json


class Session:
    def __init__(self, record: SessionRecord, given: Json) -> None:
        """`given` is the hook's input."""
        self.id, self.record, self.given = record.id, record, given
        self.transcript: str = given.get("transcript_path") or ""
        self.project = os.environ.get("CLAUDE_PROJECT_DIR") or given["cwd"]  # Where Claude Code was started.
        self.start = location.follow(self.project, given["cwd"])  # The same, in the worktree that it is in.
        self.folder = Folder.find(self.start, or_repository=True)

    @property
    def is_steering(self) -> bool:
        """Whether this prompt was written into the turn that is running."""
        return bool(self.given.get("prompt_id")) and self.record.prompt_id == self.given["prompt_id"]

    def begin_turn(self, request: str | None, command: str | None = None) -> None:
        """With no `request`, the prompt was no person's words."""
        from headway.redaction import hide

        record = self.record
        record.is_working, record.has_ended, record.last_call = request is not None, False, None
        record.command, record.prompt_id = command, self.given.get("prompt_id")
        record.request, record.active_at = request and hide(request), time.time()
        if request is not None:
            record.root, record.transcript, record.turn_at = self.folder.root, self.transcript, time.time()
            record.request_offset = os.path.getsize(self.transcript) if os.path.isfile(self.transcript) else 0

    def end_turn(self) -> None:
        record = self.record
        record.is_working, record.is_owed_a_brief, record.active_at = False, False, time.time()
        record.command = record.prompt_id = record.request = record.rewind = None

    def watch_files(self, tool: str, given: Json) -> None:
        """Before a tool that may write."""
        folders, folder = self.record.folders, self.folder
        if folder.root != os.path.realpath(self.start) and [folder.root, folder.home] not in folders:
            folder = self.working_folder()
        if [folder.root, folder.home] not in folders:
            self.record.folders = [*folders, [folder.root, folder.home]]
            self.record.save()
        try:
            TurnRecorder(folder, self.id).before_tool(tool, given, self.given["cwd"])
        except ProjectError as error:
            if self.record.problem != str(error):
                self.record.problem = str(error)
                raise ProjectError(
                    f"The files could not be saved, so this turn cannot be undone. {error}"
                ) from error

    def recorders(self) -> list[TurnRecorder]:
        return [TurnRecorder(Folder(*each), self.id) for each in self.record.folders]

    def finish_files(self, was_cut: bool = False) -> str | None:
        """What to tell the person, if the turn changed files."""
        changes = [change for each in self.recorders() if (change := each.finish(was_cut))]
        self.record.folders = ()
        what = "back all but git's" if any(each.by_git for each in changes) else "that back"
        is_whole = not any(each.lost or each.unnamed for each in changes)
        offer = f"takes {what}" if is_whole else "shows what it can take back"
        return f"Headway: {' · '.join(map(str, changes))}. /headway:undo {offer}." if changes else None

    def pin_news(self) -> str | None:
        """What went with a prompt is gone once that is rewound or cancelled, and is then told again."""
        record, pinned = self.record, pins.of_project(self.folder)
        known, texts = list(record.pins), [pin.text for pin in pinned]
        if not record.late_pins and known == texts:
            return None
        from headway.memory.plain_memory import count_rewinds

        rewinds = count_rewinds(self.folder.root, self.id, self.transcript)
        if (record.is_working and not self.is_steering) or rewinds != record.rewinds or record.rewind:
            kept = (each for each in known if each not in record.late_pins)
            known = [*kept, *(each for each in record.late_pins if each not in texts)]
        record.late_pins = sorted({*record.late_pins, *set(record.pins).symmetric_difference(texts)})
        record.pins, record.rewinds = texts, rewinds
        return pins.pin_news(known, pinned)

    def working_folder(self) -> Folder:
        from headway.project.git.git_status import working_folder

        return working_folder(self.start, or_repository=True)

    def checkpoint(self, label: str) -> None:
        from headway.project.project import Project

        Project(self.working_folder()).auto_checkpoint(label)

    def warm_up(self) -> None:
        from headway.project.checkpoints.turn_changes import warm_up

        warm_up(self.working_folder())

    def keep_history(self) -> None:
        """Now, because Claude Code deletes its transcripts in time."""
        from contextlib import closing

        from headway.memory.local.history import LocalHistory

        os.nice(10)
        with closing(LocalHistory(self.folder.root)) as history:
            with history.repository.home.lock("keeping"):  # The last turn's may still be at it.
                history.read(self.id, self.transcript)
            history.refresh()

    def fetch_from_the_team(self) -> None:
        from pathlib import Path

        from headway.sync.syncing import fetch_in_background

        os.nice(10)
        fetch_in_background(Path(self.folder.root))
