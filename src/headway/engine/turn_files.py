"""Saving the files before a turn writes, and learning what it changed. A failure here stops nothing."""

from collections.abc import Callable
from typing import TypeVar

from headway.context import Row
from headway.engine.live import LiveConversation
from headway.project.checkpoints.turn_changes import warm_up
from headway.project.checkpoints.turns import TurnRecorder
from headway.project.folder import ProjectError
from headway.status.workspace import Workspace

T = TypeVar("T")


async def before_writing(live: LiveConversation, tool: str, given: Row) -> None:
    workspace, request = live.workspace, live.work.scrub(live.origin.message.text)
    if workspace not in live.files.watched:
        live.files.watched.append(workspace)
    await _record(live, workspace, lambda recorder: recorder.before_tool(tool, given, request))


async def pause(live: LiveConversation) -> None:
    for workspace in live.files.watched:
        await _record(live, workspace, TurnRecorder.pause)


async def finish(live: LiveConversation, was_cut: bool = False) -> None:
    watched, live.files.watched = live.files.watched, []
    for workspace in watched:
        if change := await _record(live, workspace, lambda recorder: recorder.finish(was_cut)):
            live.files.changes.append(change)
            workspace.write_later(lambda project: warm_up(project.folder))  # It prunes too.


async def _record(
    live: LiveConversation, workspace: Workspace, work: Callable[[TurnRecorder], T]
) -> T | None:
    try:
        return await workspace.write(lambda project: work(TurnRecorder(project.folder, live.record.id)))
    except ProjectError as error:
        live.warn_once(
            f"The files could not be saved, so this turn cannot be undone. {error}", live.record.address
        )
        return None
