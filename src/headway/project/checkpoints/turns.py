"""Following which files a turn changes, so that it can be undone.

Before its first tool that can write, a turn takes a checkpoint. At its end, `turn_changes.py` compares. This
part runs before every tool, so it imports the rest only when there is something to save.
"""

import os
from typing import TYPE_CHECKING

from headway.context.activity import EDITING_TOOLS
from headway.project import location
from headway.project.folder import TURNS, Folder
from headway.types import Json

if TYPE_CHECKING:
    from headway.project.checkpoints.turn_changes import TurnChange

# Any other tool, known or not, may write.
READING_TOOLS = (
    "Read|Glob|Grep|LS|WebFetch|WebSearch|ToolSearch|TodoWrite|Task(Create|Get|List|Stop|Update|Output)?|Agent"
    "|AskUserQuestion|(Enter|Exit)PlanMode|EnterWorktree|Cron.*|ScheduleWakeup|ListAgents|SendMessage"
    "|mcp__(plugin_headway_)?headway__.*"
)
WRITING_TOOLS = f"^(?!({READING_TOOLS})$).*"  # As a hook's matcher.


class TurnRecorder:
    """`owner` is a conversation, or a session of plain Claude Code. Each has one turn at a time."""

    def __init__(self, folder: Folder, owner: str) -> None:
        self._folder, self._owner = folder, owner
        self._name = f"{TURNS}/{location.short_name(os.path.join(folder.worktree, owner, 'turn'))}.json"

    def before_tool(self, tool: str, given: Json, request: str) -> None:
        path = given.get(EDITING_TOOLS.get(tool, ""))
        named = self._inside(path) if isinstance(path, str) else None
        if named and named.split(os.sep)[0] == os.pardir:
            return
        turn = self._folder.store.read_or_empty(self._name)
        if not (turn.get("tree") and (named in turn["named"] if named else turn["ranCommands"])):
            from headway.project.checkpoints.turn_changes import watch

            watch(self._folder, self._name, self._owner, request, named)

    def pause(self) -> None:
        """What changes until the next tool is not this turn's doing."""
        if self._folder.store.has(self._name):
            from headway.project.checkpoints.turn_changes import pause

            pause(self._folder, self._name)

    def finish(self, was_cut: bool = False) -> "TurnChange | None":
        """None if the turn changed no file. It `was_cut` if it ended some time ago, unseen."""
        if not self._folder.store.has(self._name):
            return None
        from headway.project.checkpoints.turn_changes import finish

        return finish(self._folder, self._name, was_cut)

    def _inside(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(os.path.join(self._folder.root, path)), self._folder.root)
