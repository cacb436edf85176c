"""Following which files a turn changes, so that it can be undone.

Before its first tool that can write, a turn takes a checkpoint. At its end, `turn_changes.py` compares. This
part runs around every tool, so it imports the rest only when there is something to save.
"""

import os
import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from headway.context.activity import EDITING_TOOLS
from headway.project.checkpoints.opening import open_store
from headway.project.checkpoints.turn_log import ToolCall, TurnFiles
from headway.project.folder import Folder
from headway.project.paths import overlapping
from headway.types import Json

if TYPE_CHECKING:
    from headway.project.checkpoints.checkpoint import TurnChange

# Any other tool, known or not, may write.
READING_TOOLS = (
    "Read|Glob|Grep|LS|WebFetch|WebSearch|ToolSearch|TodoWrite|Task(Create|Get|List|Stop|Update|Output)?|Agent"
    "|AskUserQuestion|(Enter|Exit)PlanMode|EnterWorktree|Cron.*|ScheduleWakeup|ListAgents|SendMessage"
    "|mcp__(plugin_headway_)?headway__.*"
)
WRITING_TOOLS = f"^(?!({READING_TOOLS})$).*"  # As a hook's matcher.


class TurnRecorder:
    """`owner` is a conversation, or a session of plain Claude Code. Each has one turn at a time."""

    def __init__(
        self, folder: Folder, owner: str, place: str | None = None, session: str | None = None
    ) -> None:
        """A conversation also gives its place, and its session of Claude Code."""
        self._folder, self._files, self._whose = folder, TurnFiles.of(folder, owner), (owner, place, session)

    def before_tool(self, tool: str, given: Json, cwd: str | None = None) -> dict[str, str]:
        """Returns what it may delete or overwrite and cannot be saved, each with the reason."""
        call, at_risk = self.describe(tool, given, cwd), {}
        if not (call.is_command or call.targets):  # It edits a file elsewhere.
            return {}
        open_store(self._folder)
        if not self._is_ready_for(call):
            from headway.project.checkpoints.turn_changes import prepare

            at_risk = prepare(self._folder, self._files, call, *self._whose)
        if self._files.exists():
            self._files.log(call._replace(at=time.time_ns()))
        return at_risk

    def after_tool(self, tool: str | None = None) -> None:
        """If the turn is cut short after this, what changes later is not its doing."""
        if self._files.exists() and (tool is None or re.match(WRITING_TOOLS, tool)):
            self._files.log(ToolCall(time.time_ns(), is_end=True))

    def pause(self) -> None:
        """What changes until the next tool is not this turn's doing."""
        if self._files.exists():
            from headway.project.checkpoints.turn_changes import pause

            pause(self._folder, self._files)

    def finish(self, was_cut: bool = False) -> "TurnChange | None":
        """None if it changed no file. If it `was_cut`, it ended with its last tool, however long ago."""
        if not self._files.exists():
            return None
        from headway.project.checkpoints.turn_changes import finish

        return finish(self._folder, self._files, was_cut)

    def describe(self, tool: str, given: Json, cwd: str | None = None) -> ToolCall:
        cwd = cwd or self._folder.root
        if isinstance(path := given.get(EDITING_TOOLS.get(tool, "")), str):
            return ToolCall(0, self._inside([os.path.realpath(os.path.join(cwd, path))]))
        from headway.project.checkpoints.command_paths import paths_in

        targets, named, mentioned = map(self._inside, paths_in(tool, given, os.path.realpath(cwd)))
        return ToolCall(0, targets, named, mentioned, is_command=True)

    def _is_ready_for(self, call: ToolCall) -> bool:
        """Whether all that the call may change is saved already."""
        turn = self._files.record()
        if not turn.get("start") or (call.is_command and not turn["has_run_commands"]):
            return False
        return not overlapping(call.targets, turn["unsaved"])

    def _inside(self, paths: Iterable[str]) -> list[str]:
        """From the project's folder, without those that are outside it."""
        relative = (os.path.relpath(each, self._folder.root) for each in paths)
        return list(dict.fromkeys(each for each in relative if each.split(os.sep)[0] != os.pardir))
