"""Saving the files before a turn writes, and learning what it changed. A failure here stops nothing."""

import os
from collections.abc import Callable
from typing import TypeVar

from headway.context import Row
from headway.engine.live import LiveConversation
from headway.memory.access import Viewer, place_of, places_reached_from, remembered_by
from headway.project.checkpoints.access import Access
from headway.project.checkpoints.previews import with_reasons
from headway.project.checkpoints.turn_changes import warm_up
from headway.project.checkpoints.turns import TurnRecorder
from headway.project.folder import ProjectError
from headway.project.git.process import first_few
from headway.status.workspace import Workspace
from headway.store.records import InboxMessage

T = TypeVar("T")


def access_of(live: LiveConversation, message: InboxMessage) -> Access:
    """The checkpoints that the conversation may see, and whose its own are, when it acts on `message`."""
    places = places_reached_from(message) if live.agent.recall.scope == "all" else []
    viewer = Viewer(live.workspace.path, remembered_by(live.record), places)
    return Access(live.record.id, place_of(message), viewer.may_see)


async def before_writing(live: LiveConversation, tool: str, given: Row, cwd: str | None = None) -> str | None:
    """Returns why a person must be asked, if the tool would destroy something that no undo can bring back."""
    workspace = live.workspace
    if workspace not in live.files.watched:
        live.files.watched.append(workspace)
    at_risk = await _record(live, workspace, lambda recorder: recorder.before_tool(tool, given, cwd))
    if at_risk is None:
        folder = workspace.folder
        targets = TurnRecorder(folder, live.record.id).describe(tool, given, cwd).targets
        at_risk = {
            each: "the files could not be saved"
            for each in targets
            if os.path.lexists(f"{folder.root}/{each}")
        }
    names = first_few(with_reasons(at_risk))
    return f"No undo can bring back what this deletes or overwrites: {names}." if at_risk else None


async def after_tools(live: LiveConversation) -> None:
    for workspace in live.files.watched:
        await _record(live, workspace, TurnRecorder.after_tool)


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
    place = place_of(live.origin.message) if live.state.turn or live.state.latest_origin else ""
    whose = (live.record.id, place, live.session.id if live.session else None)
    try:
        return await workspace.write(lambda project: work(TurnRecorder(project.folder, *whose)))
    except ProjectError as error:
        live.warn_once(
            f"The files could not be saved, so this turn cannot be undone. {error}", live.record.address
        )
        return None
